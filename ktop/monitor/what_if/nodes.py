"""Applies the changes to nodes. Each function returns its kubectl commands."""

from itertools import count, islice

from msgspec.structs import replace

from ktop.kube.dra.slices import RESOURCE_SLICES, ResourceSlice
from ktop.kube.errors import KtopError
from ktop.kube.kubectl import Kubectl
from ktop.kube.meta import Meta
from ktop.kube.node import NODES, Node
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import is_extended
from ktop.kube.topology import HOSTNAME
from ktop.model.spelling import nearest_name
from ktop.monitor.what_if.changes import AddNodes, Drain, Uncordon
from ktop.monitor.what_if.mistakes import no_such
from ktop.monitor.what_if.patching import apply_patch, document_for
from ktop.monitor.what_if.resubmission import evict
from ktop.monitor.what_if.trial import Trial

MOST_ADDED_NODES = 1000


def _node(trial: Trial, name: str) -> Node:
    node: Node | None = trial.store.get(NODES, name)
    if node:
        return node
    if not trial.store.knows(NODES):
        raise KtopError(f"ktop cannot read the nodes, so it cannot try a change to {name}. `ktop doctor` says why.")
    raise no_such(f"node {name}", name, (node.meta.name for node in trial.store.all(NODES)))


def _owner_kind(pod: Pod) -> str:
    return pod.meta.owner.kind if pod.meta.owner else ""


def belongs_to_its_node(pod: Pod) -> bool:
    """That of a DaemonSet, or a static pod."""
    return _owner_kind(pod) in ("DaemonSet", "Node")


def _kubectl(verb: str, node: str, *flags: str) -> Kubectl:
    return Kubectl((verb, f"node/{node}", *flags))


def drain(trial: Trial, change: Drain) -> list[Kubectl]:
    apply_patch(trial, NODES, _node(trial, change.node), {"spec": {"unschedulable": True}})
    pods = [pod for pod in trial.store.find(PODS, "node", change.node) if not belongs_to_its_node(pod)]
    evict(trial, pods)
    # kubectl refuses to drain a node that has a bare pod, unless it is forced.
    force = ["--force"] if any(not pod.meta.owner for pod in pods) else []
    return [_kubectl("drain", change.node, "--ignore-daemonsets", "--delete-emptydir-data", *force)]


def uncordon(trial: Trial, change: Uncordon) -> list[Kubectl]:
    node = _node(trial, change.node)
    if node.outage != "cordoned":
        advice = f"It is {node.outage}, which --add-nodes {change.node}=1 stands in for." if node.outage else ""
        cordoned = [other.meta.name for other in trial.store.all(NODES) if other.outage == "cordoned"]
        hint = f"Did you mean {nearest_name(change.node, cordoned) or min(cordoned)}?" if cordoned else "No node is."
        raise KtopError(f"Node {change.node} is not cordoned. {advice or hint}")
    apply_patch(trial, NODES, node, {"spec": {"unschedulable": False}})
    return [_kubectl("uncordon", change.node)]


def add_nodes(trial: Trial, change: AddNodes) -> list[Kubectl]:
    """Each is in good health, with its model's devices and DaemonSets' pods. kubectl cannot add a node."""
    model = _node(trial, change.like)
    if not 0 < change.count <= MOST_ADDED_NODES:
        raise KtopError(f"--add-nodes adds from 1 to {MOST_ADDED_NODES:,} nodes at a time. Give it another number.")
    document = document_for(trial, NODES, model)
    spec, status = document["spec"], document["status"]
    spec["unschedulable"] = False
    spec["taints"] = [taint for taint in spec["taints"] if not taint["key"].startswith("node.kubernetes.io/")]
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    status["allocatable"] |= {name: amount for name, amount in status["capacity"].items() if is_extended(name)}
    daemons = [pod for pod in trial.store.find(PODS, "node", change.like) if _owner_kind(pod) == "DaemonSet"]
    slices = [each for each in trial.store.all(RESOURCE_SLICES) if each.node == change.like]

    names = (f"{change.like}-new-{number}" for number in count(1))
    for name in islice((name for name in names if not trial.store.get(NODES, name)), change.count):
        document["metadata"]["labels"][HOSTNAME] = name
        trial.apply([trial.read(NODES, Meta("", name, f"node/{name}", created=model.meta.created), document)])
        for pod in daemons:
            trial.put(PODS, replace(pod, meta=_meta_for(name, pod.meta), node=name))
        for resource_slice in slices:
            trial.put(RESOURCE_SLICES, _slice_for(name, resource_slice))
    return []


def _meta_for(node: str, model: Meta) -> Meta:
    return replace(model, name=f"{model.name}-{node}", uid=f"{model.uid}/{node}")


def _slice_for(node: str, model: ResourceSlice) -> ResourceSlice:
    """The new node's devices are a pool of their own."""
    driver, pool = model.pool[0], f"{model.pool[1]}/{node}"
    devices = tuple(replace(device, id=device.id._replace(pool=pool), node=node) for device in model.devices)
    return replace(model, meta=_meta_for(node, model.meta), pool=(driver, pool), node=node, devices=devices)
