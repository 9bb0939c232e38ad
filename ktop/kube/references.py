"""Objects that a pod spec names, and without which its pod is refused or never scheduled."""

import re
from collections.abc import Iterator
from typing import Any

from ktop.kube.admission import PRIORITY_CLASSES, RUNTIME_CLASSES
from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Named, Object, Record, shared
from ktop.kube.shape import PodSpec
from ktop.kube.volumes import VOLUME_CLAIMS


class Reference(Record):
    kind: Kind[Any]
    name: str
    reported_missing: bool = False
    """A controller has said that it does not exist."""

    @property
    def is_checked_at_creation(self) -> bool:
        """The API server refuses the pod. Without any other kind, the pod is created and then not scheduled."""
        return self.kind not in (VOLUME_CLAIMS, CLAIM_TEMPLATES, RESOURCE_CLAIMS)


def _only_its_name(wire: Object, meta: Meta) -> Named:
    return Named(Meta(meta.namespace, meta.name, meta.uid))


SERVICE_ACCOUNTS = Kind(
    group="",
    name="ServiceAccount",
    plural="serviceaccounts",
    wire=Object,
    read=_only_its_name,
    gives="whether a job's service account exists, before a controller says so",
    indexes={"namespace": lambda record: record.meta.namespace},
    noun="service account",
    optional=True,
)

_NAME = r'\\?"([\w.-]{1,253})\\?"'
_REPORTS: tuple[tuple[re.Pattern[str], Kind[Any]], ...] = (
    (re.compile(r"no PriorityClass with name ([\w.-]{1,253}) was found"), PRIORITY_CLASSES),
    (re.compile(rf"RuntimeClass {_NAME} not found"), RUNTIME_CLASSES),
    (re.compile(rf"serviceaccounts? {_NAME} not found"), SERVICE_ACCOUNTS),
    (re.compile(rf"persistentvolumeclaim {_NAME} not found"), VOLUME_CLAIMS),
    (re.compile(rf"(?i:resourceclaimtemplate)\.resource\.k8s\.io {_NAME} not found"), CLAIM_TEMPLATES),
    (re.compile(r'could not find ResourceClaim \\?"[\w.-]{1,63}/([\w.-]{1,253})\\?"'), RESOURCE_CLAIMS),
    (re.compile(r"device class ([\w.-]{1,253}) does not exist"), DEVICE_CLASSES),
)


def references_in(spec: PodSpec) -> tuple[Reference, ...]:
    names: list[tuple[Kind[Any], str]] = [
        (PRIORITY_CLASSES, spec.priority_class_name),
        (RUNTIME_CLASSES, spec.runtime_class_name),
    ]
    # Kubernetes creates the default service account of every namespace.
    if spec.service_account_name != "default":
        names.append((SERVICE_ACCOUNTS, spec.service_account_name))
    for volume in spec.volumes:
        if volume.persistent_volume_claim:
            names.append((VOLUME_CLAIMS, volume.persistent_volume_claim.claim_name))
    for claim in spec.resource_claims:
        names.append((CLAIM_TEMPLATES, claim.resource_claim_template_name))
        names.append((RESOURCE_CLAIMS, claim.resource_claim_name))
    return shared(tuple(Reference(kind, name) for kind, name in names if name))


def reported_missing(message: str) -> Iterator[Reference]:
    for pattern, kind in _REPORTS:
        if found := pattern.search(message):
            yield Reference(kind, found[1], reported_missing=True)
