"""Which of the published devices match some selectors, node by node."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from ktop.kube.dra.selector import Selector
from ktop.kube.dra.slices import Device, DeviceId, ResourceSlice
from ktop.kube.meta import RECENT

NO_DEVICES: frozenset[DeviceId] = frozenset()
_ANY_NODE = ""


class DeviceRule(Enum):
    """What the scheduler considers in giving out devices, and ktop does not."""

    UNREAD_CLAIM = auto()
    SELECTOR = auto()
    SHARED_POOL = auto()
    INCOMPLETE_POOL = auto()
    SHARED_CAPACITY = auto()
    PARTITIONS = auto()
    CONSTRAINTS = auto()
    ALTERNATIVES = auto()


# Under the other rules a node serves at most as many requests as it has devices that may match.
_WITHOUT_A_BOUND = (DeviceRule.SHARED_POOL, DeviceRule.INCOMPLETE_POOL, DeviceRule.SHARED_CAPACITY)


class Matching(NamedTuple):
    """Where ktop cannot tell whether a device would do, it is included."""

    devices: Mapping[str, frozenset[DeviceId]]
    """By node."""
    rules: Mapping[str, DeviceRule]
    """By node, what makes its devices uncertain."""
    unsure: frozenset[str]
    """The nodes with a device on which a selector could not be evaluated."""

    @property
    def reaches_several_nodes(self) -> bool:
        return _ANY_NODE in self.rules

    def on(self, node: str) -> frozenset[DeviceId]:
        return self.devices.get(node, NO_DEVICES)

    def rule_on(self, node: str) -> DeviceRule | None:
        return self.rules.get(_ANY_NODE) or self.rules.get(node)

    def is_unbounded_on(self, node: str) -> bool:
        return bool(self.rules) and self.rule_on(node) in _WITHOUT_A_BOUND


class Inventory:
    """It lasts until a slice changes, and remembers its answers."""

    def __init__(self, slices: Iterable[ResourceSlice]) -> None:
        self.devices: dict[DeviceId, Device] = {}
        self.drivers = defaultdict[str, set[str]](set)
        """By node."""
        self._nodes_of_incomplete_pools: set[str] = set()
        self._matching: dict[tuple[str, ...], Matching] = {}
        pools = defaultdict[tuple[str, str], list[ResourceSlice]](list)
        for each in sorted(slices, key=lambda each: each.meta.name):
            pools[each.pool].append(each)
        for pool in pools.values():
            self._add_pool(pool)
        self.tainted = frozenset(device.id for device in self.devices.values() if device.taints)
        self.wholes = {
            device.id: device.id._replace(name=device.partition_of)
            for device in self.devices.values()
            if device.partition_of
        }
        """For each device that is a partition, the hardware that it is cut from."""

    def _add_pool(self, slices: list[ResourceSlice]) -> None:
        """While a driver replaces its slices there are some of two generations, and only the newest count."""
        generation = max(each.generation for each in slices)
        newest = [each for each in slices if each.generation == generation]
        for each in newest:
            self.devices.update((device.id, device) for device in each.devices)
            self.drivers[each.node].add(each.pool[0])
            if len(newest) < each.slices_in_pool:
                self._nodes_of_incomplete_pools.add(each.node)

    def matching(self, expressions: tuple[str, ...]) -> Matching:
        if expressions not in self._matching:
            if len(self._matching) >= 4 * RECENT:
                self._matching.clear()
            self._matching[expressions] = self._match(expressions)
        return self._matching[expressions]

    def _match(self, expressions: tuple[str, ...]) -> Matching:
        selectors = [Selector(expression) for expression in expressions]
        by_node = defaultdict[str, set[DeviceId]](set)
        rules: dict[str, DeviceRule] = {}
        unsure = set()
        for device in self.devices.values():
            matches = _matches_all(selectors, device)
            if matches is False:
                continue
            by_node[device.node].add(device.id)
            if matches is None:
                unsure.add(device.node)
            rule = _rule_of(device, is_sure=bool(matches))
            if rule and rules.get(device.node) not in _WITHOUT_A_BOUND:
                rules[device.node] = rule
        rules.update(dict.fromkeys(self._nodes_of_incomplete_pools, DeviceRule.INCOMPLETE_POOL))
        devices = {node: frozenset(devices) for node, devices in by_node.items()}
        return Matching(devices, rules, frozenset(unsure))


def _matches_all(selectors: Iterable[Selector], device: Device) -> bool | None:
    result: bool | None = True
    for selector in selectors:
        matches = selector.matches(device)
        if matches is False:
            return False
        result = result and matches
    return result


def _rule_of(device: Device, is_sure: bool) -> DeviceRule | None:
    if device.node == _ANY_NODE:
        return DeviceRule.SHARED_POOL
    if device.is_shareable:
        return DeviceRule.SHARED_CAPACITY
    if not is_sure:
        return DeviceRule.SELECTOR
    return DeviceRule.PARTITIONS if device.partition_of else None
