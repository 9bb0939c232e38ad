"""Puts only meaningful changes into the stream, so that jitter repaints no row and fills no recording."""

from ktop.kube.gpu_metrics import (
    GPU_SOURCE,
    POD_GPUS,
    GpuDevice,
    GpuSource,
    GpuSourceObject,
    GpuSourceRecord,
    PodGpus,
    PodGpusObject,
)
from ktop.kube.meta import Meta, ObjectMeta, Record, read_meta
from ktop.model.store import Key, Store
from ktop.sources.gpu_metrics.readings import in_slices
from ktop.sources.stream import Change, Delete, Put

SMALLEST_DRIFT = 0.05
MOST_DRIFTING_DEVICES = 250
"""In one poll. The largest drifts go first, and the others wait for a later poll."""


class PodFigures(Record):
    pod: Meta
    devices: tuple[GpuDevice, ...]

    @property
    def key(self) -> Key:
        return self.pod.namespace, self.pod.name


def source_change(source: GpuSource) -> Put:
    wire = GpuSourceObject(metadata=ObjectMeta(name="source"), status=source)
    return Put(GPU_SOURCE, GpuSourceRecord(read_meta(wire.metadata, GPU_SOURCE.key), source), wire)


def _pod_change(figures: PodFigures) -> Put:
    pod = figures.pod
    metadata = ObjectMeta(name=pod.name, namespace=pod.namespace, uid=pod.uid)
    wire = PodGpusObject(metadata=metadata, devices=figures.devices)
    return Put(POD_GPUS, PodGpus(read_meta(metadata, POD_GPUS.key), figures.devices), wire)


async def pod_changes(store: Store, everyone: list[PodFigures], all_drifts: bool) -> list[Change]:
    """What the store must be told so that it has these figures, but for small drifts, and no others."""
    changes: list[Change] = []
    drifting: list[tuple[float, PodFigures]] = []
    gone = set(store.keys(POD_GPUS))
    async for some in in_slices(everyone):
        for figures in some:
            gone.discard(figures.key)
            stated = store.get(POD_GPUS, figures.pod.name, figures.pod.namespace)
            if not stated or stated.meta.uid != figures.pod.uid or _facts(stated.devices) != _facts(figures.devices):
                changes.append(_pod_change(figures))
            elif (drift := _drift(stated.devices, figures.devices)) >= SMALLEST_DRIFT:
                drifting.append((drift, figures))

    drifting.sort(key=lambda each: -each[0])
    restated = 0
    for _, figures in drifting:
        if restated >= MOST_DRIFTING_DEVICES and not all_drifts:
            break
        changes.append(_pod_change(figures))
        restated += len(figures.devices)
    return changes + [Delete(POD_GPUS, *key) for key in sorted(gone)]


def _facts(devices: tuple[GpuDevice, ...]) -> list[tuple[object, ...]]:
    """Everything but the size of the figures. A change in these is never held back."""
    return [
        (
            device.name,
            device.shared,
            device.busy is None,
            device.memory is None,
            device.idle_since,
            device.idle_since_is_lower_bound,
            device.may_be_idle,
        )
        for device in devices
    ]


def _drift(stated: tuple[GpuDevice, ...], present: tuple[GpuDevice, ...]) -> float:
    drift = 0.0
    for old, new in zip(stated, present, strict=True):
        drift = max(drift, abs((old.busy or 0) - (new.busy or 0)), abs((old.memory or 0) - (new.memory or 0)))
    return round(drift, 2)
