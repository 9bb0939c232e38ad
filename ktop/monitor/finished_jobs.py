"""Keeps finished jobs out of a monitor, which would otherwise pass over all of them whenever it judges a queue."""

from collections.abc import Iterable
from typing import Any

from ktop.kube.event import EVENTS, Event
from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.monitor.monitor import Monitor
from ktop.sources.stream import Change, Delete, Prune, Put, key_of

_Name = tuple[Kind[Any], tuple[str, str]]


class FinishedJobs:
    """A job's objects go back into the monitor if any of them changes, since a finished job can be restarted."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._objects_of_job: dict[str, dict[_Name, Put]] = {}
        self._job_by_name: dict[_Name, str] = {}
        self._job_by_uid: dict[str, str] = {}

    def put_away(self, uid: str) -> None:
        graph = self._monitor.graph
        records = list(graph.beneath(uid))
        if uid in graph.records:
            records.append(graph.records[uid])
        objects = self._objects_of_job.setdefault(uid, {})
        self._job_by_uid[uid] = uid
        for record in records:
            put = Put(self._kind_of(record), record)
            name = put.kind, key_of(put)
            objects[name] = put
            self._job_by_name[name] = uid
            self._job_by_uid[record.meta.uid] = uid
        self._monitor.apply([Delete(kind, *key) for kind, key in objects])

    def _kind_of(self, record: Stored) -> Kind[Any]:
        if isinstance(record, Event):
            return EVENTS
        return self._monitor.graph.kinds.get(record.meta.uid, PODS)

    def apply(self, changes: Iterable[Change]) -> None:
        """In place of the monitor's own `apply`."""
        for change in changes:
            if isinstance(change, Put):
                owner = self._monitor.graph.owner_of(change.record)
                self._bring_back(self._job_by_name.get((change.kind, key_of(change))))
                self._bring_back(self._job_by_uid.get(owner.uid) if owner else None)
            elif isinstance(change, Delete):
                self._forget((change.kind, key_of(change)))
            elif isinstance(change, Prune):
                for kind, key in list(self._job_by_name):
                    if kind is change.kind and key not in change.keep and change.namespace in (None, key[0]):
                        self._forget((kind, key))
            self._monitor.apply([change])

    def _bring_back(self, uid: str | None) -> None:
        if uid is None:
            return
        objects = dict(self._objects_of_job[uid])
        for name in objects:
            self._forget(name)
        self._monitor.apply(objects.values())

    def _forget(self, name: _Name) -> None:
        uid = self._job_by_name.pop(name, None)
        if uid is None:
            return
        objects = self._objects_of_job[uid]
        self._job_by_uid.pop(objects.pop(name).record.meta.uid, None)
        if not objects:
            del self._objects_of_job[uid]
            self._job_by_uid.pop(uid, None)
