"""The part of the resource claim controller, in a fork: a claim keeps its devices only while some pod uses it."""

from collections.abc import Iterator

from msgspec.structs import replace

from ktop.kube.dra.claims import RESOURCE_CLAIMS, ResourceClaim
from ktop.model.devices.shapes import claims_made_for, named_claims
from ktop.model.job import Job
from ktop.model.store import Store


def reserved_or_released(store: Store, job: Job, is_reserved: bool) -> Iterator[ResourceClaim]:
    """The claims that the job's placed pods use, with those pods added to their consumers or taken from them."""
    if not store.all(RESOURCE_CLAIMS):
        return
    users: dict[str, tuple[ResourceClaim, list[str]]] = {}
    for pod in job.members.pods:
        if pod.live and pod.node:
            for claim in claims_made_for(store, pod) + named_claims(store, job.namespace, [pod.shape]):
                users.setdefault(claim.meta.name, (claim, []))[1].append(pod.meta.uid)
    for claim, pods in users.values():
        others = tuple(uid for uid in claim.consumers if uid not in pods)
        devices = claim.allocation or claim.given_back
        if is_reserved:
            yield replace(claim, consumers=(*others, *pods), allocation=devices, given_back=None)
        elif others:
            yield replace(claim, consumers=others)
        else:
            yield replace(claim, consumers=(), allocation=None, given_back=devices)
