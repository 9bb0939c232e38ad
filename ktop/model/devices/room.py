"""The devices of each node as amounts. Where classes overlap, each of them counts the devices that they share.

That errs towards "it fits", and `allocator.py` then looks at the devices themselves.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from ktop.kube.devices import is_of_vendor
from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS, ClaimTemplate, DeviceRequest, ResourceClaim
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.dra.names import class_named_by, implicit_resource, may_be_accelerators
from ktop.kube.dra.slices import RESOURCE_SLICES, DeviceId
from ktop.kube.kind import Kind
from ktop.kube.node import Node
from ktop.kube.quantity import ONE, UNLIMITED, Amounts, larger_of
from ktop.model.devices.classes import device_classes
from ktop.model.devices.inventory import Inventory, Matching
from ktop.model.store import Store


def _devices_of(claims: Iterable[ResourceClaim]) -> frozenset[DeviceId]:
    return frozenset(device for claim in claims if claim.allocation for device in claim.allocation.devices)


def _classes_of(templates: Iterable[ClaimTemplate]) -> frozenset[str]:
    return frozenset(name for template in templates if template.spec for name in template.spec.classes)


class DeviceRoom:
    """It remembers its answers, so make a new one for each judgement."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.classes = device_classes(store)
        has_templates = CLAIM_TEMPLATES in store.states and bool(store.all(CLAIM_TEMPLATES))
        self.is_in_use = has_templates or bool(self.classes.by_name)

    @cached_property
    def inventory(self) -> Inventory:
        return self.store.summarise(RESOURCE_SLICES, "all", True, Inventory)

    @cached_property
    def unreadable_kind(self) -> Kind[Any] | None:
        """One without which nothing is known of the devices of any node."""
        for kind in (RESOURCE_SLICES, DEVICE_CLASSES):
            if not self.store.has_seen(kind) or self.store.states[kind].phase == "absent":
                return kind
        return None

    def matching(self, request: DeviceRequest) -> Matching | None:
        """None if the request's class is missing, or the devices cannot be read."""
        device_class = self.classes.by_name.get(request.device_class)
        if not device_class or self.unreadable_kind:
            return None
        return self.inventory.matching(device_class.selectors + request.selectors)

    def allocated_on(self, node: str) -> frozenset[DeviceId]:
        return self.store.summarise(RESOURCE_CLAIMS, "node", node, _devices_of)

    @cached_property
    def by_class(self) -> dict[str, Matching | None]:
        names = {*self.classes.by_name, *self.store.summarise(CLAIM_TEMPLATES, "all", True, _classes_of)}
        return {name: self.matching(DeviceRequest(name)) for name in sorted(names)}

    @cached_property
    def _by_resource(self) -> dict[str, Matching | None]:
        by_resource = {}
        for name, matching in self.by_class.items():
            by_resource[self.classes.resource_of(name)] = matching
            if name in self.classes.by_name:
                by_resource[implicit_resource(name)] = matching
        return by_resource

    def offered_on(self, node: Node) -> Amounts:
        """What ktop cannot count is unlimited, so that it keeps no pod out. A device plugin's own figure stands."""
        if not self.is_in_use:
            return {}
        name = node.meta.name
        offered = {}
        for resource, matching in self._by_resource.items():
            if node.allocatable.get(resource):
                continue
            if not matching or matching.is_unbounded_on(name):
                offered[resource] = UNLIMITED
            elif devices := matching.on(name):
                offered[resource] = len(devices) * ONE
        return offered

    def with_devices(self, node: Node) -> Node:
        if not self.is_in_use:
            return node
        offered = self.offered_on(node)
        return replace(
            node,
            allocatable={**node.allocatable, **offered},
            when_healthy={**node.when_healthy, **offered},
            unreported_devices=self.unreported_on(node),
        )

    def unreported_on(self, node: Node) -> tuple[str, ...]:
        """The resources of which it may have more than it shows, because a driver or a device plugin is down."""
        name = node.meta.name
        drivers = self.inventory.drivers.get(name, ())
        if any(device.driver not in drivers for device in self.allocated_on(name)):
            return (*node.unreported_devices, *self._by_resource)
        unreported = []
        # Hardware that has no device plugin may have a driver instead. If it has neither, either may come back.
        for resource in node.unreported_devices:
            if not any(is_of_vendor(driver, resource) and may_be_accelerators(driver) for driver in drivers):
                unreported.append(resource)
                unreported += [each for each in self._by_resource if is_of_vendor(class_named_by(each), resource)]
        return tuple(unreported)

    def with_allocated(self, node: str, requested: Amounts) -> Amounts:
        """An ordinary request that a class serves is both in its pod and in a claim, and counts once."""
        if not self.is_in_use or not (allocated := self.allocated_on(node)):
            return requested
        in_use = {
            resource: len(matching.on(node) & allocated) * ONE
            for resource, matching in self._by_resource.items()
            if matching
        }
        return larger_of(requested, in_use)
