"""The HTTP session to one API server: TLS and proxies."""

import importlib
import importlib.util
import ipaddress
import os
import ssl
import sys
import tempfile
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from ktop.kube.errors import KtopError
from ktop.sources.credentials import Credential, material
from ktop.sources.kubeconfig import Server


def _client_module(name: str) -> Any:
    """Imports one module of kubernetes-asyncio without the 900 generated ones that its packages pull in."""
    for package in ("kubernetes_asyncio", "kubernetes_asyncio.client"):
        if package not in sys.modules and (spec := importlib.util.find_spec(package)):
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"kubernetes_asyncio.client.{name}")


def proxy_for(server: Server, url: URL) -> str | None:
    """As kubectl chooses: the kubeconfig's, else the environment's unless NO_PROXY covers the host."""
    if server.proxy_url:
        return server.proxy_url
    variable = f"{url.scheme}_proxy"
    proxy = os.environ.get(variable.upper()) or os.environ.get(variable)
    exempt = os.environ.get("NO_PROXY") or os.environ.get("no_proxy") or ""
    if not proxy or any(_covers(entry.strip(), url) for entry in f"localhost,127.0.0.0/8,::1,{exempt}".split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, url: URL) -> bool:
    host = url.host or ""
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        name = entry.lower().removesuffix(f":{url.port}").removeprefix("*")
        return entry == "*" or (bool(name) and (host == name or host.endswith(f".{name.lstrip('.')}")))


def open_session(server: Server, credential: Credential, socks_proxy: str | None) -> aiohttp.ClientSession:
    configuration = _client_module("configuration").Configuration()
    configuration.verify_ssl = not server.insecure_skip_tls_verify
    configuration.disable_strict_ssl_verification = True  # many cluster CAs predate the strict rules
    configuration.connection_pool_maxsize = 0  # each watch holds a connection, so none may wait for one
    configuration.trust_env = False  # ~/.netrc must not reach the cluster
    authority = material(server.certificate_authority_data, server.certificate_authority, "certificate-authority")
    # The ssl module reads keys only from files. These exist for as long as that takes.
    with tempfile.TemporaryDirectory(prefix="ktop-") as folder:
        for name, pem in (
            ("ssl_ca_cert", authority),
            ("cert_file", credential.certificate),
            ("key_file", credential.key),
        ):
            if pem:
                Path(folder, name).write_bytes(pem)
                setattr(configuration, name, str(Path(folder, name)))
        try:
            session: aiohttp.ClientSession = _client_module("rest").RESTClientObject(configuration).pool_manager
        except ssl.SSLError as error:
            raise KtopError(
                f"The kubeconfig's certificate or key is unusable ({error.reason}). Get a fresh one."
            ) from None
    if socks_proxy:
        from aiohttp_socks import ProxyConnector

        context = session.connector._ssl  # type: ignore[union-attr]
        session.detach()
        connector = ProxyConnector.from_url(socks_proxy.replace("socks5h:", "socks5:"), ssl=context, limit=0)
        return aiohttp.ClientSession(connector=connector)
    return session
