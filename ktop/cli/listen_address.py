"""The value of `--listen`."""

import argparse
import re
from typing import NamedTuple

_LOOPBACK = "127.0.0.1"
_HIGHEST_PORT = 65535
_ADDRESS = re.compile(r"(?:(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9.-]*)):)?(?P<port>[0-9]{1,5})")


class ListenAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def listen_address(text: str) -> ListenAddress:
    """Most exporters take `:PORT` for every interface. The metrics ask for no login, so that must be spelt out."""
    found = _ADDRESS.fullmatch(text)
    if not found or int(found["port"]) > _HIGHEST_PORT:
        raise argparse.ArgumentTypeError(f"{text[:60]!r} is not an address such as 9190, 0.0.0.0:9190 or [::1]:9190")
    return ListenAddress(found["ipv6"] or found["host"] or _LOOPBACK, int(found["port"]))
