"""The kubernetes-asyncio session that carries requests once a cluster is being followed.

The package takes about half a second to import. Until then a plain aiohttp session stands in, so that neither the first
paint nor a command that reads the cluster once waits for it.
"""

import asyncio
import threading
from types import ModuleType

import aiohttp

# An import holds the interpreter even from another thread, so it begins after the screen has had time to open.
_FIRST_PAINT_SECONDS = 1
_imported = threading.Event()


def _import_client() -> ModuleType:
    from kubernetes_asyncio import client

    _imported.set()
    module: ModuleType = client
    return module


async def load() -> None:
    await asyncio.sleep(_FIRST_PAINT_SECONDS)
    await asyncio.to_thread(_import_client)


def is_loaded() -> bool:
    return _imported.is_set()


def open_session() -> aiohttp.ClientSession:
    """Each request brings its own TLS context, because a Configuration cannot trust an intermediate certificate."""
    client = _import_client()
    configuration = client.Configuration()
    configuration.connection_pool_maxsize = 0  # Each watch holds a connection, so there must be no limit.
    configuration.trust_env = False  # ~/.netrc must not reach the cluster.
    session: aiohttp.ClientSession = client.ApiClient(configuration).rest_client.pool_manager
    return session
