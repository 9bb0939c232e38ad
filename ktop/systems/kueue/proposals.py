"""Edits that may help a job which only Kueue's own rules hold back: its topology, its namespace or a resource."""

from collections.abc import Iterator
from functools import partial

from ktop.kube.kubectl import written_quantity
from ktop.kube.node import NAMESPACES
from ktop.kube.patches import Document
from ktop.kube.templates import pod_templates, rename_resource
from ktop.model.editor import Proposal
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.purposes import AdmitNamespace, CoverResource, LoosenTopology, Rename
from ktop.model.reasons import NamespaceNotAllowed, ResourceNotCovered
from ktop.model.spelling import nearest_name
from ktop.model.store import Store
from ktop.systems.kueue.names import GROUP, NAME
from ktop.systems.kueue.objects import CLUSTER_QUEUES, FLAVORS, ClusterQueue, ResourceFlavor
from ktop.systems.kueue.topology.kind import TOPOLOGIES
from ktop.systems.kueue.tree import cluster_queue_behind
from ktop.systems.kueue.workload import current_workloads

_REQUIRED = f"{GROUP}/podset-required-topology"
_PREFERRED = f"{GROUP}/podset-preferred-topology"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


def _queue_of(store: Store, job: Job) -> ClusterQueue | None:
    admission = job.admission(NAME)
    return store.get(CLUSTER_QUEUES, cluster_queue_behind(store, job.namespace, admission.queue)) if admission else None


def flavors_for(store: Store, job: Job) -> list[ResourceFlavor]:
    queue = _queue_of(store, job)
    groups = [group for group in queue.resource_groups if job.requests.keys() & group.resources] if queue else []
    return list(filter(None, (store.get(FLAVORS, name) for group in groups for name in group.flavors)))


def proposals_for(store: Store, job: Job, finding: Finding) -> Iterator[Proposal]:
    if finding.system != NAME or not (queue := _queue_of(store, job)):
        return
    if isinstance(finding.reason, NamespaceNotAllowed):
        yield from _admitting_the_namespace(store, job, queue)
    elif isinstance(finding.reason, ResourceNotCovered):
        yield from _covering(job, queue, finding.reason.resource)
    elif finding.reason.cause_detail == "topology":
        yield from _looser_topologies(store, job)


def _looser_topologies(store: Store, job: Job) -> Iterator[Proposal]:
    pod_sets = (pods for workload in current_workloads(job) for pods in workload.pod_sets)
    asked = [pods.topology.required or pods.topology.preferred for pods in pod_sets if pods.topology]
    topologies = filter(None, (store.get(TOPOLOGIES, flavor.topology) for flavor in flavors_for(store, job)))
    all_levels = list(dict.fromkeys(topology.levels for topology in topologies))
    for level in filter(None, dict.fromkeys(asked)):
        if not any(level in levels for levels in all_levels):
            if nearest := nearest_name(level, (each for levels in all_levels for each in levels)):
                yield Proposal(Rename("topology level", level, nearest), partial(_rename_level, level, nearest))
            continue
        for wider in dict.fromkeys(levels[levels.index(level) - 1] for levels in all_levels if level in levels[1:]):
            yield Proposal(LoosenTopology(was=level, required=wider), partial(_require, level, wider))
        yield Proposal(LoosenTopology(was=level, required=""), partial(_require, level, ""))


def _annotations_in(document: Document) -> list[Document]:
    return [template["metadata"]["annotations"] for template in pod_templates(document) if "metadata" in template]


def _require(level: str, wider: str, document: Document) -> None:
    """With no wider level, the level is only preferred."""
    for annotations in _annotations_in(document):
        if annotations.get(_REQUIRED) == level:
            del annotations[_REQUIRED]
            annotations.update({_REQUIRED: wider} if wider else {_PREFERRED: level})


def _rename_level(wrong: str, right: str, document: Document) -> None:
    for annotations in _annotations_in(document):
        annotations.update({key: right for key in (_REQUIRED, _PREFERRED) if annotations.get(key) == wrong})


def _admitting_the_namespace(store: Store, job: Job, queue: ClusterQueue) -> Iterator[Proposal]:
    """The namespace gets the labels that the queue selects. A queue that selects by name gets one more name."""
    purpose = AdmitNamespace(job.namespace, queue.meta.name)
    namespace = store.get(NAMESPACES, job.namespace)
    labels = {**(namespace.meta.labels if namespace else {}), _NAMESPACE_NAME: job.namespace}
    unmet = [each for each in queue.namespace_selector or () if not each.matches(labels)]
    if not unmet or any(each.operator != "In" or not each.values for each in unmet):
        return
    if any(each.key == _NAMESPACE_NAME for each in unmet):
        yield Proposal(purpose, partial(_select_too, job.namespace), (CLUSTER_QUEUES, queue))
    elif namespace:
        added = {each.key: each.values[0] for each in unmet}
        yield Proposal(purpose, lambda document: document["metadata"]["labels"].update(added), (NAMESPACES, namespace))


def _select_too(namespace: str, document: Document) -> None:
    selector = document["spec"]["namespaceSelector"]
    if name := selector["matchLabels"].pop(_NAMESPACE_NAME, ""):
        selector["matchExpressions"].append({"key": _NAMESPACE_NAME, "operator": "In", "values": [name]})
    for expression in selector["matchExpressions"]:
        if (expression["key"], expression["operator"]) == (_NAMESPACE_NAME, "In"):
            expression["values"].append(namespace)


def _covering(job: Job, queue: ClusterQueue, resource: str) -> Iterator[Proposal]:
    covered = {each for group in queue.resource_groups for each in group.resources}
    if nearest := nearest_name(resource, covered - job.requests.keys()):
        yield Proposal(Rename("resource", resource, nearest), partial(rename_resource, resource, nearest))
    if queue.resource_groups and (amount := job.requests.get(resource)):
        purpose = CoverResource(queue.meta.name, resource, amount)
        yield Proposal(purpose, partial(_cover, resource, amount), (CLUSTER_QUEUES, queue))


def _cover(resource: str, amount: int, document: Document) -> None:
    """Each flavor of a group must list all of the group's resources, in the same order."""
    group = document["spec"]["resourceGroups"][0]
    group["coveredResources"].append(resource)
    for flavor in group["flavors"]:
        flavor["resources"].append({"name": resource, "nominalQuota": written_quantity(resource, amount)})
