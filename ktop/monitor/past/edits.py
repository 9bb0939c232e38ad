"""When something last changed that could let a `never` or `stuck` job start. In doubt, it counts."""

from typing import Any

import msgspec

from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.node import NODES
from ktop.model.job import Job
from ktop.model.priority import priority_of
from ktop.sources.stream import Change, Delete, Put, key_of


class Edits:
    def __init__(self) -> None:
        self._in_namespace: dict[str, float] = {}
        """The empty name is for what concerns the whole cluster."""
        self._specs: dict[tuple[Kind[Any], tuple[str, str]], int] = {}

    def last_for(self, namespace: str) -> float:
        return max(self._in_namespace.get("", 0), self._in_namespace.get(namespace, 0))

    def note(self, change: Change, old: Stored | None, now: float) -> None:
        if not isinstance(change, Put | Delete):
            self._in_namespace[""] = now
        elif change.kind.role != "part" and change.kind.access == "watch" and self._is_an_edit(change):
            namespace, _ = key_of(change)
            self._in_namespace["" if change.kind.home else namespace] = now

    def _is_an_edit(self, change: Put | Delete) -> bool:
        """The status of a queue or a quota changes with every job. That of a node says what it offers."""
        name = change.kind, key_of(change)
        before = self._specs.pop(name, None)
        if isinstance(change, Delete) or change.kind is NODES:
            return True
        if change.wire is None or not hasattr(change.wire, "spec"):
            return True
        meta = change.record.meta
        written = change.wire.spec, meta.uid, meta.labels, meta.annotations
        self._specs[name] = hash(msgspec.json.encode(written))
        return self._specs[name] != before


def was_edited(old: Job, new: Job) -> bool:
    if _asked(old) != _asked(new):
        return True
    # Admission writes the flavor's node labels into the job, between letting it through and making its pods.
    is_being_admitted = bool(new.admissions) and not new.queued and not old.live
    return old.pod_sets != new.pod_sets and not is_being_admitted


def _asked(job: Job) -> tuple[object, ...]:
    queues = [admission.queue for admission in job.admissions]
    return job.requests, job.labels, job.time_limit, queues, priority_of(job)


def has_given_back_room(old: Job, new: Job | None) -> bool:
    """Of a holder that was taken to stay for ever."""
    if not old.stays():
        return False
    if not new or not new.stays() or was_edited(old, new) or (new.queued and not old.queued):
        return True
    remaining = dict(new.live)
    return any(remaining.get(shape, 0) < pods for shape, pods in old.live)
