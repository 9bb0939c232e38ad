"""Adds what each job does with its GPUs to each picture, whether the figures come from a cluster or a recording."""

import dataclasses
from collections.abc import Mapping

from msgspec.structs import replace

from ktop.kube.gpu_metrics import GPU_SOURCE, NO_SOURCE, POD_GPUS, GpuSource, GpuSourceRecord, PodGpus
from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.model.gpu_use import GpuUse, gpu_use_of
from ktop.model.job import Job
from ktop.model.store import Key
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.subscriber import Subscriber
from ktop.sources.stream import NOT_RECORDED, Change, Delete, Put, SetState, key_of

_NOTHING: Mapping[str, GpuUse] = {}


class JobGpuUse(Subscriber):
    """Only the jobs whose pods or figures changed are summed again, and pictures share the mapping until one is."""

    def __init__(self) -> None:
        self._source = NO_SOURCE
        self._unrecorded_since = 0.0
        self._figures: dict[Key, PodGpus] = {}
        self._job_of_pod: dict[Key, str] = {}
        self._uses: Mapping[str, GpuUse] = _NOTHING
        self._unsettled: set[Key] = set()
        """Pods that have changed, and whose jobs may not show that yet."""
        self._due: set[Key] = set()

    def on_change(self, change: Change, old: Stored | None) -> None:
        if isinstance(change, SetState):
            if change.kind is PODS:
                self._unrecorded_since = change.state.since if change.state.reason == NOT_RECORDED else 0
        elif isinstance(change, Put | Delete):
            self._note(change)

    def _note(self, change: Put | Delete) -> None:
        record = change.record if isinstance(change, Put) else None
        if change.kind is GPU_SOURCE:
            self._source = record.status if isinstance(record, GpuSourceRecord) else NO_SOURCE
        elif change.kind is POD_GPUS:
            self._unsettled.add(key_of(change))
            if isinstance(record, PodGpus):
                self._figures[key_of(change)] = record
            else:
                del self._figures[key_of(change)]
        elif change.kind is PODS and key_of(change) in self._figures:
            self._unsettled.add(key_of(change))

    def on_job(self, old: Job | None, new: Job | None) -> None:
        """Pods move from one job to another when an owner comes or goes."""
        job = old or new
        if self._figures and job and not (old and new):
            keys = ((pod.meta.namespace, pod.meta.name) for pod in job.members.pods)
            self._unsettled.update(key for key in keys if key in self._figures)

    def on_settled(self, is_complete: bool) -> None:
        self._due |= self._unsettled
        self._unsettled = set()

    def added_to(self, picture: Picture) -> Picture:
        if self._due:
            self._sum_again(picture.jobs)
        source = self._present_source()
        uses = self._uses if source.phase == "reading" else _NOTHING
        return dataclasses.replace(picture, gpu_use=uses, gpu_source=source)

    def _present_source(self) -> GpuSource:
        if self._unrecorded_since and self._source.phase == "reading":
            return replace(self._source, phase="stale", reason=NOT_RECORDED, since=self._unrecorded_since)
        return self._source

    def _sum_again(self, views: Mapping[str, JobView]) -> None:
        due, self._due = self._due, set()
        job_uids = {self._job_of_pod.pop(key) for key in due if key in self._job_of_pod}
        uses = {uid: self._use_of(views.get(uid)) for uid in job_uids}
        if strays := {key for key in due if key in self._figures and key not in self._job_of_pod}:
            uses |= {view.job.uid: self._use_of(view) for view in _jobs_with(strays, views)}
        if changed := {uid: use for uid, use in uses.items() if use != self._uses.get(uid)}:
            self._uses = {uid: use for uid, use in {**self._uses, **changed}.items() if use}

    def _use_of(self, view: JobView | None) -> GpuUse | None:
        if not view:
            return None
        devices = {}
        for pod in view.job.members.pods:
            key = pod.meta.namespace, pod.meta.name
            if figures := self._figures.get(key):
                self._job_of_pod[key] = view.job.uid
                if figures.meta.uid == pod.meta.uid and pod.phase == "Running":
                    devices[pod.meta.name] = figures.devices
        return gpu_use_of(devices) if devices else None


def _jobs_with(pods: set[Key], views: Mapping[str, JobView]) -> list[JobView]:
    namespaces = {namespace for namespace, _ in pods}
    return [
        view
        for view in views.values()
        if view.job.namespace in namespaces
        and any((view.job.namespace, pod.meta.name) in pods for pod in view.job.members.pods)
    ]
