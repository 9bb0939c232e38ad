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


async def _is_allowed(api: "Api", right: Right) -> bool:
    plural, _, subresource = right.resource.partition("/")
    return await api.may(right.verb, Address(right.group, plural, right.namespace), subresource)


async def examine(api: "Api", picture: Picture, namespace: str) -> Examination:
    """A list that was really refused counts for more than a review, which answers for the rest."""
    lacking = []
    to_review = [Right(namespace, "", "pods/log", "get")]
    for kind, state in picture.states.items():
        if kind.access == "poll" and api.serves(kind.group):
            is_subresource = "/" in kind.plural
            to_review.append(Right(namespace, kind.group, kind.plural, "get" if is_subresource else "list"))
        elif kind.access == "watch" and state.phase != "absent":
            home = state.home or kind.home
            if state.phase == "forbidden" or state.namespaces is not None:
                lacking.append(Right(home, kind.group, kind.plural, "list"))
            to_review.append(Right(home, kind.group, kind.plural, "watch"))
    try:
        answers = await asyncio.gather(*(_is_allowed(api, right) for right in to_review))
    finally:
        await api.close()
    lacking += [right for right, is_allowed in zip(to_review, answers, strict=True) if not is_allowed]
    server, username, broken = api.identity
    return Examination(server, username, broken, lacking)
