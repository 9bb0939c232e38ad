"""Remembers, from one poll to the next, since when each pod's devices have done nothing."""

from collections.abc import Mapping

import msgspec

from ktop.kube.gpu_metrics import ABOUT_ZERO, IDLE_AFTER_SECONDS, GpuDevice
from ktop.monitor.gpus.holders import HeldDevice, Holder, Holding
from ktop.sources.gpu_metrics.readings import DeviceId, QuietSpell, Route, in_slices

_WatchKey = tuple[str, float, DeviceId]
_LONGEST_TEXT = 100


class _Watch(msgspec.Struct, gc=False):
    """Of one device, in one run of one pod, without a gap."""

    seen: float
    recent: tuple[float, ...] = ()
    spell: QuietSpell | None = None
    lacks_history: bool = False


def _key(holder: Holder, held: HeldDevice) -> _WatchKey:
    return holder.pod.meta.uid, holder.running_since, held.reading.series.device


class Idleness:
    def __init__(self) -> None:
        self._watches: dict[_WatchKey, _Watch] = {}

    async def note(self, holdings: list[Holding], route: Route, now: float, longest_gap: float) -> None:
        self._watches = {key: watch for key, watch in self._watches.items() if 0 <= now - watch.seen <= longest_gap}
        async for some in in_slices(holdings):
            for holding in some:
                is_young = now - holding.holder.running_since <= route.oldest_sample_seconds + longest_gap
                for held in holding.devices:
                    self._note_device(holding.holder, held, now, is_young, route.polls_to_average)

    def _note_device(self, holder: Holder, held: HeldDevice, now: float, is_young: bool, polls: int) -> None:
        """A young pod has been watched for as long as it could be, so it has no past to look up."""
        busy = held.reading.busy
        if busy is None:
            return
        watch = self._watches.setdefault(_key(holder, held), _Watch(seen=now))
        if busy > ABOUT_ZERO or held.is_shared or holder.is_starting(now):
            watch.spell, watch.lacks_history = None, False
        elif not watch.spell:
            watch.lacks_history = not watch.recent and not is_young
            watch.spell = QuietSpell(now, is_lower_bound=watch.lacks_history)
        watch.recent = (*watch.recent, busy)[-polls:]
        watch.seen = now

    @property
    def lacks_history(self) -> bool:
        """Whether a device was already quiet when it was first seen, and its past has not been looked up."""
        return any(watch.lacks_history for watch in self._watches.values())

    def learn(self, spells: Mapping[DeviceId, QuietSpell]) -> None:
        for (_, running_since, device), watch in self._watches.items():
            past = spells.get(device)
            if watch.lacks_history and watch.spell and past and past.since < watch.spell.since:
                began_before_the_pod = past.since <= running_since
                watch.spell = QuietSpell(running_since, is_lower_bound=False) if began_before_the_pod else past
            watch.lacks_history = False

    def devices(self, holding: Holding, now: float) -> tuple[GpuDevice, ...]:
        devices = [_device(held, self._watches.get(_key(holding.holder, held)), now) for held in holding.devices]
        return tuple(sorted(devices, key=lambda device: (len(device.name), device.name)))


def _device(held: HeldDevice, watch: _Watch | None, now: float) -> GpuDevice:
    series, busy, memory = held.reading.series, held.reading.busy, held.reading.memory
    spell = None
    if watch and busy is not None:
        busy, spell = sum(watch.recent) / len(watch.recent), watch.spell
    idle = spell if spell and now - spell.since >= IDLE_AFTER_SECONDS else None
    return GpuDevice(
        name=series.device_name[:_LONGEST_TEXT],
        model=series.model[:_LONGEST_TEXT],
        busy=None if busy is None else round(busy, 2),
        memory=None if memory is None else round(memory, 2),
        shared=held.is_shared,
        idle_since=round(idle.since) if idle else None,
        idle_since_is_lower_bound=bool(idle and idle.is_lower_bound),
        may_be_idle=bool(spell and spell.is_lower_bound and not idle),
    )
