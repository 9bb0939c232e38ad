"""The figures behind a gang that does not fit: what it needs, and how close the best domain comes."""

from typing import Literal

from ktop.kube.meta import Record
from ktop.kube.quantity import is_extended
from ktop.systems.kueue.topology.capacity import multiples_free
from ktop.systems.kueue.topology.domains import Domain, DomainRoom
from ktop.systems.kueue.topology.gang import Gang, GangRules, Gangs
from ktop.systems.kueue.topology.placing import most_slices, placed_until_misfit
from ktop.systems.kueue.topology.pods import PodSize
from ktop.systems.kueue.topology.request import SliceLayer

When = Literal[
    "now",
    "lasting",  # Once everything that ends has ended.
    "in-service",  # On empty nodes, without the nodes and devices that are out of service.
    "empty",  # On empty nodes, with all of them.
]


class DomainFacts(Record, kw_only=True):
    when: When
    flavor: str
    pod_set: str
    """Empty unless the Workload has others, of which the earlier ones are taken to be placed."""
    level: str
    """The node label that all of its pods must share. If it is empty, the best domain is the whole flavor."""
    slices: tuple[SliceLayer, ...]
    pods: int
    has_leader: bool
    """The leader is not among `pods`."""
    resource: str
    """The one of which the fewest pods fit."""
    per_pod: int
    needed: int
    free: int = 0
    """On all the nodes that suit its pods."""
    best_domain: str = ""
    best_free: int = 0
    best_leaves: tuple[str, ...] = ()
    """Empty if no node suits its pods."""
    fitting: int = 0
    """The pods that the best domain takes, in whole slices."""
    is_served_by_a_class: bool = False
    """No node lists the resource, and a device class serves it."""
    wider_level: str = ""
    """The next wider level, if there is one."""
    fits_wider: bool = False
    """One domain of the wider level would take it, or the whole flavor if there is no such level."""


def misfit_facts(room: DomainRoom, gangs: Gangs, when: When) -> DomainFacts | None:
    """None if they all fit."""
    with placed_until_misfit(room, gangs) as gang:
        return _facts(room, gang, when, has_others=len(gangs) > 1) if gang else None


def _facts(room: DomainRoom, gang: Gang, when: When, has_others: bool) -> DomainFacts:
    rules = gang.rules
    layout, counter, height = rules.layout, rules.counter, rules.binding_height
    rows = room.rows(layout)
    if layout.leaves:
        position = _best_position(room, rules)
        root, best = rows[-1][0], rows[height][position]
    else:
        position = None
        root = best = Domain({})
    capacity = counter.capacity(best, height)
    lacks_room_for_leader = not capacity.takes_leader and capacity.slices >= gang.slices
    resource = _scarcest(counter.leader if lacks_room_for_leader else counter.size, best)
    per_pod = dict(counter.size).get(resource, 0)
    wider_levels = layout.levels[: max(0, len(layout.levels) - 1 - height)]
    return DomainFacts(
        when=when,
        flavor=rules.flavor,
        pod_set=rules.pod_set if has_others else "",
        level=rules.request.required,
        slices=rules.request.slices,
        pods=gang.pods,
        has_leader=bool(counter.leader),
        resource=resource,
        per_pod=per_pod,
        needed=per_pod * gang.pods + dict(counter.leader).get(resource, 0),
        free=multiples_free(root, resource),
        best_domain=layout.values[height][position][-1] if rules.request.required and position is not None else "",
        best_free=multiples_free(best, resource),
        best_leaves=() if position is None else tuple(layout.leaves_under(height, position)),
        fitting=capacity.slices_with_leader * rules.slice_size if capacity.takes_leader else 0,
        wider_level=wider_levels[-1] if wider_levels else "",
        fits_wider=bool(rules.request.required) and most_slices(room, rules, height + 1) >= gang.slices,
    )


def _best_position(room: DomainRoom, rules: GangRules) -> int:
    """The domain that takes the most pods, and of those the first with the most of what is scarce."""
    rows, counter, height = room.rows(rules.layout), rules.counter, rules.binding_height
    root = rows[-1][0]
    question = "best", counter, height
    if question not in root.answers:
        resource = _scarcest(counter.size, root)

        def merit(domain: Domain) -> tuple[bool, int, int]:
            capacity = counter.capacity(domain, height)
            return capacity.takes_leader, capacity.slices_with_leader, multiples_free(domain, resource)

        root.answers[question] = rows[height].index(max(dict.fromkeys(rows[height]), key=merit))
    position: int = root.answers[question]
    return position


def _scarcest(size: PodSize, domain: Domain) -> str:
    """People ask about accelerators, so those win a tie."""

    def plenty(request: tuple[str, int]) -> tuple[int, bool]:
        resource, amount = request
        return multiples_free(domain, resource, amount), not is_extended(resource)

    return min(size, key=plenty)[0]
