"""What Kueue sees of a node's room: only what the node itself lists, and no device that a DRA driver publishes."""

from ktop.kube.node import NODES, Node
from ktop.kube.quantity import UNLIMITED, Amounts, is_extended
from ktop.kube.shape import Shape
from ktop.model.placement import Placement
from ktop.model.store import Store
from ktop.systems.kueue.workload import WORKLOADS


class ListedRoom:
    def __init__(self, store: Store, placement: Placement) -> None:
        self._store = store
        self._placement = placement
        self._not_looked_for = dict.fromkeys(_resources_not_looked_for(store), UNLIMITED)

    def now(self) -> dict[str, Amounts]:
        return {node.meta.name: self._completed(node.allocatable) for node in self._store.all(NODES)}

    def when_healthy(self) -> dict[str, Amounts]:
        return {node.meta.name: self._completed(self._when_healthy(node)) for node in self._store.all(NODES)}

    def _when_healthy(self, node: Node) -> Amounts:
        """While a device plugin is down, any number of its devices may come back."""
        placement, name, room = self._placement, node.meta.name, node.when_healthy
        if all(room.values()) and not placement.nodes[name].unreported_devices:
            return room
        for resource in placement.nodes[name].unreported_devices:
            if not room.get(resource):
                room = {**room, resource: UNLIMITED}
        for resource, amount in node.when_healthy.items():
            if not amount and is_extended(resource) and resource not in placement.devices.offered_on(node):
                room = {**room, resource: placement.when_healthy[name][resource]}
        return room

    def _completed(self, listed: Amounts) -> Amounts:
        return {**listed, **self._not_looked_for} if self._not_looked_for else listed


def _resources_not_looked_for(store: Store) -> set[str]:
    """Releases differ in those. Kueue shows one by placing a pod that asks for it on a node that does not list it."""
    hosts: dict[Shape, str] = {}
    for workload in store.all(WORKLOADS):
        if workload.assigned_pods and workload.holds_quota:
            hosts.update((shape, leaves[0][0]) for shape, leaves in workload.assigned_pods if leaves)
    resources: set[str] = set()
    for shape, host in hosts.items():
        if node := store.get(NODES, host):
            asked = {name for container in shape.containers for name, amount in container.limits.items() if amount}
            unlisted = (asked | shape.requests.keys()) - node.when_healthy.keys() - set(node.unreported_devices)
            resources.update(filter(is_extended, unlisted))
    return resources
