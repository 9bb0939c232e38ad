"""The devices of each node as people see them: each one once, however many classes match it."""

from collections import Counter
from functools import cached_property

from msgspec.structs import replace

from ktop.kube.dra.claims import RESOURCE_CLAIMS
from ktop.kube.dra.names import class_named_by
from ktop.kube.dra.slices import DeviceId
from ktop.kube.node import Node
from ktop.kube.quantity import ONE, Amounts
from ktop.model.devices.inventory import Matching
from ktop.model.devices.room import DeviceRoom
from ktop.model.queues import NodeRoom


class ShownDevices:
    def __init__(self, room: DeviceRoom) -> None:
        self._room = room

    def node_room(self, node: Node, requested: Amounts | None) -> NodeRoom:
        room = self._room
        # Devices whose claims cannot be read would seem to be free beside CPUs whose use is known.
        if not room.is_in_use or (requested is not None and not room.store.knows(RESOURCE_CLAIMS)):
            return NodeRoom(node, requested)
        allocated = self._hardware(room.allocated_on(node.meta.name))
        installed, in_service, in_use = {}, {}, {}
        models = Counter[str]()
        for resource, devices in self._devices_on(node).items():
            hardware = self._hardware(devices)
            busy = hardware & allocated
            installed[resource] = len(hardware) * ONE
            in_service[resource] = len(self._hardware(devices - room.inventory.tainted) | busy) * ONE
            in_use[resource] = len(busy) * ONE
            models[room.inventory.devices[min(devices)].model] += len(hardware)
        with_devices = replace(
            node,
            allocatable={**node.allocatable, **in_service},
            when_healthy={**node.when_healthy, **installed},
            unreported_devices=room.unreported_on(node),
            device_model=next((model for model, _ in models.most_common() if model), ""),
        )
        return NodeRoom(with_devices, None if requested is None else {**requested, **in_use})

    @cached_property
    def _in_order_of_choice(self) -> list[tuple[str, Matching]]:
        """A device is shown under a class that serves an ordinary resource, or else under the widest class."""

        def preference(entry: tuple[str, Matching]) -> tuple[bool, int]:
            resource, matching = entry
            return bool(class_named_by(resource)), -sum(map(len, matching.devices.values()))

        room = self._room
        known = [(room.classes.resource_of(name), matching) for name, matching in room.by_class.items() if matching]
        return sorted(known, key=preference)

    def _devices_on(self, node: Node) -> dict[str, frozenset[DeviceId]]:
        name = node.meta.name
        wholes = self._room.inventory.wholes
        by_resource = {}
        seen: set[DeviceId] = set()
        for resource, matching in self._in_order_of_choice:
            if name in matching.unsure or not (devices := matching.on(name)):
                continue
            if seen:
                devices = frozenset(each for each in devices if wholes.get(each, each) not in seen)
            seen |= self._hardware(devices)
            if devices and not node.allocatable.get(resource):
                by_resource[resource] = devices
        return by_resource

    def _hardware(self, devices: frozenset[DeviceId]) -> frozenset[DeviceId]:
        """The partitions of one GPU are that one GPU."""
        wholes = self._room.inventory.wholes
        return frozenset(wholes.get(each, each) for each in devices) if wholes else devices
