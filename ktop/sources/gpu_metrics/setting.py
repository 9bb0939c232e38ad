"""What `--gpu-metrics` asks for, and how often and how long its source is asked."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from ktop.kube.errors import KtopError

_NAME = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_SERVICE = re.compile(rf"(?P<namespace>{_NAME})/(?P<name>{_NAME}):(?P<port>{_NAME})")
_HIGHEST_PORT = 65535
# No error quotes the value, which may hold a password.
_CHOICES = "Give auto, off, NAMESPACE/SERVICE:PORT, or a URL that starts with http:// or https://."


class ServicePort(NamedTuple):
    namespace: str
    name: str
    port: str
    """Its number or its name."""
    uses_tls: bool = False


@dataclass(frozen=True)
class Url:
    text: str = field(repr=False)
    gets_token: bool = False


Setting = Literal["auto", "off"] | ServicePort | Url


@dataclass(frozen=True)
class Pace:
    """Every wait, in seconds."""

    prometheus_period: float = 60
    exporter_period: float = 30
    request: float = 10
    longest_gap: float = 150
    """Figures that have not been read for this long are unknown, and the time between is not idle time."""
    history_request: float = 30
    between_histories: float = 600
    after_failed_history: float = 3600
    longest_retry: float = 300
    first_search_retry: float = 120
    longest_search_retry: float = 1800
    one_shot: float = 3
    """How long a command that reads once goes on waiting after everything else has loaded."""


def port_uses_tls(*name_and_number: str) -> bool:
    return any("https" in word or word in ("443", "8443") for word in name_and_number)


def parse_setting(text: str, sends_token: bool) -> Setting:
    if "://" in text:
        return _parse_url(text, sends_token)
    if sends_token:
        raise KtopError("--gpu-metrics-token needs a URL to send the token to. Add --gpu-metrics https://HOST.")
    if text == "auto":
        return "auto"
    if text == "off":
        return "off"
    service = _SERVICE.fullmatch(text)
    if not service:
        raise KtopError(f"--gpu-metrics names no source. {_CHOICES}")
    port = service["port"]
    if port.isdecimal() and not 0 < int(port) <= _HIGHEST_PORT:
        raise KtopError(f"The port in --gpu-metrics is not between 1 and {_HIGHEST_PORT}. Give the service's port.")
    return ServicePort(service["namespace"], service["name"], port, uses_tls=port_uses_tls(port))


def _parse_url(text: str, sends_token: bool) -> Url:
    try:
        url = urlsplit(text)
        host = (url.hostname or "").encode("idna")
        has_address = bool(host) and url.port != 0 and text.isprintable() and " " not in text
    except ValueError:
        has_address = False
    if not has_address:
        raise KtopError("The URL in --gpu-metrics has no valid host and port. Write it as https://host:port.")
    if url.scheme not in ("http", "https"):
        raise KtopError(f"--gpu-metrics cannot read that kind of URL. {_CHOICES}")
    if sends_token and url.scheme != "https":
        raise KtopError("--gpu-metrics-token sends the token only over HTTPS. Start the URL with https://.")
    if sends_token and (url.username or url.password):
        raise KtopError("The URL in --gpu-metrics has a login of its own. Leave that out, or --gpu-metrics-token.")
    return Url(text, gets_token=sends_token)
