"""Follows owner references, by uid, to find which objects make one job."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

from ktop.kube.event import Event
from ktop.kube.kind import Kind
from ktop.kube.meta import Ref, Stored
from ktop.kube.owner import OwnerKind
from ktop.kube.pod import Pod
from ktop.model.group_members import GroupMembers
from ktop.model.launches import Launches
from ktop.model.store import Edit, Store

Adopter = Callable[[Stored], Ref | None]
_NONE: Mapping[str, Stored] = {}


class OwnerGraph:
    def __init__(self, adopters: Sequence[Adopter], launchers: Container[tuple[str, str]]) -> None:
        self._launchers = launchers
        self._adopters = adopters
        self.records: dict[str, Stored] = {}
        self.kinds: dict[str, Kind[Any]] = {}
        """Of every record but the pods and events, which are many and tell their kind by their type."""
        self._children: dict[str, dict[str, Stored]] = {}
        self._touched: set[str] = set()
        self._launches = Launches()
        self.groups = GroupMembers()
        self._store: Store | None = None
        self.revision = 0
        """What was worked out from the graph holds while this stays the same."""

    def look_up_groups_in(self, store: Store) -> None:
        """A pod group is part of no job, so no edit brings it here."""
        self._store = store

    def fork(self) -> "OwnerGraph":
        fork = OwnerGraph(self._adopters, self._launchers)
        fork.records = dict(self.records)
        fork.kinds = dict(self.kinds)
        fork._children = {uid: dict(children) for uid, children in self._children.items()}
        fork._touched = set(self._touched)
        fork._launches = self._launches.fork()
        fork.groups = self.groups.fork()
        return fork

    def owner_of(self, record: Stored) -> Ref | None:
        if not (owner := record.meta.owner):
            for adopt in self._adopters:
                owner = owner or adopt(record)
        return owner or self.groups.job_of(record) or self._launches.launch_of(record.meta.uid)

    def is_launcher(self, owner: Ref) -> bool:
        """Whether each of its children is a job of its own, as a CronJob's are."""
        return (owner.group, owner.kind) in self._launchers

    def _was_launched(self, record: Stored) -> bool:
        owner = record.meta.owner
        if owner is None or not self.is_launcher(owner) or isinstance(record, Event):
            return False
        # A launcher's service, such as Tekton's affinity assistant, is part of it and ends with it.
        kind = self.kinds.get(record.meta.uid)
        return not (isinstance(kind, OwnerKind) and kind.ends is False)

    def launched_by(self, uid: str) -> list[Stored]:
        return [child for child in self.children(uid).values() if self._was_launched(child)]

    def parent_of(self, record: Stored) -> Ref | None:
        return None if self._was_launched(record) else self.owner_of(record)

    def apply(self, edit: Edit) -> None:
        self.revision += 1
        if edit.old:
            uid = edit.old.meta.uid
            self.records.pop(uid, None)
            self.kinds.pop(uid, None)
            self.groups.remove(edit.old)
            self._leave(edit.old)
        if edit.new:
            uid = edit.new.meta.uid
            self.records[uid] = edit.new
            if edit.kind.group:
                self.kinds[uid] = edit.kind
            self.groups.add(edit.new)
            self._join(edit.new)

    def _leave(self, record: Stored) -> None:
        self._detach(record, self.owner_of(record))
        self._regroup(self._launches.remove(record.meta.uid))

    def _join(self, record: Stored) -> None:
        owner = self.owner_of(record)
        if not owner and isinstance(record, Pod):
            self._regroup(self._launches.add(record))
            owner = self._launches.launch_of(record.meta.uid)
        self._attach(record, owner)

    def _follow_groups(self, store: Store) -> None:
        """Touches the jobs whose gang has changed. Ownerless pods join or leave a group that has come or gone."""
        self._touched |= self.groups.take_affected()
        for key in self.groups.outdated(store):
            members = [self.records[uid] for uid in self.groups.uids_in(key) if uid in self.records]
            for record in members:
                self._leave(record)
            self.groups.refresh(key, store)
            for record in members:
                self._join(record)

    def _attach(self, record: Stored, owner: Ref | None) -> None:
        if owner:
            self._children.setdefault(owner.uid, {})[record.meta.uid] = record
        self._touch(record, owner)

    def _detach(self, record: Stored, owner: Ref | None) -> None:
        if owner and (siblings := self._children.get(owner.uid)):
            siblings.pop(record.meta.uid, None)
            if not siblings:
                del self._children[owner.uid]
        self._touch(record, owner)

    def _regroup(self, launches: Mapping[str, Ref]) -> None:
        """Moves pods into their launch or out of it, when a sibling has come or gone."""
        for uid, launch in launches.items():
            self._detach(self.records[uid], launch)
            self._attach(self.records[uid], self._launches.launch_of(uid))
            self._touched.add(uid)

    def _touch(self, record: Stored, owner: Ref | None) -> None:
        if owner:
            self._touched.add(owner.uid)
        if not owner or self.is_launcher(owner) or record.meta.uid in self._children:
            self._touched.add(record.meta.uid)

    def touch(self, uid: str) -> None:
        self._touched.add(uid)

    def touch_namespace(self, namespace: str | None) -> None:
        for record in self.records.values():
            if namespace is None or record.meta.namespace == namespace:
                self._touch(record, self.owner_of(record))

    def take_touched(self) -> set[str]:
        """Every uid that may have become a job, changed as one, or ceased to be one."""
        self.revision += 1
        if self._store:
            self._follow_groups(self._store)
        touched, self._touched = self._touched, set()
        roots = {self.root_of(uid) for uid in touched}
        # A launcher that is itself a job, as a PipelineRun is, waits when the jobs that it launched do.
        launchers = (self.records[uid].meta.owner for uid in roots if uid in self.records)
        return touched | roots | {owner.uid for owner in launchers if owner and owner.uid in self.records}

    def root_of(self, uid: str) -> str:
        path = [uid]
        while (record := self.records.get(path[-1])) and (parent := self.parent_of(record)):
            if parent.uid in path:  # owner references may form a loop
                return min(path[path.index(parent.uid) :])
            path.append(parent.uid)
        return path[-1]

    def children(self, uid: str) -> Mapping[str, Stored]:
        return self._children.get(uid, _NONE)

    def beneath(self, top: str) -> Iterator[Stored]:
        pending = [top]
        visited = {top}  # Owner references may form a loop, and objects in an edited dump may share a uid.
        while pending:
            for uid, record in self.children(pending.pop()).items():
                if uid not in visited and not self._was_launched(record):
                    yield record
                    if uid in self._children:
                        visited.add(uid)
                        pending.append(uid)
