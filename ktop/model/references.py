"""Which named objects a waiting job still needs."""

from collections.abc import Iterable, Iterator, Sequence

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.event import Event
from ktop.kube.meta import shared
from ktop.kube.node import NAMESPACES
from ktop.kube.pod import Pod
from ktop.kube.references import Reference, reported_missing
from ktop.kube.volumes import VOLUME_CLAIMS
from ktop.model.job import Job


def needed_references(job: Job, unplaced: Iterable[Pod]) -> tuple[Reference, ...]:
    """Those that a controller reports missing come first."""
    if not job.waits or job.runs_elsewhere:
        return ()
    needed = [reference for text in _messages(job) for reference in reported_missing(text)]
    if job.draft:
        needed.append(Reference(NAMESPACES, job.namespace))
    for admission in job.admissions:
        needed += admission.references
    needed += (gang.reference for gang in job.gangs)
    if job.lacks_pods:
        needed += _in_templates(job)
    for pod in unplaced:
        if not pod.meta.deleting:
            needed += _checked_by_the_scheduler(pod.references)
    needed += _device_classes(job)
    return shared(tuple(dict.fromkeys(needed)))


def _device_classes(job: Job) -> Iterator[Reference]:
    claims = (claim for each in job.replicas if each.placed < each.count for claim in each.shape.device_claims)
    return (Reference(DEVICE_CLASSES, name) for claim in claims if claim.spec for name in claim.spec.classes)


def _in_templates(job: Job) -> Iterator[Reference]:
    creates_claims = job.members.kind is not None and job.members.kind.creates_claims
    owner = job.members.owner
    for pod_set in job.pod_sets:
        if not pod_set.count:
            continue
        for reference in pod_set.references:
            if not (creates_claims and reference.kind is VOLUME_CLAIMS):
                yield reference
        # A pod without a priority class of its own inherits its job's.
        if owner and owner.priority_class and all(r.kind is not PRIORITY_CLASSES for r in pod_set.references):
            yield Reference(PRIORITY_CLASSES, owner.priority_class)


def _checked_by_the_scheduler(references: Iterable[Reference]) -> list[Reference]:
    return [reference for reference in references if not reference.is_checked_at_creation]


def _messages(job: Job) -> Iterator[str]:
    for message in (job.refusal, job.unschedulable, *(admission.message for admission in job.admissions)):
        if message:
            yield message.text
    yield from (event.text for event in _failed_claim_creations(job))


def _failed_claim_creations(job: Job) -> Sequence[Event]:
    """A missing claim template is named only in an event, which counts while its pod still lacks its claim."""
    without_claim = {pod.meta.uid for pod in job.members.pods if pod.live and pod.references}
    return [
        event
        for event in job.members.events
        if event.reason == "FailedResourceClaimCreation" and event.meta.owner and event.meta.owner.uid in without_claim
    ]
