"""Which nodes take a pod, and how many of it fit."""

from collections.abc import Iterable, Mapping, Sequence

from ktop.kube.node import Node
from ktop.kube.quantity import ONE, UNLIMITED, Amounts, add_to
from ktop.kube.selectors import untolerated
from ktop.kube.shape import Batch, Placement, Shape

Room = Mapping[str, Amounts]
"""Free amounts by node name."""


def rules_out(node: Node, placement: Placement) -> str:
    labels = node.meta.labels
    for requirement in placement.selector:
        if not requirement.matches(labels):
            return f"node selector {requirement}"
    if placement.terms is not None and not any(term.matches(labels, node.meta.name) for term in placement.terms):
        wanted = [r for term in placement.terms for r in term.match_expressions + term.match_fields]
        return f"node affinity {next((r for r in wanted if not r.matches(labels)), '')}".strip()
    taint = untolerated(node.taints, placement.tolerations)
    return f"taint {taint}" if taint else ""


def pods_fitting(shape: Shape, free: Amounts) -> int:
    fitting = free.get("pods", UNLIMITED) // ONE
    for resource, amount in shape.requests.items():
        fitting = min(fitting, free.get(resource, 0) // amount)
    return max(0, fitting)


def count_fitting(batch: Batch, nodes: Iterable[str], room: Room) -> int:
    """Stops counting once all of the batch fits."""
    fitting = 0
    for name in nodes:
        fitting += pods_fitting(batch.shape, room[name])
        if fitting >= batch.pods:
            break
    return min(fitting, batch.pods)


def taking(free: Amounts, shape: Shape, pods: int) -> Amounts:
    left = dict(free)
    add_to(left, shape.requests, -pods)
    if "pods" in left:
        left["pods"] -= pods * ONE
    return left


def pack(batches: Sequence[tuple[Batch, Sequence[str]]], room: Room) -> list[tuple[str, Batch]] | None:
    """First fit, the most demanding pods first. Each batch comes with its eligible nodes."""
    changed: dict[str, Amounts] = {}
    placed = []
    for (shape, left), nodes in sorted(
        batches, key=lambda b: (-len(b[0].shape.requests), -b[0].shape.requests.get("cpu", 0))
    ):
        for name in nodes:
            free = changed.get(name) or room[name]
            if pods := min(left, pods_fitting(shape, free)):
                changed[name] = taking(free, shape, pods)
                placed.append((name, Batch(shape, pods)))
                if not (left := left - pods):
                    break
        if left:
            return None
    return placed
