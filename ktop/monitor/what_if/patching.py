"""Applies a patch to any object, and gives its kubectl line unless the cluster would refuse it."""

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from typing import Any

from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.kubectl import Kubectl, kubectl_patch
from ktop.kube.meta import Stored
from ktop.kube.node import Node
from ktop.kube.owner import Owner
from ktop.kube.patches import Document, PatchError, Path, patched, paths_in, takes_strategic_merge
from ktop.kube.pod import PODS, Pod
from ktop.kube.requests import address_of
from ktop.kube.selectors import untolerated
from ktop.model.job import Job
from ktop.monitor.what_if.resubmission import evict, resubmit, submitted_objects
from ktop.monitor.what_if.trial import Trial
from ktop.sources.bodies import document_of
from ktop.sources.manifests.validation import faults_added
from ktop.sources.stream import Put

CORDON_TAINT = "node.kubernetes.io/unschedulable"
# By kind, the fields of a job that Kubernetes lets anyone change, and that take effect without a new job.
_MUTABLE_IN_A_JOB: dict[str, set[Path]] = {
    "jobs.batch": {("spec", "parallelism"), ("spec", "suspend"), ("spec", "activeDeadlineSeconds")},
    "deployments.apps": {("spec", "replicas"), ("spec", "template")},
    "statefulsets.apps": {("spec", "replicas")},
    "replicasets.apps": {("spec", "replicas")},
}
_MUTABLE_IN_A_SYSTEMS_OBJECT: set[Path] = {("spec", "active"), ("spec", "priority")}
# By kind, the fields of other objects that are fixed once the object exists.
_IMMUTABLE: dict[str, set[Path]] = {
    "LocalQueue": {("spec", "clusterQueue")},
    "PriorityClass": {("value",), ("preemptionPolicy",)},
    "ResourceQuota": {("spec", "scopes"), ("spec", "scopeSelector")},
    "Topology": {("spec",)},
}


def apply_patch(trial: Trial, kind: Kind[Any], record: Stored, patch: Any) -> list[Kubectl]:
    put = read_patched(trial, kind, record, patch)
    command = kubectl_patch(address_of(kind, record.meta), patch, takes_strategic_merge(kind))
    if kind.role != "part":
        _replace(trial, put)
        is_refused = any(_is_within(path, _IMMUTABLE.get(kind.name, ())) for path in paths_in(patch))
        return [] if is_refused else [command]
    job = _job_to_patch(trial, kind, record)
    if isinstance(record, Owner | Pod):
        is_allowed = can_be_patched(trial, job, patch)
        resubmit(trial, job, [put])
        return [command] if is_allowed else []
    in_place = next(filter(None, (each.editor.patched_in_place(record, put.record) for each in trial.systems)), None)
    if in_place:
        trial.put(kind, in_place, put.body)
    else:
        resubmit(trial, job, [put])
    return [command] if all(_is_within(path, _MUTABLE_IN_A_SYSTEMS_OBJECT) for path in paths_in(patch)) else []


def _before_and_after(trial: Trial, kind: Kind[Any], record: Stored, patch: Any) -> tuple[Document, Document]:
    old = document_for(trial, kind, record)
    try:
        return old, patched(old, patch, takes_strategic_merge(kind))
    except PatchError as error:
        raise KtopError(f"The patch does not apply to {kind.name} {record.meta.name}: {error}.") from None


def refuse_if_invalid(trial: Trial, kind: Kind[Any], record: Stored, patch: Any) -> None:
    read_patched(trial, kind, record, patch)  # What is not even well formed has its own messages.
    for fault in faults_added(kind, *_before_and_after(trial, kind, record, patch)):
        raise KtopError(
            f"That would make {kind.name} {record.meta.name} invalid: {fault.field} {fault.problem}. Fix the patch."
        )


def read_patched(trial: Trial, kind: Kind[Any], record: Stored, patch: Any) -> Put:
    old, new = _before_and_after(trial, kind, record, patch)
    # Like kubectl, this leaves the status and the object's identity alone.
    metadata = new.get("metadata")
    stated = {key: metadata.get(key) for key in ("labels", "annotations")} if isinstance(metadata, dict) else {}
    new = new | {"metadata": old["metadata"] | stated, "status": old.get("status")}
    put = trial.read(kind, record.meta, new)
    if isinstance(put.record, Owner) and any(pods.count < 0 for pods in put.record.pod_sets):
        raise KtopError(f"That would give {kind.name} {record.meta.name} a negative number of pods. Fix the patch.")
    if kind.role == "part":
        return put
    # The JSON is now known to be well formed, so the controllers can work on it.
    settled = _as_settled(trial, kind, put)
    return trial.read(kind, record.meta, settled)


def _as_settled(trial: Trial, kind: Kind[Any], put: Put) -> Document:
    document = document_of(kind, put.record.meta, put.body)
    for system in trial.systems:
        system.editor.settle_status(kind, document)
    if isinstance(put.record, Node) and not document["spec"]["unschedulable"]:
        document["spec"]["taints"] = [taint for taint in document["spec"]["taints"] if taint["key"] != CORDON_TAINT]
    return document


def changes_anything(trial: Trial, kind: Kind[Any], record: Stored, patch: Any) -> bool:
    """Whether ktop reads the object differently afterwards."""
    return read_patched(trial, kind, record, patch).record != read_patched(trial, kind, record, {}).record


def document_for(trial: Trial, kind: Kind[Any], record: Stored) -> Document:
    if document := trial.document(kind, record.meta):
        return document
    owner = record.meta.owner
    advice = f"Patch its {owner.kind}, {owner.name}, instead." if owner and kind is PODS else "Patch another object."
    raise KtopError(f"ktop cannot try a change to {kind.name} {record.meta.name}. {advice}")


def _job_to_patch(trial: Trial, kind: Kind[Any], record: Stored) -> Job:
    job = trial.job_of(record)
    if not job or job.state == "finished":
        raise KtopError(f"{kind.name} {record.meta.name} has ended or has no pods. Give its manifest to --submit.")
    is_submitted = any(own.meta.uid == record.meta.uid for _, own in submitted_objects(job))
    if isinstance(record, Owner | Pod) and not is_submitted:
        raise KtopError(f"{kind.name} {record.meta.name} is made by {job.ref.kind} {job.name}. Patch that instead.")
    return job


def can_be_patched(trial: Trial, job: Job, patch: Any) -> bool:
    """Whether the patch works on the job as it is. Otherwise the job must be deleted and submitted again."""
    kind = job.members.kind
    if not kind or any(replicas.placed for replicas in job.replicas):
        return False
    fields: AbstractSet[Path] = {*_MUTABLE_IN_A_JOB.get(kind.resource, ()), *filter(None, [kind.suspend_field])}
    for system in trial.systems:
        fields = system.editor.mutable_fields(job, fields)
    return all(_is_within(path, fields) for path in paths_in(patch))


def _is_within(path: Path, fields: Iterable[Path]) -> bool:
    return any(path[: len(field)] == field for field in fields)


def _replace(trial: Trial, put: Put) -> None:
    """For an object that is no part of a job."""
    record = put.record
    old = trial.store.get(put.kind, record.meta.name, record.meta.namespace)
    for system in trial.systems:
        record = system.with_status(trial.store, put.kind, record)
    trial.put(put.kind, record, put.body)
    if isinstance(record, Node) and isinstance(old, Node):
        added = [taint for taint in record.taints if taint.effect == "NoExecute" and taint not in old.taints]
        pods = trial.store.find(PODS, "node", record.meta.name)
        evict(trial, [pod for pod in pods if untolerated(added, pod.shape.constraints.tolerations)])
    trial.assemble(trial.now)
    for system in trial.systems:
        for job in list(system.editor.evicted_by(record, trial.jobs.values())):
            resubmit(trial, job)
