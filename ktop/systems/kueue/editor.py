"""What a what-if can change in Kueue."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from copy import deepcopy
from typing import Any

from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.kubectl import written_quantity
from ktop.kube.meta import Stored
from ktop.kube.patches import Document, Path
from ktop.kube.quantity import parse_quantity
from ktop.model.editor import Editor, Entrant, Proposal, QuotaLine
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.placement import NodePool
from ktop.model.reasons import Shortage
from ktop.model.store import Store
from ktop.model.system import Judgement, KindAndRecord
from ktop.systems.kueue import resubmission
from ktop.systems.kueue.entrants import admitted
from ktop.systems.kueue.names import JOB_MIN_PARALLELISM, NAME, PRIORITY_CLASS, QUEUE_NAME
from ktop.systems.kueue.objects import (
    CLUSTER_QUEUES,
    COHORTS,
    FLAVORS,
    LOCAL_QUEUES,
    WORKLOAD_PRIORITY_CLASSES,
    ClusterQueue,
    FlavorResource,
    LocalQueue,
)
from ktop.systems.kueue.proposals import flavors_for, proposals_for
from ktop.systems.kueue.topology.wording import NoDomain
from ktop.systems.kueue.tree import Root, find_tree
from ktop.systems.kueue.workload import WORKLOADS, Workload, current_workloads

_LABELS = {("metadata", "labels", QUEUE_NAME), ("metadata", "labels", PRIORITY_CLASS)}


class KueueEditor(Editor):
    short_names = {"cq": CLUSTER_QUEUES, "lq": LOCAL_QUEUES, "rf": FLAVORS, "flavor": FLAVORS, "wl": WORKLOADS}

    # Changing a job

    def queues_for(self, store: Store, job: Job) -> Sequence[str] | None:
        if not store.knows(LOCAL_QUEUES, job.namespace):
            return None
        return [local.meta.name for local in store.find(LOCAL_QUEUES, "namespace", job.namespace)]

    def set_queue(self, job: Job, document: Document, queue: str) -> None:
        document["metadata"]["labels"][QUEUE_NAME] = queue

    def priority_classes(self, job: Job) -> Kind[Any] | None:
        return WORKLOAD_PRIORITY_CLASSES if job.admission(NAME) else None

    def set_priority_class(self, document: Document, name: str) -> None:
        document["metadata"]["labels"][PRIORITY_CLASS] = name

    def mutable_fields(self, job: Job, fields: AbstractSet[Path]) -> AbstractSet[Path]:
        """Kueue's webhooks let its labels change only while they hold the job back. Kueue owns `suspend`."""
        if not job.admission(NAME):
            return fields
        if job.ref.kind == "Deployment":
            return fields | _LABELS
        if not job.suspended:
            return set()
        fixed = {("spec", "suspend")}
        if job.members.owner and job.members.owner.meta.tag(JOB_MIN_PARALLELISM):
            fixed.add(("spec", "parallelism"))  # It must stay above that minimum.
        return (fields | _LABELS) - fixed

    # Playing the part of its controllers

    def withdrawn(self, store: Store, job: Job) -> Iterable[KindAndRecord]:
        return resubmission.positions_without(store, job)

    def resubmitted(self, store: Store, before: Job, job: Job) -> Iterable[KindAndRecord]:
        return resubmission.objects_for(store, before, job)

    def joined(self, store: Store, job: Job) -> Iterable[KindAndRecord]:
        return resubmission.forgotten_positions(store, job)

    def patched_in_place(self, old: Stored, new: Stored) -> Stored | None:
        """A Workload keeps its quota, or its place in line, when only its priority changes."""
        if not (isinstance(old, Workload) and isinstance(new, Workload)):
            return None
        sizes = [[(pods.shape, pods.count) for pods in each.pod_sets] for each in (old, new)]
        is_switched = (old.stage == "deactivated") != (new.stage == "deactivated")
        if is_switched or old.local_queue != new.local_queue or sizes[0] != sizes[1]:
            return None
        return replace(old, priority=new.priority, time_left=new.time_left)

    def evicted_by(self, record: Stored, jobs: Iterable[Job]) -> Iterator[Job]:
        if not isinstance(record, ClusterQueue | LocalQueue) or record.stop_policy != "HoldAndDrain":
            return
        drained = record.meta.namespace, record.meta.name
        for job in jobs:
            holding = [workload for workload in current_workloads(job) if workload.holds_quota]
            if any(drained in (("", each.admitted_by), (job.namespace, each.local_queue)) for each in holding):
                yield job

    def let_through(
        self,
        store: Store,
        entrants: Sequence[Entrant],
        judgements: Mapping[str, Judgement],
        jobs: Mapping[str, Job],
        now: float,
    ) -> Iterator[Entrant]:
        return admitted(store, entrants, judgements, jobs, now)

    # Changing a quota

    def quota_lines(self, store: Store) -> Iterator[QuotaLine]:
        """A Cohort can also be given a quota that it does not have yet, of whatever its queues can borrow."""
        for queue in store.all(CLUSTER_QUEUES):
            for key, quota in queue.quotas.items():
                yield QuotaLine(CLUSTER_QUEUES, "", queue.meta.name, key.flavor, key.resource, quota.nominal)
        for cohort in store.all(COHORTS):
            beneath = find_tree(store, Root("cohort", cohort.meta.name)).queues.values()
            amounts = {key: 0 for queue in beneath for key in queue.quotas}
            amounts |= {key: quota.nominal for key, quota in cohort.quotas.items()}
            for key, amount in amounts.items():
                yield QuotaLine(COHORTS, "", cohort.meta.name, key.flavor, key.resource, amount)

    def quota_patch(self, store: Store, line: QuotaLine, document: Document) -> list[Document] | Document:
        """The tests make the patch fail, and not hit another quota, if the lists have been reordered since."""
        if not (entry := next(_entries_of(document, line), None)):
            return {"spec": {"resourceGroups": _with_new_quota(_resource_groups(document), line)}}
        path, flavor_path, quota = entry
        amount = line.amount or 0
        if parse_quantity(quota.get("lendingLimit", 0)) > amount:
            raise KtopError(
                f"Kueue refuses a quota of {line.resource} in {line.queue} that is below its lendingLimit, "
                f"{quota['lendingLimit']}. Lower that first, with --patch."
            )
        return [
            {"op": "test", "path": f"{flavor_path}/name", "value": line.flavor},
            {"op": "test", "path": f"{path}/name", "value": line.resource},
            {"op": "replace", "path": f"{path}/nominalQuota", "value": written_quantity(line.resource, amount)},
        ]

    # Finding remedies

    def amount_held(self, store: Store, job: Job, holder: Job, shortage: Shortage) -> int:
        usage = (each for workload in current_workloads(holder) if workload.holds_quota for each in workload.usage)
        return sum(amount for key, amount in usage if key == (shortage.flavor, shortage.resource))

    def quotas_for(self, store: Store, job: Job, finding: Finding, shortage: Shortage) -> list[tuple[QuotaLine, int]]:
        """The queue's own quota lifts what it can reach at every level of its cohorts, whatever their limits."""
        queue = store.get(CLUSTER_QUEUES, finding.queue)
        flavor = shortage.flavor or ""
        if not (queue and (quota := queue.quotas.get(FlavorResource(flavor, shortage.resource)))):
            return []
        line = QuotaLine(CLUSTER_QUEUES, "", finding.queue, flavor, shortage.resource, quota.nominal)
        return [(line, quota.nominal + shortage.amount)]

    def pools_for(self, store: Store, job: Job) -> Mapping[str, NodePool]:
        return {flavor.meta.name: flavor.pool for flavor in flavors_for(store, job)}

    def nodes_meant_by(self, finding: Finding) -> Sequence[str]:
        return finding.reason.facts.best_leaves if isinstance(finding.reason, NoDomain) else ()

    def proposals(self, store: Store, job: Job, finding: Finding) -> Iterable[Proposal]:
        return proposals_for(store, job, finding)


def _resource_groups(document: Document) -> list[Document]:
    return list(document.get("spec", {}).get("resourceGroups") or ())


def _with_new_quota(groups: list[Document], line: QuotaLine) -> list[Document]:
    """A flavor or resource may be in only one group, and each flavor of a group must list all of its resources."""
    groups = deepcopy(groups)
    related = [
        group
        for group in groups
        if line.resource in group["coveredResources"] or any(each["name"] == line.flavor for each in group["flavors"])
    ]
    if len(related) > 1:
        raise KtopError(f"{line.name} has {line.resource} and flavor {line.flavor} in different resource groups.")
    if not related:
        groups.append({"coveredResources": [], "flavors": []})
    group = related[0] if related else groups[-1]
    if line.resource not in group["coveredResources"]:
        group["coveredResources"].append(line.resource)
    if not any(flavor["name"] == line.flavor for flavor in group["flavors"]):
        group["flavors"].append({"name": line.flavor, "resources": []})
    for flavor in group["flavors"]:
        for resource in group["coveredResources"][len(flavor["resources"]) :]:
            amount = line.amount if (flavor["name"], resource) == (line.flavor, line.resource) else 0
            flavor["resources"].append({"name": resource, "nominalQuota": written_quantity(resource, amount or 0)})
    return groups


def _entries_of(document: Document, line: QuotaLine) -> Iterator[tuple[str, str, Document]]:
    """The line's entry in the queue's JSON, after its own path and that of its flavor."""
    for group_index, group in enumerate(_resource_groups(document)):
        for flavor_index, flavor in enumerate(group["flavors"]):
            flavor_path = f"/spec/resourceGroups/{group_index}/flavors/{flavor_index}"
            for index, quota in enumerate(flavor["resources"]):
                if (flavor["name"], quota["name"]) == (line.flavor, line.resource):
                    yield f"{flavor_path}/resources/{index}", flavor_path, quota
