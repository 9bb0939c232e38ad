"""What a job does with its GPUs, and the sum for any set of jobs."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from ktop.kube.accelerators import count_accelerators
from ktop.kube.gpu_metrics import GpuDevice
from ktop.kube.meta import Record
from ktop.model.job import Job


class GpuUse(Record):
    """None is unknown. A shared card is among `pods`, and counts in no other field."""

    busy: float | None
    """From 0 to 1, as the mean of the measured GPUs."""
    memory: float | None
    measured: int
    """How many of its GPUs `busy` rests on."""
    idle_gpus: int | None
    idle_since: float | None
    """Since when all of the idle ones have been so."""
    idle_since_is_lower_bound: bool
    pods: Mapping[str, tuple[GpuDevice, ...]]
    """By the pod's name. A pod with no figures is left out."""


class GpuTotals(NamedTuple):
    """All are numbers of GPUs. What is reserved and not measured is unknown, and neither busy nor idle."""

    reserved: float = 0
    measured: int = 0
    busy: float = 0
    idle: int = 0

    @property
    def busy_fraction(self) -> float | None:
        """Of the measured GPUs."""
        return self.busy / self.measured if self.measured else None


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return round(fmean(known), 4) if known else None


def gpu_use_of(pods: Mapping[str, tuple[GpuDevice, ...]]) -> GpuUse:
    own = [device for devices in pods.values() for device in devices if not device.shared]
    measured = [device for device in own if device.is_measured]
    idle = [device for device in measured if device.idle_since is not None]
    idle_since = max((device.idle_since or 0 for device in idle), default=None)
    none_is_idle = bool(measured) and not any(device.may_be_idle for device in measured)
    latest_idle = [device for device in idle if device.idle_since == idle_since]
    return GpuUse(
        busy=_mean(device.busy for device in measured),
        memory=_mean(device.memory for device in own),
        measured=len(measured),
        idle_gpus=len(idle) if idle or none_is_idle else None,
        idle_since=idle_since,
        idle_since_is_lower_bound=bool(idle) and all(device.idle_since_is_lower_bound for device in latest_idle),
        pods=pods,
    )


def reserved_gpus(job: Job, use: GpuUse | None) -> float:
    """What its pods hold on nodes. The devices behind a DRA claim count once they have been measured."""
    devices = use.pods if use else {}
    return sum(
        max(count_accelerators(pod.shape.requests), len(devices.get(pod.meta.name, ()))) for pod in job.placed_pods
    )


def gpu_totals(uses: Mapping[str, GpuUse], jobs: Iterable[Job]) -> GpuTotals:
    """`uses` is a picture's `gpu_use`."""
    reserved = busy = 0.0
    measured = idle = 0
    for job in jobs:
        use = uses.get(job.uid)
        reserved += reserved_gpus(job, use)
        if use:
            measured += use.measured
            busy += (use.busy or 0) * use.measured
            idle += use.idle_gpus or 0
    return GpuTotals(reserved=reserved, measured=measured, busy=busy, idle=idle)
