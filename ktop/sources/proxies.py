"""Which proxy a request goes through, as kubectl chooses it."""

import ipaddress
import os

from aiohttp_socks import ProxyType
from yarl import URL

from ktop.kube.errors import KtopError
from ktop.sources.kubeconfig import Server

SOCKS_TYPES = {"socks5": ProxyType.SOCKS5, "socks5h": ProxyType.SOCKS5, "socks4": ProxyType.SOCKS4}
SOCKS_PORT = 1080
_SCHEMES = ("http", "https", *SOCKS_TYPES)
_NEVER_PROXIED = ("localhost", "127.0.0.0/8", "::1")


def proxy_for(server: Server, url: URL) -> URL | None:
    """The kubeconfig's, or else the environment's unless NO_PROXY covers the host."""
    if server.proxy_url:
        return _from_kubeconfig(server.proxy_url)
    return _from_environment(url)


def _from_kubeconfig(address: str) -> URL:
    setting = "The kubeconfig's proxy-url"
    if address.partition("://")[0].lower() not in _SCHEMES:
        raise KtopError(f"{setting} does not start with http://, https:// or socks5://. Fix it.")
    return _parse(address, setting)


def _from_environment(url: URL) -> URL | None:
    variable = f"{url.scheme.upper()}_PROXY"
    address = _environment(variable)
    exemptions = [*_NEVER_PROXIED, *_environment("NO_PROXY").split(",")]
    if not address or any(_covers(exemption.strip(), url) for exemption in exemptions):
        return None
    scheme, _, authority = address.rpartition("://")
    if scheme.lower() not in _SCHEMES:
        # Go speaks HTTP to a proxy whose scheme is missing or unknown.
        address = f"http://{authority}"
    return _parse(address, variable)


def _environment(variable: str) -> str:
    return os.environ.get(variable) or os.environ.get(variable.lower(), "")


def _parse(address: str, setting: str) -> URL:
    """An error never quotes the address, which may hold a password."""
    try:
        proxy = URL(address)
        host = proxy.host
    except ValueError:
        raise KtopError(f"{setting} has an invalid host or port. Write it as scheme://host:port.") from None
    if not host:
        raise KtopError(f"{setting} names no host. Write it as scheme://host:port.")
    return proxy


def _covers(exemption: str, url: URL) -> bool:
    """Whether one entry of NO_PROXY, which is a network, a domain or `*`, applies to the URL."""
    if exemption == "*":
        return True
    host = url.host or ""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(exemption, strict=False)
    except ValueError:
        domain = exemption.lower().removesuffix(f":{url.port}").removeprefix("*")
    if not domain:
        return False
    return host == domain or host.endswith("." + domain.lstrip("."))
