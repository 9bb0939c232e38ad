"""ResourceQuota, as the monitor sees it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.quantity import is_extended
from ktop.kube.requests import address_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import Meter, Queue, QueueKey, Seat, Setting, line_of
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

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        judge = NamespaceJudge(str(scope), jobs, context)
        has_rules = judge.quotas or context.store.has(LIMIT_RANGES, "namespace", scope)
        lacking = (job for job in jobs if job.waits and (has_rules or not job.queued) and job.lacks_pods)
        findings = {job.uid: finding for job in lacking if (finding := judge.finding(job))}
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
    return Queue(
        key, None, tuple(meters), line_of(jobs), address_of(QUOTAS, quota.meta), "", tuple(_settings(quota)), refusing
    )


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
