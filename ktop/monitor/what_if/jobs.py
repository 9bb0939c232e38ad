"""Applies the changes to jobs. Each function returns its kubectl commands: none, if the job must be resubmitted."""

import copy
import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.errors import KtopError
from ktop.kube.kind import Kind
from ktop.kube.kubectl import Kubectl, kubectl_for, kubectl_patch, on_object
from ktop.kube.owner import Owner
from ktop.kube.patches import Document, patch_between, takes_strategic_merge
from ktop.kube.pod import Pod
from ktop.kube.requests import Address, Write, address_of
from ktop.kube.templates import add_pods, pod_specs
from ktop.model.job import Job
from ktop.monitor.actions import job_actions
from ktop.monitor.drafts import names_taken, submit_drafts
from ktop.monitor.what_if.changes import JobName, Move, Patch, ResumeJob, SetPods, SetPriority, Stop, Submit, patch_of
from ktop.monitor.what_if.mistakes import no_such
from ktop.monitor.what_if.patching import apply_patch, can_be_patched, document_for
from ktop.monitor.what_if.resubmission import join_queues, remove_pod, resubmit, submitted_objects
from ktop.monitor.what_if.trial import Trial


def _unfinished(trial: Trial, name: JobName) -> Job:
    job = trial.job(name.uid, name)
    if job.state == "finished":
        raise KtopError(f"{name} has ended, so there is nothing to change. Give its manifest to --submit.")
    return job


def stop(trial: Trial, change: Stop) -> list[Kubectl]:
    job = trial.job(change.job.uid, change.job)
    addresses = [address_of(kind, record.meta) for kind, record in submitted_objects(job)]
    if not addresses and not job.ref.is_pod_group:
        # kubectl also finds a resource by its kind, which is all that is known of an owner that ktop does not read.
        addresses = [Address(job.ref.group, job.ref.kind.lower(), job.namespace, job.name)]
    trial.withdraw(job)
    trial.evicted.discard(job.uid)
    return [on_object("delete", address) for address in addresses]


def submit(trial: Trial, change: Submit) -> list[Kubectl]:
    is_refused = any(names_taken(trial, change.drafts))
    uids = submit_drafts(trial, change.drafts, trial.now, created=trial.creation_time())
    trial.assemble(trial.now)
    for (_, record, is_job), uid in zip(change.drafts, uids, strict=True):
        if not (is_job and record):
            continue
        name = record.meta.name or f"{record.meta.prefix}*"
        if uid not in trial.jobs:
            raise KtopError(f"{change.file}: ktop cannot tell how large {name} is. Leave it out of the file.")
        trial.new_jobs[uid] = name
        join_queues(trial, trial.jobs[uid])
    namespace = ("-n", change.namespace) if change.namespace else ()
    return [] if change.file == "-" or is_refused else [Kubectl(("create", "-f", change.file, *namespace))]


def _edit(trial: Trial, job: Job, edit: Callable[[Document], None]) -> list[Kubectl]:
    """Makes the same edit to each object that its user wrote, and submits the job again."""
    if not (objects := submitted_objects(job)):
        raise KtopError(f"ktop does not read the kind {job.ref.kind}, so it cannot try a change to {job.name}.")
    puts, commands = [], []
    for kind, record in objects:
        old = document_for(trial, kind, record)
        new = copy.deepcopy(old)
        edit(new)
        puts.append(trial.read(kind, record.meta, new))
        patch = patch_between(old, new, takes_strategic_merge(kind))
        if patch and can_be_patched(trial, job, patch):
            commands.append(kubectl_patch(address_of(kind, record.meta), patch, takes_strategic_merge(kind)))
    resubmit(trial, job, puts)
    return commands


def move(trial: Trial, change: Move) -> list[Kubectl]:
    job = _unfinished(trial, change.job)
    queue = change.queue.removeprefix(f"{job.namespace}/")
    known: list[str] = []
    # The system that the job is in comes first, in case another has a queue of the same name.
    for system in sorted(trial.systems, key=lambda system: not job.admission(system.name)):
        admission, queues = job.admission(system.name), system.editor.queues_for(trial.store, job)
        if admission and admission.queue == queue:
            raise KtopError(f"{change.job} is in queue {queue} already. Name another queue.")
        if queue in (queues or ()) or (queues is None and admission):
            return _edit(trial, job, partial(system.editor.set_queue, job, queue=queue))
        known += queues or ()
    raise no_such(f"queue {queue} for {change.job}", queue, known)


def set_priority(trial: Trial, change: SetPriority) -> list[Kubectl]:
    """A queueing system's own class is meant, if there is one of that name. Otherwise it is that of the pods."""
    job, name, store = _unfinished(trial, change.job), change.priority_class, trial.store
    setters: list[tuple[Kind[Any], Callable[[Document, str], None]]] = []
    for system in trial.systems:
        if kind := system.editor.priority_classes(job):
            setters.append((kind, system.editor.set_priority_class))
    setters.append((PRIORITY_CLASSES, _set_pods_priority_class))
    for kind, setter in setters:
        if store.get(kind, name):
            return _edit(trial, job, partial(_with_class, setter, name))
    existing = [each.meta.name for kind, _ in setters for each in store.all(kind)]
    unseen = [kind for kind, _ in setters if not store.has_seen(kind)]
    if unseen and not existing:
        raise KtopError(f"ktop cannot read {unseen[0].resource}, so it cannot tell what priority {name} gives.")
    raise no_such(f"priority class {name}", name, existing)


def _with_class(setter: Callable[[Document, str], None], name: str, document: Document) -> None:
    setter(document, name)


def _set_pods_priority_class(document: Document, name: str) -> None:
    for spec in pod_specs(document):
        spec["priorityClassName"] = name


def set_pods(trial: Trial, change: SetPods) -> list[Kubectl]:
    job = _unfinished(trial, change.job)
    kind, owner, total = job.members.kind, job.members.owner, job.pod_count
    if change.count == total:
        raise KtopError(f"{change.job} already has that many pods. Give --pods another number.")
    if not (kind and owner and owner.pod_sets):
        raise KtopError(f"{job.ref.kind} {job.name} does not state a number of pods, so ktop cannot change that.")
    old = document_for(trial, kind, owner)
    new = copy.deepcopy(old)
    add_pods(new, total, change.count - total)
    for system in trial.systems:
        system.editor.follow_size(new, total, change.count)
    put = trial.read(kind, owner.meta, new)
    assert isinstance(put.record, Owner)
    if (nearest := sum(pods.count for pods in put.record.pod_sets)) != change.count:
        hint = f"Did you mean {nearest}?" if nearest not in (0, total) else "Use --patch to change its roles."
        raise KtopError(f"The roles of {change.job} cannot add up to {change.count} pods. {hint}")
    if _scales_in_place(job):
        _scale(trial, job, change.count)
        trial.put(kind, replace(owner, pod_sets=put.record.pod_sets), put.body)
        return [on_object("scale", address_of(kind, owner.meta), f"--replicas={change.count}")]
    return apply_patch(trial, kind, owner, patch_between(old, new, takes_strategic_merge(kind)))


def _scales_in_place(job: Job) -> bool:
    """A running service keeps its other pods, unless a queueing system must admit it afresh."""
    is_service = job.ref.group == "apps" and job.ref.kind != "DaemonSet"
    return is_service and job.state != "waiting" and not job.admissions


def _scale(trial: Trial, job: Job, count: int) -> None:
    """Its controller deletes the pods that have no node first, and then the newest."""
    pods: list[Pod] = [pod for pod in job.members.pods if pod.live and not pod.meta.deleting]
    for pod in sorted(pods, key=lambda pod: not pod.node)[count:]:
        remove_pod(trial, pod)
    inner = [(kind, each) for kind, each in job.members.others if isinstance(each, Owner) and each.pod_sets]
    for kind, replica_set in inner:
        wanted = count if replica_set is inner[-1][1] else 0
        trial.put(kind, replace(replica_set, pod_sets=(replace(replica_set.pod_sets[0], count=wanted),)))


def writes_to_resume(trial: Trial, job: Job) -> list[Write]:
    actions = (action for action, _ in job_actions(trial.systems, trial.store, [job]) if action.name == "resume")
    return [write for action in actions for write in action.writes("")]


def as_patches(trial: Trial, writes: Iterable[Write]) -> list[Patch]:
    """Those of the writes that are patches."""
    kinds = {(kind.group, kind.plural): kind for kind in trial.store.kinds}
    patches = []
    for verb, subject, body, _ in writes:
        if verb == "patch":
            patches.append(patch_of(kinds[subject.group, subject.plural], subject.namespace, subject.name, body))
    return patches


def resume_job(trial: Trial, change: ResumeJob) -> list[Kubectl]:
    job = _unfinished(trial, change.job)
    if not (writes := writes_to_resume(trial, job)):
        raise KtopError(f"{change.job} is not suspended, so there is nothing to resume.")
    patches = as_patches(trial, writes)
    for patch in patches:
        if record := trial.store.get(patch.kind, patch.name, patch.namespace):
            apply_patch(trial, patch.kind, record, json.loads(patch.json))
    if not patches:
        resubmit(trial, job)  # What suspends it is in its status.
    return [kubectl_for(write) for write in writes]
