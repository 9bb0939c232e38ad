"""ResourceQuota, as the monitor sees it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.kube.quantity import is_extended
from ktop.kube.requests import address_of
from ktop.kube.shape import Batch
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import Meter, Queue, QueueKey, Seat, Setting, line_of, uncounted
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, Scope, System
from ktop.systems.resourcequota.objects import GATE, QUOTAS, Quota
from ktop.systems.resourcequota.verdicts import NamespaceJudge

_SCOPES = {
    "Terminating": "pods with a deadline",
    "NotTerminating": "pods without a deadline",
    "BestEffort": "pods that ask for no CPU or memory",
    "NotBestEffort": "pods that ask for CPU or memory",
    "PriorityClass": "pods of these priority classes",
    "CrossNamespacePodAffinity": "pods with affinity to other namespaces",
    "VolumeAttributesClass": "volume claims of these classes",
}


class ResourceQuotas(System):
    """A scope is a namespace."""

    name = GATE
    title = "ResourceQuota"
    kinds = (QUOTAS,)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return () if job.runs_elsewhere else (job.namespace,)

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        return ((edit.new or edit.old).meta.namespace,) if edit.kind in (QUOTAS, LIMIT_RANGES) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return {quota.meta.namespace for quota in store.all(QUOTAS)}

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        """The quota controller puts the spec in force, and counts the pods that are already there."""
        if not isinstance(record, Quota):
            return record
        namespace = record.meta.namespace
        quota = replace(record, hard=record.announced, announced={})
        used: dict[str, int] = {}
        if store.knows(PODS, namespace):
            pods = [Batch(pod.shape, 1) for pod in store.all(PODS) if pod.live and pod.meta.namespace == namespace]
            used = dict.fromkeys(quota.hard, 0) | quota.charge(pods)
        existing = store.get(QUOTAS, record.meta.name, namespace)
        return replace(quota, used=used | dict(existing.used) if existing else used)

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        judge = NamespaceJudge(str(scope), jobs, context)
        has_rules = judge.quotas or context.store.has(LIMIT_RANGES, "namespace", scope)
        lacking = (job for job in jobs if job.waits and (has_rules or not job.queued) and job.lacks_pods)
        findings = {job.uid: finding for job in lacking if (finding := judge.finding(job))}
        findings |= judge.behind_earlier_drafts(findings)
        seats: dict[str, Seat] = {}
        queues = []
        for name, quota in judge.quotas.items():
            key = QueueKey(GATE, "ResourceQuota", quota.meta.namespace, name)
            members = [job for job in jobs if any(quota.covers(pods.shape) for pods in job.pod_sets)]
            for job in members:
                if job.uid not in seats or (job.uid in findings and findings[job.uid].subject == name):
                    seats[job.uid] = Seat(key)
            queues.append(_queue(key, quota, members, findings, judge, context))
        retrying = [
            job
            for job in jobs
            if job.uid in findings and findings[job.uid].verdict == "starts" and not (job.queued or job.suspended)
        ]
        return Judgement(
            queues,
            findings,
            seats,
            unchecked=() if context.store.knows(QUOTAS, str(scope)) else (GATE,),
            play=(lambda random: judge.retries(retrying, random)) if retrying and judge.quotas else None,
        )


def _queue(
    key: QueueKey,
    quota: Quota,
    jobs: Sequence[Job],
    findings: Mapping[str, Finding],
    judge: NamespaceJudge,
    context: Context,
) -> Queue:
    idlers = [judge.held.get(job.uid, {}) for job in jobs if context.idles(job)]
    meters = []
    for name, hard in quota.hard.items():
        used = quota.used.get(name)
        idle = sum(held.get((key.name, name), 0) for held in idlers)
        meters.append(Meter(name, None, used, hard, hard, None if used is None else max(0, hard - used), idle=idle))
    meters += [Meter(name, None, None) for name in quota.announced if name not in quota.hard]
    shorts = (short for job in jobs if job.uid in findings for short in findings[job.uid].shortfall)
    refusing = frozenset(short.resource for short in shorts if short.where == key.name)
    line = line_of(jobs) if context.store.knows(PODS, key.namespace) else uncounted(line_of(jobs))
    return Queue(key, None, tuple(meters), line, address_of(QUOTAS, quota.meta), "", tuple(_settings(quota)), refusing)


def _settings(quota: Quota) -> Iterator[Setting]:
    for scope in quota.scopes:
        value = " ".join(
            [
                scope.scope_name,
                *([scope.operator, ",".join(scope.values)] if scope.scope_name.endswith("Class") else []),
            ]
        )
        yield Setting("scope", value.strip(), f"It counts only {_SCOPES.get(scope.scope_name, 'what this matches')}.")
    for amount in quota.announced.items():
        yield Setting("hard", "", "In the spec, and not yet in force.", True, amount)
    for key, hard in quota.hard.items():
        if is_extended(key) and not key.startswith("requests.") and ".storageclass." not in key:
            yield Setting("hard", "", f"Only requests.{key.removeprefix('limits.')} is enforced.", True, (key, hard))
