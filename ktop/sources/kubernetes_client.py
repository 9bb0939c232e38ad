"""The kubernetes-asyncio session that carries requests once a cluster is being followed.

Until it is imported a plain aiohttp session stands in, so that neither the first picture nor a command that reads the
cluster once waits for it.
"""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType

import aiohttp

# An import holds the interpreter even from another thread, so it begins after the screen has had time to paint.
_FIRST_PAINT_SECONDS = 1
_PACKAGES = ("kubernetes_asyncio", "kubernetes_asyncio.client")
_importing = threading.Lock()
_modules: dict[str, ModuleType] = {}


@contextlib.contextmanager
def _empty_packages() -> Iterator[None]:
    """Their `__init__` files import a class for every API and model, which takes half a second and 35 MiB."""
    before = set(sys.modules)
    for name in _PACKAGES:
        if name not in sys.modules and (spec := find_spec(name)):
            sys.modules[name] = module_from_spec(spec)
    try:
        yield
    finally:
        # Whoever imports the package later must get all of it.
        for name in set(sys.modules) - before:
            if name.startswith(_PACKAGES[0]):
                del sys.modules[name]


def _import_client() -> None:
    with _importing, _empty_packages():
        imported = {name: import_module(f"kubernetes_asyncio.client.{name}") for name in ("configuration", "rest")}
    _modules.update(imported)


async def load() -> None:
    await asyncio.sleep(_FIRST_PAINT_SECONDS)
    if not is_loaded():
        await asyncio.to_thread(_import_client)


def is_loaded() -> bool:
    return bool(_modules)


def open_session() -> aiohttp.ClientSession:
    """Each request brings its own TLS context, because a Configuration cannot trust an intermediate certificate."""
    configuration = _modules["configuration"].Configuration()
    configuration.connection_pool_maxsize = 0  # Each watch holds a connection, so there must be no limit.
    configuration.trust_env = False  # ~/.netrc must not reach the cluster.
    session: aiohttp.ClientSession = _modules["rest"].RESTClientObject(configuration).pool_manager
    return session
