"""Lists the services, daemon sets and pods among which a source is looked for."""

import asyncio
from typing import TypeVar

from ktop.sources.connection import ApiError, Connection, as_api_errors
from ktop.sources.decode import decode_page
from ktop.sources.gpu_metrics.endpoints import ForbiddenError

T = TypeVar("T")
_PAGE = 500
_MOST_PAGES = 10


async def list_some(connection: Connection, path: str, wire: type[T], seconds: float, **selectors: str) -> list[T]:
    """The first 5,000 objects."""
    items: list[T] = []
    token = ""
    for _ in range(_MOST_PAGES):
        try:
            with as_api_errors():
                async with asyncio.timeout(seconds):
                    query: dict[str, str | int] = {"limit": _PAGE, "continue": token, **selectors}
                    page = decode_page(await connection.read(path, query, wait_if_throttled=False), wire)
        except ApiError as error:
            if error.status == 403:
                raise ForbiddenError from None
            raise
        items += page.items or ()
        if not (token := page.metadata.token):
            break
    return items
