"""Puts the devices that a job claims into its pods, its replicas and its size."""

from collections import Counter

from msgspec.structs import replace

from ktop.kube.dra.claims import RESOURCE_CLAIMS
from ktop.kube.meta import shared
from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, add_to
from ktop.kube.shape import PodBatch, Shape, requests_of
from ktop.model.devices.shapes import (
    amounts_of,
    as_held,
    awaits_its_claims,
    claims_made_for,
    named_claims,
    renamed,
    with_claims_of,
    with_templates,
)
from ktop.model.job import Family, Job
from ktop.model.store import Store


def with_devices(store: Store, job: Job) -> Job:
    """A pod changes after its claims are made and after they are allocated, so claims need not rebuild its job."""
    if RESOURCE_CLAIMS in store.states and store.all(RESOURCE_CLAIMS):
        job = _with_its_claims(store, job)
    names = tuple(pair for admission in job.admissions for pair in admission.device_names)
    shapes = [*(each.shape for each in job.pod_sets), *(each.shape for each in job.replicas)]
    if not (names or any(shape.device_claims for shape in shapes)):
        return job
    pods = tuple(as_held(store, pod) for pod in job.members.pods)
    # Once a pod's claims have been made, their templates may change or go.
    made = {stated.shape.device_claims: pod for stated, pod in zip(job.members.pods, pods, strict=True) if _waits(pod)}

    def filled_in(shape: Shape) -> Shape:
        if pod := made.get(shape.device_claims):
            return with_claims_of(shape, pod.shape)
        return with_templates(store, job.namespace, shape)

    # Its size is stated as its queue counts it, so that it agrees with the queue's own figures.
    pod_sets = tuple(replace(each, shape=renamed(filled_in(each.shape), names)) for each in job.pod_sets)
    requests = requests_of(PodBatch(each.shape, each.count) for each in pod_sets)
    add_to(requests, amounts_of(store, named_claims(store, job.namespace, shapes)))
    live = Counter(pod.shape for pod in pods if pod.live)
    return replace(
        job,
        family=_family(job, requests),
        pod_sets=shared(pod_sets),
        requests=requests,
        replicas=shared(tuple(replace(each, shape=filled_in(each.shape)) for each in job.replicas)),
        live=shared(tuple(PodBatch(shape, count) for shape, count in live.items())),
        members=replace(job.members, pods=pods),
    )


def _with_its_claims(store: Store, job: Job) -> Job:
    members = job.members
    claims = [(RESOURCE_CLAIMS, claim) for pod in members.pods for claim in claims_made_for(store, pod)]
    return replace(job, members=replace(members, others=(*members.others, *claims))) if claims else job


def _waits(pod: Pod) -> bool:
    """For a node, with its claims made."""
    return pod.live and not pod.node and not awaits_its_claims(pod)


def _family(job: Job, requests: Amounts) -> Family:
    """Jobs that differ only in their devices are not runs of the same thing."""
    size = job.family.size
    return shared(job.family._replace(size=(*size, *sorted(requests.items())))) if size else job.family
