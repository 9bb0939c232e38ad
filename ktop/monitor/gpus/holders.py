"""Which pods hold accelerators, and which of them a reading belongs to."""

from functools import lru_cache

from msgspec.structs import replace

from ktop.kube.accelerators import (
    asks_for_part_of_a_card,
    count_accelerators,
    may_hold_accelerators,
    shares_its_cards,
)
from ktop.kube.meta import RECENT, Record, Stored, seconds
from ktop.kube.node import NODES, Node
from ktop.kube.pod import PODS, Pod, PodObject
from ktop.kube.shape import Shape
from ktop.model.store import Key, Store
from ktop.monitor.subscriber import Subscriber
from ktop.sources.gpu_metrics.readings import DeviceId, Reading, Series, in_slices
from ktop.sources.stream import Change, Delete, Put, key_of

_LONGEST_START_SECONDS = 1800
# No node has more, and a wrong source must not be able to fill a page or a line of a recording.
_MOST_DEVICES_OF_A_POD = 128


class Holder(Record):
    pod: Pod
    running_since: float
    """When its GPUs' containers last started, which is after its init containers and any restart. 0 until then."""
    is_ready: bool

    def is_starting(self, now: float) -> bool:
        """A server that loads a model is not ready meanwhile. One that never gets ready is not starting for ever."""
        return not self.is_ready and now - self.running_since < _LONGEST_START_SECONDS


class HeldDevice(Record):
    reading: Reading
    is_shared: bool


class Holding(Record):
    holder: Holder
    devices: tuple[HeldDevice, ...]


class Holders(Subscriber):
    def __init__(self, store: Store) -> None:
        self.by_pod: dict[Key, Holder] = {}
        self.has_seen_accelerators = False
        self._store = store
        self._sharing_nodes: set[str] = set()

    def on_change(self, change: Change, old: Stored | None) -> None:
        if not isinstance(change, Put | Delete):
            return
        if change.kind is PODS:
            if isinstance(change, Put) and (holder := _holder_in(change)):
                self.by_pod[key_of(change)] = holder
                self.has_seen_accelerators = True
            else:
                self.by_pod.pop(key_of(change), None)
        elif change.kind is NODES:
            self._sharing_nodes.discard(key_of(change)[1])
            if isinstance(change, Put) and isinstance(node := change.record, Node):
                self.has_seen_accelerators |= count_accelerators(node.when_healthy) > 0
                if shares_its_cards(node.meta.labels):
                    self._sharing_nodes.add(node.meta.name)

    def nodes(self) -> set[str]:
        return {holder.pod.node for holder in self.by_pod.values() if holder.running_since}

    async def holdings(self, readings: list[Reading], started_by: float) -> list[Holding]:
        """Of the pods that have run since then. The samples of a younger one may be those of a pod before it."""
        holders = dict(self.by_pod)
        readings_of: dict[Key, list[Reading]] = {}
        first_user: dict[DeviceId, Key] = {}
        contested: set[DeviceId] = set()
        async for some in in_slices(readings):
            for reading in some:
                key, device = reading.series.holder, reading.series.device
                if key in holders and self._may_be_of(holders[key].pod, reading.series):
                    readings_of.setdefault(key, []).append(reading)
                elif not all(key) or self._store.knows(PODS, key[0]):
                    continue  # It names an exporter, or a pod that has gone.
                if first_user.setdefault(device, key) != key:
                    contested.add(device)

        holdings = []
        async for keys in in_slices(readings_of):
            for key in keys:
                holder = holders[key]
                devices = self._devices(holder.pod, readings_of[key], contested)
                if 0 < holder.running_since <= started_by and len(devices) <= _MOST_DEVICES_OF_A_POD:
                    holdings.append(Holding(holder, devices))
        return holdings

    def _may_be_of(self, pod: Pod, series: Series) -> bool:
        is_on_another_node = series.host != pod.node and self._store.get(NODES, series.host) is not None
        return series.pod_uid in ("", pod.meta.uid) and not is_on_another_node

    def _devices(self, pod: Pod, readings: list[Reading], contested: set[DeviceId]) -> tuple[HeldDevice, ...]:
        # A Prometheus that spans clusters may know a pod of this name in another one.
        on_its_node = [reading for reading in readings if reading.series.host == pod.node]
        shares_all = pod.node in self._sharing_nodes or asks_for_part_of_a_card(pod.shape)
        devices = {}
        # Where two scrape jobs report one device, the busier reading comes last and stays.
        for reading in sorted(on_its_node or readings, key=lambda each: -1 if each.busy is None else each.busy):
            series = reading.series
            is_shared = shares_all or series.is_shared or series.device in contested
            known = replace(reading, busy=None) if series.lacks_own_activity else reading
            devices[series.device] = HeldDevice(known, is_shared)
        return tuple(devices.values())


@lru_cache(maxsize=RECENT)
def _containers_asking(shape: Shape) -> frozenset[str] | None:
    """None for a pod that can hold no accelerator."""
    if not may_hold_accelerators(shape):
        return None
    return frozenset(each.name for each in shape.containers if count_accelerators(each.requests))


def _holder_in(change: Put) -> Holder | None:
    pod, wire = change.record, change.wire
    if not isinstance(pod, Pod) or not (pod.node and pod.live):
        return None
    if (asking := _containers_asking(pod.shape)) is None:
        return None
    if not asking and pod.meta.owner and pod.meta.owner.kind == "DaemonSet":
        return None  # An exporter may claim every card in order to watch it.
    if pod.phase != "Running":
        return Holder(pod, running_since=0, is_ready=False)
    statuses = wire.status.container_statuses if isinstance(wire, PodObject) else ()
    users = [status for status in statuses if status.name in asking] or statuses
    last_start, is_ready = 0.0, True
    for status in users:
        if status.state.waiting:
            return Holder(pod, running_since=0, is_ready=False)
        if running := status.state.running:
            last_start = max(last_start, seconds(running.started_at))
            is_ready = is_ready and status.ready
    return Holder(pod, running_since=last_start or pod.started, is_ready=is_ready)
