"""What a what-if can change in a ResourceQuota."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ktop.kube.kind import Kind
from ktop.kube.kubectl import written_quantity
from ktop.kube.patches import Document
from ktop.kube.shape import PodBatch
from ktop.model.editor import Editor, Entrant, QuotaLine
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import Shortage
from ktop.model.store import Store
from ktop.model.system import Judgement
from ktop.systems.resourcequota.charges import Limit, NamespaceCharges
from ktop.systems.resourcequota.entrants import with_their_chances
from ktop.systems.resourcequota.objects import QUOTAS


class ResourceQuotaEditor(Editor):
    short_names = {"quota": QUOTAS}

    def settle_status(self, kind: Kind[Any], document: Document) -> None:
        if kind is QUOTAS:
            document["status"]["hard"] = document.get("spec", {}).get("hard", {})

    def let_through(
        self,
        store: Store,
        entrants: Sequence[Entrant],
        judgements: Mapping[str, Judgement],
        jobs: Mapping[str, Job],
        now: float,
    ) -> Iterator[Entrant]:
        return with_their_chances(store, entrants)

    def quota_lines(self, store: Store) -> Iterator[QuotaLine]:
        for quota in store.all(QUOTAS):
            for key, amount in {**quota.hard, **quota.announced}.items():
                yield QuotaLine(QUOTAS, quota.meta.namespace, quota.meta.name, "", key, amount)

    def quota_patch(self, store: Store, line: QuotaLine, document: Document) -> Document:
        return {"spec": {"hard": {line.resource: written_quantity(line.resource, line.amount or 0)}}}

    # Finding remedies

    def amount_held(self, store: Store, job: Job, holder: Job, shortage: Shortage) -> int:
        if holder.namespace != job.namespace:
            return 0
        return _charges(store, job).of_job(holder).get(Limit(shortage.where, shortage.resource), 0)

    def amount_wanted(self, store: Store, job: Job, rival: Job, shortage: Shortage) -> int:
        if rival.namespace != job.namespace:
            return 0
        lacking = tuple(PodBatch(each.shape, each.count - each.created) for each in rival.replicas)
        return _charges(store, job).of_pods(lacking).get(Limit(shortage.where, shortage.resource), 0)

    def quotas_for(self, store: Store, job: Job, finding: Finding, shortage: Shortage) -> list[tuple[QuotaLine, int]]:
        quota = store.get(QUOTAS, shortage.where, job.namespace)
        if not quota or shortage.resource not in quota.hard:
            return []
        hard = quota.hard[shortage.resource]
        return [(QuotaLine(QUOTAS, job.namespace, shortage.where, "", shortage.resource, hard), hard + shortage.amount)]


def _charges(store: Store, job: Job) -> NamespaceCharges:
    return NamespaceCharges(store.find(QUOTAS, "namespace", job.namespace), ())
