"""Deletes a job and submits it again, as it is or with other objects, and takes single pods from one."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from ktop.kube.dra.claims import RESOURCE_CLAIMS
from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.owner import Owner
from ktop.kube.pod import PODS, Pod
from ktop.model.as_created import as_created
from ktop.model.devices.shapes import claims_made_for
from ktop.model.job import Job
from ktop.monitor.what_if.trial import Trial
from ktop.sources.stream import Put


def submitted_objects(job: Job) -> list[tuple[Kind[Any], Stored]]:
    """What its user wrote: its owner, or else its bare pods. Nothing, if it is of a kind that ktop does not read."""
    members = job.members
    if members.kind and members.owner:
        return [(members.kind, members.owner)]
    return [(PODS, pod) for pod in members.pods if not pod.meta.owner and pod.live]


def resubmit(trial: Trial, job: Job, changed: Sequence[Put] = ()) -> None:
    """`changed` take the place of the job's objects of the same uids."""
    objects = {put.record.meta.uid: put for put in _as_first_submitted(trial, job)}
    objects |= {put.record.meta.uid: put for put in changed}
    own = [put for put in objects.values() if isinstance(put.record, Owner | Pod)]
    of_systems = [put for put in objects.values() if not isinstance(put.record, Owner | Pod)]
    if any(replicas.placed for replicas in job.replicas):
        trial.evicted.add(job.uid)
    trial.withdraw(job)

    trial.new_jobs.setdefault(job.uid, job.name)
    created = trial.creation_time()
    trial.apply(put._replace(record=_created_at(trial, put.record, created)) for put in (*own, *of_systems))
    for system in trial.systems:
        trial.assemble(trial.now)
        is_provided = any(put.kind in system.kinds for put in of_systems)
        if (new := trial.jobs.get(job.uid)) and not is_provided:
            trial.put_all(list(system.editor.resubmitted(trial.store, job, new)))
    trial.assemble(trial.now)
    new = trial.jobs.get(job.uid)
    if new and not new.pod_sets:
        raise KtopError(f"The pods of {job.ref.kind} {job.name} are defined elsewhere, so ktop cannot resubmit it.")
    if new:
        join_queues(trial, new)


def join_queues(trial: Trial, job: Job) -> None:
    for system in trial.systems:
        trial.put_all(system.editor.joined(trial.store, job))


def _as_first_submitted(trial: Trial, job: Job) -> list[Put]:
    """A kept body has no status, so reading it again gives the object as it was before any controller saw it."""
    puts = []
    for kind, record in submitted_objects(job):
        document = trial.document(kind, record.meta)
        puts.append(trial.read(kind, record.meta, document) if document else Put(kind, record))
    if not job.members.owner:
        remade = (pod for pod in job.members.pods if pod.live and pod.meta.owner and not puts)
        puts += [Put(PODS, unplaced(pod)) for pod in remade]
    return puts


def _created_at(trial: Trial, record: Any, time: float) -> Any:
    if isinstance(record, Pod) and not record.meta.owner:
        # The API server completes a bare pod afresh, as with the priority of its class.
        shape = as_created(trial.store, record.meta.namespace, record.shape)
        record = replace(record, shape=shape)
    return replace(record, meta=replace(record.meta, created=time))


def unplaced(pod: Pod) -> Pod:
    """The pod that its owner makes in its place."""
    return replace(
        pod,
        meta=replace(pod.meta, deleting=False),
        shape=pod.resized_to or pod.shape,
        node="",
        phase="Pending",
        nominated=False,
        placed=0,
        started=0,
        trouble="",
        containers=(),
        unschedulable=None,
        disruption=None,
        failure=None,
        resized_to=None,
    )


def evict(trial: Trial, pods: Iterable[Pod]) -> None:
    """An owner makes each pod again, which then needs a node. A bare pod is gone for good."""
    created = trial.creation_time()
    evictions = [(pod, trial.job_of(pod)) for pod in pods]
    for pod, job in evictions:
        if job:
            trial.evicted.add(job.uid)
        if pod.meta.owner and not pod.meta.deleting:
            for claim in claims_made_for(trial.store, pod):
                trial.put(RESOURCE_CLAIMS, replace(claim, allocation=None))
            trial.put(PODS, _created_at(trial, unplaced(pod), created))
        else:
            remove_pod(trial, pod)


def remove_pod(trial: Trial, pod: Pod) -> None:
    """With what it owns, such as its own Workload."""
    for child in list(trial.graph.beneath(pod.meta.uid)):
        if kind := PODS if isinstance(child, Pod) else trial.graph.kinds.get(child.meta.uid):
            trial.remove(kind, child)
    for claim in claims_made_for(trial.store, pod):
        trial.remove(RESOURCE_CLAIMS, claim)
    trial.remove(PODS, pod)
