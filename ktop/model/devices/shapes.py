"""Fills in what a pod's claims ask for, so that their devices are among its requests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS, PodClaim, ResourceClaim
from ktop.kube.meta import RECENT
from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, add_to
from ktop.kube.shape import Shape
from ktop.model.devices.classes import device_classes
from ktop.model.store import Store


def with_templates(store: Store, namespace: str, shape: Shape) -> Shape:
    """A pod that will get its claims from the templates as they are now."""
    if not shape.device_claims:
        return shape
    own = []
    for claim in shape.device_claims:
        if not claim.name:
            template = store.get(CLAIM_TEMPLATES, claim.template, namespace)
            own.append(replace(claim, spec=template.spec if template else claim.spec))
    taken = sum((claim.spec.least_taken for claim in own if claim.spec), Counter[str]())
    return _with_claims(store, namespace, shape, own, taken)


def _with_claims(store: Store, namespace: str, shape: Shape, own: Sequence[PodClaim], taken: Counter[str]) -> Shape:
    named = [replace(claim, namespace=namespace) for claim in shape.device_claims if claim.name]
    return _changed(shape, (*own, *named), tuple(device_classes(store).amounts(taken).items()))


def with_claims_of(shape: Shape, other: Shape) -> Shape:
    return _changed(shape, other.device_claims, tuple(other.claimed.items()))


@lru_cache(maxsize=RECENT)
def _changed(shape: Shape, claims: tuple[PodClaim, ...], claimed: tuple[tuple[str, int], ...]) -> Shape:
    return shape.changed(constraints=shape.constraints._replace(device_claims=claims), claimed=dict(claimed))


def named_claims(store: Store, namespace: str, shapes: Iterable[Shape]) -> list[ResourceClaim]:
    """Each one once, however many pods share it."""
    names = sorted({claim.name for shape in shapes for claim in shape.device_claims if claim.name})
    return [claim for name in names if (claim := store.get(RESOURCE_CLAIMS, name, namespace))]


def amounts_of(store: Store, claims: Iterable[ResourceClaim]) -> Amounts:
    return device_classes(store).amounts(sum((claim.taken for claim in claims), Counter[str]()))


def awaits_its_claims(pod: Pod) -> bool:
    """Until they are made from its templates, a pod has no devices and uses no quota for them."""
    return pod.live and any(reference.kind is CLAIM_TEMPLATES for reference in pod.references)


def claims_made_for(store: Store, pod: Pod) -> list[ResourceClaim]:
    return store.find(RESOURCE_CLAIMS, "pod", pod.meta.uid)


def as_held(store: Store, pod: Pod) -> Pod:
    """The pod with the devices that it has or is waiting for. A named claim counts for the first pod that uses it."""
    shape, namespace = pod.shape, pod.meta.namespace
    if not shape.device_claims:
        return pod
    made = [claim for claim in claims_made_for(store, pod) if not claim.serves_ordinary_requests]
    if made or awaits_its_claims(pod):
        own = [PodClaim(spec=claim.spec) for claim in made]
        taken = sum((claim.taken for claim in made), Counter[str]())
        shape = _with_claims(store, namespace, shape, own, taken)
    else:
        shape = with_templates(store, namespace, shape)
    first_user_of = [each for each in named_claims(store, namespace, [shape]) if each.consumers[:1] == (pod.meta.uid,)]
    if first_user_of and pod.node:
        claimed = dict(shape.claimed)
        add_to(claimed, amounts_of(store, first_user_of))
        shape = shape.changed(claimed=claimed)
    resized_to = pod.resized_to.changed(claimed=shape.claimed) if pod.resized_to else None
    return replace(pod, shape=shape, resized_to=resized_to)


@lru_cache(maxsize=RECENT)
def renamed(shape: Shape, names: tuple[tuple[str, str], ...]) -> Shape:
    """The same pod, with its devices counted under other names."""
    claimed = dict(shape.claimed)
    for old, new in names:
        add_to(claimed, {old: -shape.requests.get(old, 0)})
        add_to(claimed, {new: shape.requests.get(old, 0)})
    return shape.changed(claimed=claimed)
