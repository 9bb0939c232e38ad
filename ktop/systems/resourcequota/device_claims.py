"""What a quota charges for device claims, as in Kubernetes' resource_claims.go.

It counts a claim for as long as that exists. A pod is created whatever its templates ask, and its claims are refused.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ktop.kube.dra.claims import CLAIM_TEMPLATES, ClaimSpec
from ktop.kube.dra.names import CLAIM_COUNT, class_named_by, implicit_resource, quota_key
from ktop.kube.meta import RECENT
from ktop.kube.quantity import ONE, Amounts, total
from ktop.kube.shape import PodBatch, Shape
from ktop.model.devices.shapes import awaits_its_claims
from ktop.model.job import Job, NextPods

# A request for all of a node's devices is charged the most that any claim can get.
_MOST_DEVICES_OF_A_CLAIM = 32


def _devices_by_class(spec: ClaimSpec) -> Counter[str]:
    """Of alternatives, each class is charged the most that it could be asked for."""
    devices = Counter[str]()
    for alternatives in spec.requests:
        most = Counter[str]()
        for request in alternatives:
            most |= Counter({request.device_class: _MOST_DEVICES_OF_A_CLAIM if request.takes_all else request.count})
        devices += most
    return devices


def charge_of_claims(specs: Iterable[ClaimSpec | None]) -> dict[str, int]:
    charge = Counter[str]()
    for spec in specs:
        charge[CLAIM_COUNT] += ONE
        for device_class, count in (_devices_by_class(spec) if spec else {}).items():
            charge[quota_key(device_class)] += count * ONE
    return dict(charge)


def charge_of_batches(pods: Iterable[PodBatch]) -> Amounts:
    """For the claims that are made for these pods."""
    return total((_charge_of_own_claims(shape), count) for shape, count in pods if shape.device_claims)


@lru_cache(maxsize=RECENT)
def _charge_of_own_claims(shape: Shape) -> Amounts:
    return total([(_charge_by_class(shape), 1), (charge_as_requests(shape), 1)])


def _charge_by_class(shape: Shape) -> Amounts:
    return charge_of_claims(claim.spec for claim in shape.device_claims if not claim.name)


def charge_as_requests(shape: Shape) -> Amounts:
    """Where DRAExtendedResource is on in 1.35, claimed devices also count under each name that a container may use."""
    charge = _charge_by_class(shape)
    implicit = {implicit_resource(name): amount for key, amount in charge.items() if (name := class_named_by(key))}
    extended = {resource: amount for resource, amount in shape.claimed.items() if not class_named_by(resource)}
    return {f"requests.{resource}": amount for resource, amount in (implicit | extended).items()}


def pods_without_claims(job: Job) -> NextPods | None:
    """Those that exist, and whose claims must be made for the job to go on."""
    lacking = list(_lacking_claims(job))
    if not lacking:
        return None
    if job.together and (needed := tuple(batch for batch in lacking if batch.pods > 0)):
        return NextPods(needed, tuple(PodBatch(each.shape, each.minimum) for each in job.replicas if each.minimum))
    one_pod = (PodBatch(lacking[0].shape, 1),)
    return NextPods(one_pod, one_pod)


def _lacking_claims(job: Job) -> Iterator[PodBatch]:
    """Each role that has pods without claims, with how many of those are among its minimum."""
    claiming = [each for each in job.replicas if each.shape.device_claims]
    if not claiming:
        return
    by_templates = Counter(
        frozenset(reference.name for reference in pod.references if reference.kind is CLAIM_TEMPLATES)
        for pod in job.members.pods
        if awaits_its_claims(pod)
    )
    for replicas in claiming:
        own = [claim for claim in replicas.shape.device_claims if not claim.name]
        templates = frozenset(claim.template for claim in own)
        pods = min(by_templates[templates], replicas.created - replicas.placed)
        by_templates[templates] -= pods
        if pods and all(claim.spec for claim in own):
            yield PodBatch(replicas.shape, replicas.minimum - (replicas.created - pods))
