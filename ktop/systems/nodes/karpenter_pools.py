"""Whether a NodePool is sure to make nodes for some pods. ktop has no list of instance types, so it errs towards no."""

import re
from collections.abc import Sequence

from ktop.kube.karpenter import KarpenterPool
from ktop.kube.node import Node
from ktop.kube.quantity import ONE, Amounts, is_extended, larger_of, parse_amounts, total
from ktop.kube.selectors import Requirement, matches_all, untolerated
from ktop.kube.shape import NodeConstraints, PodBatch, Shape, requests_of
from ktop.model.packing import pods_fitting
from ktop.model.placement import node_mismatch

# Every cloud has machines that hold such a pod. The disk is the one that a node gets by default.
_ORDINARY_POD = parse_amounts({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "10Gi"})
_ORDINARY_DEVICES = 4 * ONE
_SMALL_MACHINE = parse_amounts({"cpu": "8", "memory": "32Gi"})
_USUAL_LABELS = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
_CHOOSES_MACHINES = re.compile(r"/(?:instance|sku)-(?!generation$|version$|hypervisor$)")
_CHOOSES_BROADLY = re.compile(r"/(?:instance-category|sku-family)$")


def can_grow_for(pool: KarpenterPool, nodes: Sequence[Node], batches: Sequence[PodBatch]) -> bool:
    """`nodes` are those that the pool has now."""
    return (
        pool.adds_nodes
        and all(_suits(pool, batch.shape.constraints) for batch in batches)
        and all(_has_machine_for(pool, nodes, batch.shape) for batch in batches)
        and _is_well_within_limits(pool, nodes, batches)
    )


def _suits(pool: KarpenterPool, constraints: NodeConstraints) -> bool:
    if untolerated(pool.taints, constraints.tolerations):
        return False
    if constraints.terms is None:
        return _can_meet(pool, constraints.selector)
    terms = [term.match_expressions for term in constraints.terms if term.match_expressions and not term.match_fields]
    return any(_can_meet(pool, constraints.selector + term) for term in terms)


def _can_meet(pool: KarpenterPool, wanted: Sequence[Requirement]) -> bool:
    for key in {requirement.key for requirement in wanted}:
        of_pool = [each for each in pool.requirements if each.key == key]
        of_both = of_pool + [each for each in wanted if each.key == key]
        choices = [{key: value} for each in of_pool if each.operator == "In" for value in each.values]
        if not any(matches_all(of_both, labels) for labels in choices or [_USUAL_LABELS]):
            return False
    return True


def _has_machine_for(pool: KarpenterPool, nodes: Sequence[Node], shape: Shape) -> bool:
    if any(_holds_with_room_to_spare(node, shape) for node in nodes):
        return True
    devices = {name: amount for name, amount in shape.requests.items() if is_extended(name)}
    keys = [each.key for each in pool.requirements if _CHOOSES_MACHINES.search(each.key)]
    if any(devices or not _CHOOSES_BROADLY.search(key) for key in keys):
        return False
    # A limit on a device is the only sign that the pool's machines have it.
    ordinary = {**_ORDINARY_POD, **{name: _ORDINARY_DEVICES for name in devices if name in pool.limits}}
    return pods_fitting(shape, ordinary) > 0


def _holds_with_room_to_spare(node: Node, shape: Shape) -> bool:
    """DaemonSets take some of every node, though none of its devices."""
    room = {name: amount if is_extended(name) else amount * 9 // 10 for name, amount in node.allocatable.items()}
    return not node_mismatch(node, shape.constraints) and pods_fitting(shape, room) > 0


def _is_well_within_limits(pool: KarpenterPool, nodes: Sequence[Node], batches: Sequence[PodBatch]) -> bool:
    """Limits count whole machines, which are larger than the pods that they are made for."""
    pods = sum(batch.pods for batch in batches)
    used = larger_of(pool.used, {**total((node.allocatable, 1) for node in nodes), "nodes": len(nodes) * ONE})
    machine: Amounts = {**_SMALL_MACHINE, "nodes": ONE}
    for node in nodes:
        machine = larger_of(machine, node.allocatable)
    needed = larger_of(total([(requests_of(batches), 2)]), total([(machine, pods)]))
    return all(used.get(name, 0) + needed.get(name, 0) <= limit for name, limit in pool.limits.items())
