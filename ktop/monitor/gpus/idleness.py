"""Remembers, from one poll to the next, since when each pod's devices have done nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from ktop.kube.gpu_metrics import ABOUT_ZERO, IDLE_AFTER_SECONDS, GpuDevice
from ktop.monitor.gpus.holders import HeldDevice, Holder, Holding
from ktop.sources.gpu_metrics.readings import DeviceId, QuietSpell, Route, in_slices

_WatchKey = tuple[str, float, DeviceId]
_LONGEST_TEXT = 100


@dataclass(slots=True)
class _Watch:
    """Of one device, in one run of one pod, without a gap."""

    running_since: float
    seen: float
    recent: tuple[float, ...] = ()
    spell: QuietSpell | None = None
    lacks_history: bool = False


def _key(holder: Holder, device: DeviceId) -> _WatchKey:
    return holder.pod.meta.uid, holder.running_since, device


class Idleness:
    def __init__(self) -> None:
        self._watches: dict[_WatchKey, _Watch] = {}

    async def note(self, holdings: list[Holding], route: Route, now: float, longest_gap: float) -> None:
        watches = {key: watch for key, watch in self._watches.items() if 0 <= now - watch.seen <= longest_gap}
        async for some in in_slices(holdings):
            for holder, devices in some:
                for device, held in devices.items():
                    if held.reading.busy is None:
                        continue
                    key = _key(holder, device)
                    watch = watches.setdefault(key, _Watch(holder.running_since, seen=now))
                    is_blameless = held.is_shared or holder.is_starting(now)
                    if held.reading.busy > ABOUT_ZERO or is_blameless:
                        watch.spell, watch.lacks_history = None, False
                    elif not watch.spell:
                        is_young = now - holder.running_since <= route.oldest_sample_seconds + longest_gap
                        watch.lacks_history = not watch.recent and not is_young
                        watch.spell = QuietSpell(now, is_lower_bound=watch.lacks_history)
                    watch.recent = (*watch.recent, held.reading.busy)[-route.polls_to_average :]
                    watch.seen = now
        self._watches = watches

    @property
    def lacks_history(self) -> bool:
        """Whether a device was already quiet when it was first seen, and its past has not been looked up."""
        return any(watch.lacks_history for watch in self._watches.values())

    def learn(self, spells: Mapping[DeviceId, QuietSpell]) -> None:
        for (_, _, device), watch in self._watches.items():
            past = spells.get(device)
            if watch.lacks_history and watch.spell and past and past.since < watch.spell.since:
                began_before_the_pod = past.since <= watch.running_since
                watch.spell = QuietSpell(watch.running_since, is_lower_bound=False) if began_before_the_pod else past
            watch.lacks_history = False

    def devices(self, holding: Holding, now: float) -> tuple[GpuDevice, ...]:
        devices = [
            _device(held, self._watches.get(_key(holding.holder, device)), now)
            for device, held in holding.devices.items()
        ]
        return tuple(sorted(devices, key=lambda device: (len(device.name), device.name)))


def _device(held: HeldDevice, watch: _Watch | None, now: float) -> GpuDevice:
    series, busy, memory = held.reading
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
