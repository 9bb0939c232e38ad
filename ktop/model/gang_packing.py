"""Whether pods of several shapes can be on the nodes at once. That first fit fails is no proof that they cannot."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from ktop.kube.quantity import Amounts
from ktop.kube.shape import PodBatch
from ktop.kube.ties import Tie
from ktop.model.packing import Eligible, Room, after_adding, count_fitting, nodes_taking, pack_gang, pods_fitting

_MOST_SEARCH_STEPS = 20_000


class _Role(NamedTuple):
    batch: PodBatch
    nodes: frozenset[str]
    """Those that would take at least one of its pods."""


def merged(batches: Iterable[PodBatch]) -> tuple[PodBatch, ...]:
    """Roles that the scheduler cannot tell apart become one."""
    alike: dict[object, PodBatch] = {}
    for shape, pods in batches:
        asks = frozenset(shape.requests.items()), shape.constraints, shape.ties
        key = asks, shape.priority, shape.may_preempt, shape.scheduler
        earlier = alike.get(key, PodBatch(shape, 0))
        alike[key] = PodBatch(earlier.shape, earlier.pods + pods)
    return tuple(alike.values())


def may_fit(batches: Sequence[PodBatch], eligible: Eligible, room: Room) -> bool:
    """False only if it is proved that no placement holds them all."""
    if any(count_fitting(batch, eligible(batch.shape.constraints), room) < batch.pods for batch in batches):
        return False
    if len(batches) < 2 or pack_gang(batches, eligible, room) is not None:
        return True
    if outnumbered_domains(batches, eligible, room):
        return False
    roles = []
    for batch in merged(batches):
        nodes = frozenset(name for name in eligible(batch.shape.constraints) if pods_fitting(batch.shape, room[name]))
        roles.append(_Role(batch, nodes))
    return not _exceeds_a_bound(roles, room) and _search(roles, room) is not False


def outnumbered_domains(batches: Sequence[PodBatch], eligible: Eligible, room: Room) -> Tie | None:
    """A rule by which pods of several roles each need a domain of their own, if there are too few of those."""
    sharing: defaultdict[Tie, list[PodBatch]] = defaultdict(list)
    for batch in batches:
        for tie in batch.shape.ties.apart if batch.shape.ties else ():
            if tie.counts_itself:
                sharing[tie].append(batch)
    for tie, roles in sharing.items():
        nodes = {name for shape, _ in roles for name in nodes_taking(shape, eligible(shape.constraints), room)}
        domains = {tie.topology.domain_of.get(name) for name in nodes}
        if None not in domains and len(domains) < sum(batch.pods for batch in roles):
            return tie
    return None


def _exceeds_a_bound(roles: Sequence[_Role], room: Room) -> bool:
    """Counts each resource in whole pieces of one size. No node gives out more pieces than it has."""
    for resource in {resource for role in roles for resource in role.batch.shape.requests}:
        sizes = [role.batch.shape.requests.get(resource, 0) for role in roles]
        for piece in {1, *filter(None, sizes)}:
            asking = [(role, size // piece) for role, size in zip(roles, sizes, strict=True) if size >= piece]
            nodes = {name for role, _ in asking for name in role.nodes}
            needed = sum(role.batch.pods * pieces for role, pieces in asking)
            if needed > sum(room[name].get(resource, 0) // piece for name in nodes):
                return True
    return False


def _search(roles: Sequence[_Role], room: Room) -> bool | None:
    """Tries every placement, node by node. None if there are too many.

    The role with the most pods just fills what the others leave, so a head with any number of workers is cheap.
    """
    *others, filler = sorted(roles, key=lambda role: role.batch.pods)
    all_placed = (0,) * len(others)
    # For each count of the other roles' pods that are still to place, the most of the filler's that are placed.
    best = {tuple(role.batch.pods for role in others): 0}
    steps = 0
    for name in _nodes_worth_trying(roles, room):
        most = [_most_on(name, role, room[name]) for role in others]
        steps += len(best) * prod(count + 1 for count in most)
        if steps > _MOST_SEARCH_STEPS:
            return None
        after: dict[tuple[int, ...], int] = {}
        for counts, free in _ways_to_fill(room[name], others, most):
            filled = _most_on(name, filler, free)
            for left, placed in best.items():
                still_left = tuple(max(0, pods - count) for pods, count in zip(left, counts, strict=True))
                after[still_left] = max(after.get(still_left, 0), placed + filled)
        best = after
        if best.get(all_placed, 0) >= filler.batch.pods:
            return True
    return False


def _most_on(node: str, role: _Role, free: Amounts) -> int:
    return min(role.batch.pods, pods_fitting(role.batch.shape, free)) if node in role.nodes else 0


def _nodes_worth_trying(roles: Sequence[_Role], room: Room) -> Iterator[str]:
    """Of nodes that are alike, no more can be used than there are pods."""
    pods = sum(role.batch.pods for role in roles)
    seen = Counter[object]()
    for name in sorted({name for role in roles for name in role.nodes}):
        kind = frozenset(room[name].items()), tuple(name in role.nodes for role in roles)
        seen[kind] += 1
        if seen[kind] <= pods:
            yield name


def _ways_to_fill(
    free: Amounts, roles: Sequence[_Role], most: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], Amounts]]:
    """Each combination of pod counts that one node holds, with what it leaves free."""
    for counts in product(*(range(count + 1) for count in most)):
        left = free
        for role, count in zip(roles, counts, strict=True):
            if pods_fitting(role.batch.shape, left) < count:
                break
            left = after_adding(left, role.batch.shape, count)
        else:
            yield counts, left
