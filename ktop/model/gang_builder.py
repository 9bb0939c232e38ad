"""Makes a gang of the pods that name a pod group, whichever jobs they belong to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ktop.kube.kind import FORBIDDEN
from ktop.kube.pod import Pod
from ktop.kube.pod_groups import COSCHEDULER, GROUP_LABELS, is_from_coscheduling
from ktop.kube.references import GroupReference
from ktop.model.group_members import GroupKey, groups_in_templates
from ktop.model.job import DRAFT, Gang, ReplicaStatus
from ktop.model.lifecycle import Gathered
from ktop.model.owners import OwnerGraph
from ktop.model.replicas import replicas_of_pods
from ktop.model.store import Store


class SizedJob(NamedTuple):
    found: Gathered
    replicas: Sequence[ReplicaStatus]


class _Share(NamedTuple):
    """The pods that one job has in a group, or will have."""

    job: str
    replicas: Sequence[ReplicaStatus]
    is_whole_job: bool
    is_size_stated: bool


class JobGangs(NamedTuple):
    gangs: tuple[Gang, ...]
    replicas: Sequence[ReplicaStatus]
    """The job's own, with the minimums that its gang sets them."""
    together: bool = False


class GangBuilder:
    def __init__(self, store: Store, graph: OwnerGraph) -> None:
        self._store = store
        self._graph = graph
        self._gangs: dict[GroupKey, Gang] = {}
        """Those of several jobs, so that each is worked out once for all of them."""
        self._revision = graph.revision

    def gangs_of(self, job: SizedJob, size: Callable[[str], SizedJob | None]) -> JobGangs:
        """`size` gives another job by its uid."""
        found, replicas = job
        # A queueing system that states a gang's size places the pods itself.
        if not replicas or any(admission.gang for admission in found.admissions):
            return JobGangs((), replicas)
        gangs = []
        own_minimum = 0
        for reference in _groups_named_by(found):
            key = GroupKey(found.meta.namespace, reference)
            share = _share_of(job, reference)
            gang = self._gang(key, share, size)
            if not self._is_enforced(key, gang, job):
                continue
            gangs.append(gang)
            if share.is_whole_job and gang.minimum > 1:
                pods_of_other_jobs = gang.wanted - _count(replicas)
                own_minimum = gang.minimum - pods_of_other_jobs
        if own_minimum <= 1:
            return JobGangs(tuple(gangs), replicas)
        needs_every_role = found.kind is not None and found.kind.together
        return JobGangs(tuple(gangs), _with_minimum(replicas, own_minimum, needs_every_role), together=True)

    def _gang(self, key: GroupKey, own: _Share, size: Callable[[str], SizedJob | None]) -> Gang:
        if self._revision != self._graph.revision:
            self._gangs, self._revision = {}, self._graph.revision
        if key in self._gangs:
            return self._gangs[key]
        group = key.look_up(self._store)
        minimum = group.minimums.get(key.reference.pod_group, 0) if group else 0
        if minimum <= 1:
            return Gang(key.reference, group, minimum)
        uids = {self._graph.root_of(uid) for uid in self._graph.groups.uids_in(key)} - {own.job}
        others = (_share_of(other, key.reference) for other in map(size, uids) if other)
        shares = sorted([own, *(share for share in others if share.replicas)], key=lambda share: share.job)
        replicas = [each for share in shares for each in share.replicas]
        is_one_whole_job = len(shares) == 1 and own.is_whole_job
        gang = Gang(
            reference=key.reference,
            group=group,
            minimum=minimum,
            wanted=_count(replicas),
            created=sum(each.created for each in replicas),
            placed=sum(each.placed for each in replicas),
            is_size_stated=all(share.is_size_stated for share in shares),
            is_shared=len(shares) > 1,
            lacking_pods=tuple(share.job for share in shares if any(r.created < r.count for r in share.replicas)),
            replicas=() if is_one_whole_job else _needed_together(replicas, minimum),
        )
        if gang.is_shared and own.replicas:
            self._gangs[key] = gang
        return gang

    def _is_enforced(self, key: GroupKey, gang: Gang, job: SizedJob) -> bool:
        """Coscheduling's label means something only to a scheduler that has that plugin."""
        if key.reference.kind not in GROUP_LABELS:
            return True
        state = self._store.states[key.reference.kind]
        if state.phase == "absent":
            return False
        if _shows_coscheduling(job):
            return True
        if gang.group:
            return not 0 < gang.placed < gang.minimum  # The plugin would not have placed so few.
        is_left_out_of_file = state.none_in_file or (state.phase == "forbidden" and state != FORBIDDEN)
        return not is_left_out_of_file


def _shows_coscheduling(job: SizedJob) -> bool:
    if any(each.shape.scheduler == COSCHEDULER for each in job.replicas):
        return True
    return any(pod.unschedulable and is_from_coscheduling(pod.unschedulable.text) for pod in job.found.pods)


def _count(replicas: Iterable[ReplicaStatus]) -> int:
    return sum(each.count for each in replicas)


def _live_pods(found: Gathered) -> list[Pod]:
    """The scheduler does not see pods that have ended, so one that has succeeded no longer counts for its gang."""
    return [pod for pod in found.pods if pod.live and not pod.meta.deleting]


def _groups_by_pod_set(found: Gathered) -> dict[str, GroupReference | None]:
    """From the outermost owner that has templates."""
    owner = next((owner for owner in found.owners if owner.pod_sets), None)
    if not owner:
        return {}
    groups = groups_in_templates(owner)
    return {pod_set.name: groups.get(pod_set.name) for pod_set in owner.pod_sets if pod_set.count}


def _groups_named_by(found: Gathered) -> Iterable[GroupReference]:
    """Real pods outweigh templates, since controllers often name the group only as they create each pod."""
    named = [pod.group for pod in _live_pods(found)] or _groups_by_pod_set(found).values()
    return dict.fromkeys(filter(None, named))


def _share_of(job: SizedJob, reference: GroupReference) -> _Share:
    found = job.found
    is_draft = found.ref.uid.startswith(DRAFT)
    if pods := _live_pods(found):
        members = [pod for pod in pods if pod.group == reference]
        is_whole_job = len(members) == len(pods)
        part = [] if is_whole_job else replicas_of_pods(members)
    else:
        groups = _groups_by_pod_set(found)
        is_whole_job = set(groups.values()) == {reference}
        part = [each for each in job.replicas if groups.get(each.name) == reference]
    # An owner that works through other owners may create those one after another.
    creates_its_pods = bool(found.top and found.top.pod_sets and found.kind and not found.kind.delegates)
    return _Share(
        job=found.ref.uid,
        replicas=job.replicas if is_whole_job else part,
        is_whole_job=is_whole_job,
        is_size_stated=is_draft or (is_whole_job and creates_its_pods),
    )


def _alike(replicas: Sequence[ReplicaStatus]) -> Iterable[list[int]]:
    """The indexes of the replicas whose pods can stand in for each other on a node."""
    indexes: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index, each in enumerate(replicas):
        shape = each.shape
        indexes[frozenset(shape.requests.items()), shape.constraints, shape.rules].append(index)
    return indexes.values()


def _with_minimum(replicas: Sequence[ReplicaStatus], minimum: int, keep: bool = False) -> list[ReplicaStatus]:
    """Any pods will do for the minimum, so a role must give only what all the others cannot.

    With `keep`, no role's minimum is lowered.
    """
    spare = max(0, _count(replicas) - minimum)
    minimums = [0] * len(replicas)
    for indexes in _alike(replicas):
        needed = max(0, _count(replicas[index] for index in indexes) - spare)
        for stage in ("placed", "created", "count"):  # The pods that have come furthest are counted first.
            for index in indexes:
                taken = min(needed, getattr(replicas[index], stage) - minimums[index])
                minimums[index] += taken
                needed -= taken
    return [
        replace(each, minimum=max(least, each.minimum) if keep else least)
        for each, least in zip(replicas, minimums, strict=True)
    ]


def _needed_together(replicas: Sequence[ReplicaStatus], minimum: int) -> tuple[ReplicaStatus, ...]:
    """One entry for each kind of pod. Claimed devices are looked up for one job at a time, so those are left out."""
    merged = []
    for indexes in _alike(replicas):
        alike = [replicas[index] for index in indexes]
        created, placed = sum(each.created for each in alike), sum(each.placed for each in alike)
        merged.append(ReplicaStatus("", alike[0].shape, _count(alike), minimum=0, created=created, placed=placed))
    return tuple(each for each in _with_minimum(merged, minimum) if each.minimum and not each.shape.uses_dra)
