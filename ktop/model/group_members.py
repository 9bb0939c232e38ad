"""Which pods and owners name each pod group."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ktop.kube.meta import Ref, Stored
from ktop.kube.owner import Owner
from ktop.kube.pod import Pod
from ktop.kube.pod_groups import PodGroup
from ktop.kube.references import GroupReference, labelled_group
from ktop.model.job import DRAFT
from ktop.model.store import Store


class GroupKey(NamedTuple):
    namespace: str
    reference: GroupReference

    def look_up(self, store: Store) -> PodGroup | None:
        group: PodGroup | None = store.get(self.reference.kind, self.reference.name, self.namespace)
        return group

    def as_job(self) -> Ref:
        kind, names = self.reference.kind, self.reference.names
        uid = "/".join((kind.resource, self.namespace, *names))
        return Ref(uid=uid, group=kind.group, kind=kind.name, name="-".join(names), is_pod_group=True)


def groups_in_templates(owner: Owner) -> dict[str, GroupReference]:
    """By the name of each pod set that names one. An owner keeps the labels of all its templates as one."""
    # A pod from a manifest is drafted as a job that has the pod's labels, and no template or status.
    stands_for_a_pod = owner.meta.uid.startswith(DRAFT) and owner.active is None and not owner.tags
    labelled = labelled_group(owner.meta.labels if stands_for_a_pod else owner.tags)
    groups = {}
    for pod_set in owner.pod_sets:
        in_spec = (each for each in pod_set.references if isinstance(each, GroupReference))
        if group := next(in_spec, labelled):
            groups[pod_set.name] = group
    return groups


def _keys_of(record: Stored) -> Iterable[GroupKey]:
    if isinstance(record, Pod) and record.group:
        return (GroupKey(record.meta.namespace, record.group),)
    if isinstance(record, Owner):
        return {GroupKey(record.meta.namespace, group) for group in groups_in_templates(record).values()}
    return ()


class GroupMembers:
    def __init__(self) -> None:
        self.found: dict[GroupKey, PodGroup] = {}
        """The groups that exist, as they were when last looked up."""
        self._uids: dict[GroupKey, set[str]] = {}
        self._changed: set[GroupKey] = set()

    def fork(self) -> "GroupMembers":
        fork = GroupMembers()
        fork.found = dict(self.found)
        fork._uids = {key: set(uids) for key, uids in self._uids.items()}
        fork._changed = set(self._changed)
        return fork

    def add(self, record: Stored) -> None:
        for key in _keys_of(record):
            self._uids.setdefault(key, set()).add(record.meta.uid)
            self._changed.add(key)

    def remove(self, record: Stored) -> None:
        for key in _keys_of(record):
            self._uids.get(key, set()).discard(record.meta.uid)
            self._changed.add(key)

    def uids_in(self, key: GroupKey) -> Collection[str]:
        return self._uids.get(key, ())

    def job_of(self, record: Stored) -> Ref | None:
        """The ownerless pods of a group are one job while that group exists. A label alone may mean nothing."""
        if not (isinstance(record, Pod) and record.group):
            return None
        key = GroupKey(record.meta.namespace, record.group)
        return key.as_job() if key in self.found else None

    def outdated(self, store: Store) -> list[GroupKey]:
        """The groups that have come, changed or gone since they were last looked up."""
        return [key for key in self._uids if key.look_up(store) is not self.found.get(key)]

    def refresh(self, key: GroupKey, store: Store) -> None:
        if group := key.look_up(store):
            self.found[key] = group
        else:
            del self.found[key]

    def take_affected(self) -> set[str]:
        """The members of each gang in which one has changed. Groups that nothing names any more are forgotten."""
        changed, self._changed = self._changed, set()
        affected: set[str] = set()
        for key in changed:
            if not self._uids.get(key):
                self._uids.pop(key, None)
                self.found.pop(key, None)
            elif key in self.found and self.found[key].minimums.get(key.reference.pod_group, 0) > 1:
                affected |= self._uids[key]
        return affected
