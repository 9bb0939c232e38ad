"""The nodegroup plugin, which keeps each queue's pods to some of the nodes."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.kube.shape import NodeConstraints
from ktop.model.gang_packing import may_fit
from ktop.model.packing import Room
from ktop.model.placement import Placement
from ktop.systems.volcano.gang import Pods
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.names import NODE_GROUP_LABEL
from ktop.systems.volcano.queue import Affinity, NodeGroups


class AllowedGroups(NamedTuple):
    names: frozenset[str]
    ungrouped: bool
    """Whether the nodes that belong to no group are allowed."""

    def has(self, group: str | None) -> bool:
        return self.ungrouped if group is None else group in self.names


def allowed_groups(limits: Limits, queue: str) -> AllowedGroups | None:
    """None if the plugin is off. A group that the queue does not name is never allowed."""
    rules = limits.policy.node_groups
    if not rules:
        return None
    sources = limits.ancestry[queue] if rules.inherited else [queue]
    stated = (limits.queues[name].spec.affinity for name in sources)
    affinity = next((each for each in stated if each is not None), Affinity())
    used = affinity.node_group_affinity or NodeGroups()
    avoided = affinity.node_group_anti_affinity or NodeGroups()
    wanted = {
        *used.required_during_scheduling_ignored_during_execution,
        *used.preferred_during_scheduling_ignored_during_execution,
    }
    forbidden = set(avoided.required_during_scheduling_ignored_during_execution)
    last_resort = set(avoided.preferred_during_scheduling_ignored_during_execution)
    names_any = bool(wanted or forbidden or last_resort)
    return AllowedGroups(frozenset((wanted - forbidden) | last_resort), ungrouped=not (rules.strict or names_any))


class QueueNodes:
    """The nodes that each queue's pods may use. Nothing here changes in a play, so every scheduler can share it."""

    def __init__(self, limits: Limits, placement: Placement) -> None:
        self.placement = placement
        self.groups = {name: allowed_groups(limits, name) for name in limits.queues}
        self._eligible: dict[tuple[AllowedGroups | None, NodeConstraints], dict[str, None]] = {}

    def eligible(self, queue: str, constraints: NodeConstraints) -> dict[str, None]:
        """An ordered set of the nodes that would take such a pod today, if they had room."""
        key = self.groups[queue], constraints
        if key not in self._eligible:
            self._eligible[key] = dict.fromkeys(self._allowed(queue, self.placement.eligible(constraints)))
        return self._eligible[key]

    def may_fit(self, queue: str, pods: Pods, room: Room) -> bool:
        return may_fit(pods, lambda constraints: list(self.eligible(queue, constraints)), room)

    def is_ruled_out_by_groups(self, queue: str, pods: Pods) -> bool:
        """Whether the pods fit the empty cluster, with every node in service, and not the queue's part of it."""
        if self.groups[queue] is None or not self.placement.sees_nodes:
            return False

        def anywhere(constraints: NodeConstraints) -> list[str]:
            return self.placement.match(constraints).accepted

        def in_its_groups(constraints: NodeConstraints) -> list[str]:
            return self._allowed(queue, anywhere(constraints))

        room = self.placement.when_healthy
        return not may_fit(pods, in_its_groups, room) and may_fit(pods, anywhere, room)

    def count_allowed(self, queue: str) -> int:
        return len(self._allowed(queue, list(self.placement.nodes)))

    def _allowed(self, queue: str, names: Sequence[str]) -> list[str]:
        groups = self.groups[queue]
        if groups is None:
            return list(names)
        nodes = self.placement.nodes
        return [name for name in names if groups.has(nodes[name].meta.labels.get(NODE_GROUP_LABEL))]
