"""Which read-only rights the user lacks."""

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from ktop.kube.requests import Address
from ktop.monitor.picture import Picture

if TYPE_CHECKING:
    from ktop.sources.api import Api


class Right(NamedTuple):
    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    verb: str


class Examination(NamedTuple):
    server: str
    username: str
    broken: list[str]
    lacking: list[Right]


async def examine(api: "Api", picture: Picture, namespace: str) -> Examination:
    """A list that was really refused counts for more than a review, which answers for the rest."""
    refused, to_review = [], [Right(namespace, "", "pods/log", "get")]
    for kind, state in picture.states.items():
        if kind.access == "poll" and api.serves(kind.group):
            to_review.append(Right(namespace, kind.group, kind.plural, "get" if "/" in kind.plural else "list"))
        elif kind.access == "watch" and state.phase != "absent":
            is_partial = state.phase == "forbidden" or state.namespaces is not None
            refused += [Right(kind.home, kind.group, kind.plural, "list")] * is_partial
            to_review.append(Right(kind.home, kind.group, kind.plural, "watch"))

    async def has(right: Right) -> bool:
        plural, _, subresource = right.resource.partition("/")
        return await api.may(right.verb, Address(right.group, plural, right.namespace), subresource)

    try:
        answers = await asyncio.gather(*map(has, to_review))
    finally:
        await api.close()
    return Examination(
        *api.identity, refused + [right for right, may in zip(to_review, answers, strict=True) if not may]
    )
