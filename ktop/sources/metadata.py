"""Lists only the metadata of a collection."""

from ktop.sources.connection import ApiError, Connection
from ktop.sources.decode import Identified, decode_page

METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"}


async def list_metadata(
    connection: Connection, path: str, query: dict[str, str | int], wait_if_throttled: bool = True
) -> list[Identified] | None:
    """None if the user may not list there, or it is not served. Any other failure is raised."""
    try:
        body = await connection.read(path, query, headers=METADATA_ONLY, wait_if_throttled=wait_if_throttled)
    except ApiError as error:
        if error.status in (403, 404):
            return None
        raise
    return decode_page(body, Identified).items or []
