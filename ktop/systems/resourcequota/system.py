"""ResourceQuota, as the monitor sees it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any, Literal

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.dra.claims import RESOURCE_CLAIMS
from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.kube.shape import PodBatch
from ktop.kube.volumes import STORAGE_CLASSES, VOLUME_CLAIMS
from ktop.model.job import Job
from ktop.model.store import Edit, Store
from ktop.model.system import Context, Judgement, KindAndRecord, Scope, System
from ktop.systems.resourcequota.charges import Limit, NamespaceCharges
from ktop.systems.resourcequota.device_claims import charge_of_batches, pods_without_claims
from ktop.systems.resourcequota.editor import ResourceQuotaEditor
from ktop.systems.resourcequota.objects import NAME, QUOTAS, Quota
from ktop.systems.resourcequota.queues import queues_of
from ktop.systems.resourcequota.scheduler import JOB_LONGEST_PAUSE, PodCreation, Retries, TimedQuotaScheduler
from ktop.systems.resourcequota.verdicts import NamespaceJudge, lacks_storage
from ktop.systems.resourcequota.wording import WORDING

_SLOW_LONGEST_PAUSE = 1000
# An event's time is rounded down to a second, and the attempt that it tells of took a moment too.
_EARLIEST_AND_LATEST_TRY = -1, 2


class ResourceQuotas(System):
    """A scope is a namespace."""

    name = NAME
    wording = WORDING
    editor = ResourceQuotaEditor()
    kinds = (QUOTAS, RESOURCE_CLAIMS)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return () if job.runs_elsewhere else (job.namespace,)

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        if edit.kind is STORAGE_CLASSES:
            return self.all_scopes(store)
        if edit.kind is RESOURCE_CLAIMS and not edit.record.pod:
            return (edit.record.meta.namespace,)
        return (edit.record.meta.namespace,) if edit.kind in (QUOTAS, LIMIT_RANGES, VOLUME_CLAIMS) else ()

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return {quota.meta.namespace for quota in store.all(QUOTAS)}

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        namespace = str(scope)
        quotas = context.store.find(QUOTAS, "namespace", namespace)
        named_claims = context.store.find(RESOURCE_CLAIMS, "named_in", namespace) if quotas else []
        charges = NamespaceCharges(quotas, jobs, named_claims)
        findings = NamespaceJudge(namespace, jobs, charges, context).findings()
        queues, positions = queues_of(charges, jobs, findings, context)
        # Nothing says when a claim will be deleted, so a job that waits for storage gets no estimate.
        starting = {uid for uid, each in findings.items() if each.verdict == "starts" and not lacks_storage(each)}
        retrying = [job for job in jobs if job.uid in starting and not (job.queued or job.suspended)]
        return Judgement(
            queues=queues,
            findings=findings,
            positions=positions,
            unchecked=() if context.store.knows(QUOTAS, namespace) else (NAME,),
            new_scheduler=partial(_new_scheduler, charges, retrying, context) if retrying and queues else None,
        )

    def with_status(self, store: Store, kind: Kind[Any], record: Stored) -> Stored:
        """The quota controller puts the spec in force, and counts the pods that are already there."""
        if not isinstance(record, Quota):
            return record
        namespace = record.meta.namespace
        quota = replace(record, hard={**record.hard, **record.announced}, announced={})
        used: dict[str, int] = {}
        if store.knows(PODS, namespace):
            pods = [PodBatch(pod.shape, 1) for pod in store.all(PODS) if pod.live and pod.meta.namespace == namespace]
            used = dict.fromkeys(quota.hard, 0) | quota.charge(pods)
        if existing := store.get(QUOTAS, record.meta.name, namespace):
            used |= existing.used
        return replace(quota, used=used)

    def recharged(self, store: Store, job: Job, sign: Literal[1, -1]) -> Iterator[KindAndRecord]:
        quotas = store.find(QUOTAS, "namespace", job.namespace)
        charges = NamespaceCharges(quotas, [job])
        held = charges.of_job(job)
        if not job.members.owner:
            # Pods that are left behind by their owner still name its kind, which no longer counts.
            held = {limit: amount for limit, amount in held.items() if limit not in charges.of_owner(job)}
        for quota in quotas:
            used = {
                key: max(0, amount + sign * held.get(Limit(quota.meta.name, key), 0))
                for key, amount in quota.used.items()
            }
            yield QUOTAS, replace(quota, used=used)


def _new_scheduler(
    charges: NamespaceCharges, retrying: Sequence[Job], context: Context, random: Random
) -> TimedQuotaScheduler:
    waiters = []
    for job in retrying:
        if pods := pods_without_claims(job):
            need = charges.of_claims(charge_of_batches(pods.needed))
        else:
            need = charges.of_pods(job.next_pods("created")[0].needed)
        last_try = job.refusal.time if job.refusal else job.since
        retries = Retries(
            since=job.since,
            last_try=last_try + random.uniform(*_EARLIEST_AND_LATEST_TRY),
            longest_pause=_SLOW_LONGEST_PAUSE if job.retries_slowly or pods else JOB_LONGEST_PAUSE,
        )
        waiters.append(PodCreation(job.uid, need, retries))
    return TimedQuotaScheduler(charges, context.all_jobs, waiters)
