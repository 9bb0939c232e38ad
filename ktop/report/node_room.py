"""What is free on a set of nodes: accelerators by model, and the largest pod and job that would fit now."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ktop.kube.quantity import Amounts, beyond, total
from ktop.kube.topology import accelerator_model
from ktop.model.queues import Meter, NodeRoom
from ktop.report import units
from ktop.report.text import Line, cell, joined


class LargestJob(NamedTuple):
    """With one pod on each node, as training jobs are run, and all on one model."""

    accelerators: int
    each: int
    pods: int
    model: str

    def __str__(self) -> str:
        one_pod = f"{units.number(units.ACCELERATOR, self.each)} {self.model}"
        return f"{self.pods} × {one_pod}" if self.pods > 1 else one_pod


def is_use_known(rooms: Sequence[NodeRoom]) -> bool:
    """What is requested is known either for every node or for none."""
    return rooms[0].requested is not None


def has_accelerators(rooms: Sequence[NodeRoom]) -> bool:
    return any(units.accelerators(room.node.allocatable) for room in rooms)


def meters_of(rooms: Sequence[NodeRoom]) -> list[Meter]:
    allocatable = total((room.node.allocatable, 1) for room in rooms)
    requested = total((room.requested or {}, 1) for room in rooms)
    is_known = is_use_known(rooms)
    return [
        Meter(resource, flavor=None, used=requested.get(resource, 0) if is_known else None, quota=amount)
        for resource, amount in allocatable.items()
        if amount
    ]


def takes_another_pod(room: NodeRoom) -> bool:
    if room.requested is None or room.node.outage:
        return False
    most_pods = room.node.allocatable.get("pods")
    return most_pods is None or room.requested.get("pods", 0) < most_pods


def _free(room: NodeRoom) -> Amounts:
    return beyond(room.node.allocatable, room.requested or {}) if takes_another_pod(room) else {}


def model_name(resource: str, model: str) -> str:
    """A slice of a card, such as mig-1g.10gb, is not the card."""
    label = units.label(resource)
    is_whole_card = label in ("GPU", "TPU")
    return (is_whole_card and model) or label


def _free_on_each_node(rooms: Sequence[NodeRoom]) -> dict[str, list[int]]:
    """By model, with a zero for each node whose accelerators are all taken."""
    by_model: defaultdict[str, list[int]] = defaultdict(list)
    for room in rooms:
        free = _free(room)
        for resource, installed in room.node.allocatable.items():
            if installed and units.column_of(resource) == units.ACCELERATOR:
                by_model[model_name(resource, accelerator_model(room.node))].append(free.get(resource, 0))
    return by_model


def has_several_models(rooms: Sequence[NodeRoom]) -> bool:
    return len(_free_on_each_node(rooms)) > 1


def free_accelerators(rooms: Sequence[NodeRoom]) -> Line:
    """The model with the most comes first."""
    by_model = {model: sum(amounts) for model, amounts in _free_on_each_node(rooms).items()}
    if by_model and not is_use_known(rooms):
        return cell("?", "dim")
    models = sorted(by_model, key=lambda model: (-by_model[model], model))
    return joined(
        (f"{units.number(units.ACCELERATOR, by_model[model])} {model}", "good" if by_model[model] else "dim")
        for model in models
    )


def largest_job(rooms: Sequence[NodeRoom]) -> LargestJob | None:
    """Of two that are as large, the one with the larger pods."""
    jobs = [
        LargestJob(accelerators=pods * each, each=each, pods=pods, model=model)
        for model, amounts in _free_on_each_node(rooms).items()
        for pods, each in enumerate(sorted(amounts, reverse=True), 1)
        if each
    ]
    return max(jobs, default=None)


def largest_pod(rooms: Sequence[NodeRoom]) -> str:
    if not is_use_known(rooms):
        return "unknown"
    best = max(map(_free, rooms), key=lambda free: (units.accelerators(free), free.get("cpu", 0)), default={})
    main = {resource: amount for resource, amount in best.items() if units.column_of(resource) in units.MAIN_COLUMNS}
    return units.amounts(main) or "none"


def largest_pod_sentence(rooms: Sequence[NodeRoom]) -> str:
    return f"The largest pod that fits now: {largest_pod(rooms)}."
