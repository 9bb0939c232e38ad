"""Objects that a pod spec names, and without which its pod is refused or never scheduled."""

import re
from collections.abc import Iterator
from typing import Any

from ktop.kube.admission import PRIORITY_CLASSES, RUNTIME_CLASSES
from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.kind import Kind
from ktop.kube.meta import Labels, Meta, Named, Object, Record, shared
from ktop.kube.pod_groups import GROUP_KINDS, GROUP_LABELS, KUBERNETES_GROUPS, KUBERNETES_WORKLOADS
from ktop.kube.pod_spec import PodSpec
from ktop.kube.volumes import VOLUME_CLAIMS


class Reference(Record):
    kind: Kind[Any]
    name: str
    reported_missing: bool = False
    """A controller has said that it does not exist."""

    @property
    def is_checked_at_creation(self) -> bool:
        """The API server refuses the pod. Without any other kind, the pod is created and then not scheduled."""
        return self.kind not in (VOLUME_CLAIMS, CLAIM_TEMPLATES, RESOURCE_CLAIMS, *GROUP_KINDS)


class GroupReference(Reference):
    """Pods of one namespace that name their group alike are one gang."""

    pod_group: str = ""
    """Which of a Workload's groups."""
    replica_key: str = ""
    """Tells apart the copies of that group, each of which is a gang of its own."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.name, self.pod_group, self.replica_key)))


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
    references = [Reference(kind, name) for kind, name in names if name]
    if group := group_in(spec):
        references.append(group)
    return shared(tuple(references))


def group_in(spec: PodSpec) -> GroupReference | None:
    if spec.scheduling_group and spec.scheduling_group.pod_group_name:
        return shared(GroupReference(KUBERNETES_GROUPS, spec.scheduling_group.pod_group_name))
    if (workload := spec.workload_ref) and workload.name:
        group, key = workload.pod_group, workload.pod_group_replica_key
        return shared(GroupReference(KUBERNETES_WORKLOADS, workload.name, pod_group=group, replica_key=key))
    return None


def labelled_group(labels: Labels) -> GroupReference | None:
    for kind, label in GROUP_LABELS.items():
        if name := labels.get(label):
            return shared(GroupReference(kind, name))
    return None


def reported_missing(message: str) -> Iterator[Reference]:
    for pattern, kind in _REPORTS:
        if found := pattern.search(message):
            yield Reference(kind, found[1], reported_missing=True)
