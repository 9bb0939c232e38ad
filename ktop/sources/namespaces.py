"""Finds the namespaces of someone who may list namespaces and read only some of them."""

import asyncio
from collections.abc import Container
from typing import NamedTuple
from urllib.parse import quote

from ktop.kube.errors import KtopError
from ktop.sources.connection import ApiError, Connection
from ktop.sources.decode import Identified, decode_page
from ktop.sources.metadata import METADATA_ONLY

MAX_PROBED_NAMESPACES = 100


class Probed(NamedTuple):
    readable: set[str]
    failure: str
    """Why there may be more, if a request failed rather than being refused."""


async def probe_namespaces(connection: Connection, besides: Container[str]) -> Probed:
    """A namespace counts as readable if its Jobs can be listed."""
    failures: list[str] = []

    async def names_in(path: str, limit: int) -> list[str] | None:
        try:
            body = await connection.through_faults(
                lambda: connection.read(path, {"limit": limit}, headers=METADATA_ONLY)
            )
            return [str(item.metadata.name) for item in decode_page(body, Identified).items or ()]
        except KtopError as error:
            is_refusal = isinstance(error, ApiError) and error.status in (403, 404)
            if not is_refusal:
                failures.append(str(error))
            return None

    async def is_readable(namespace: str) -> bool:
        return await names_in(f"/apis/batch/v1/namespaces/{quote(namespace, safe='')}/jobs", limit=1) is not None

    listed = await names_in("/api/v1/namespaces", limit=MAX_PROBED_NAMESPACES) or []
    candidates = [name for name in listed if name not in besides]
    answers = await asyncio.gather(*map(is_readable, candidates))
    readable = {name for name, answer in zip(candidates, answers, strict=True) if answer}
    return Probed(readable, failure=failures[0] if failures else "")
