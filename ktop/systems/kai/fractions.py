"""Parts of GPUs, which a pod asks for in annotations and not in its requests."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from ktop.kube.meta import Labels
from ktop.kube.node import NODES, Node
from ktop.kube.pod import Pod
from ktop.kube.quantity import ONE
from ktop.model.store import Store
from ktop.systems.kai import names

# KAI counts in hundredths of a GPU.
_HUNDREDTH = ONE // 100


class Fraction(NamedTuple):
    devices: int = 0
    each: int = 0
    """The part of each of those devices."""
    is_by_memory: bool = False
    """The part depends on the card that the pod gets. Until then it is the least that it could be."""
    exceeds_its_card: bool = False

    @property
    def gpus(self) -> int:
        return self.devices * self.each


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        return 0
    return number if 0 < number < math.inf else 0


def _card_memory(nodes: Iterable[Node]) -> float:
    return max((_positive(node.meta.labels.get(names.GPU_MEMORY_LABEL, "")) for node in nodes), default=0)


def fraction_in(store: Store, annotations: Labels, node: str = "") -> Fraction:
    part = _positive(annotations.get(names.GPU_FRACTION_ANNOTATION, "0"))
    memory = _positive(annotations.get(names.GPU_MEMORY_ANNOTATION, "0"))
    if not (part or memory):
        return Fraction()
    devices = int(_positive(annotations.get(names.GPU_DEVICES_ANNOTATION, "1"))) or 1
    if not memory:
        return Fraction(devices, round(min(part, 1) * 100) * _HUNDREDTH)
    own_node = store.get(NODES, node)
    card = _card_memory([own_node] if own_node else store.all(NODES))
    hundredths = math.ceil(min(memory / card, 1) * 100) if card else 0
    return Fraction(
        devices, hundredths * _HUNDREDTH, is_by_memory=True, exceeds_its_card=not node and 0 < card < memory
    )


def fractions_of_waiting(store: Store, pods: Iterable[Pod]) -> Iterator[Fraction]:
    """A part by memory takes a look at every node, so pods with equal annotations share one."""
    for annotations, alike in groupby(pod.meta.annotations for pod in pods):
        fraction = fraction_in(store, annotations)
        yield from (fraction for _ in alike)


def is_reservation(pod: Pod) -> bool:
    return pod.meta.labels.get("app") == names.RESERVATION_APP


def shared_gpus_of(pod: Pod) -> list[str]:
    """KAI's names for the GPUs that a pod shares or reserves. A pod with several has a label for each."""
    return [value for key, value in pod.meta.labels.items() if key.startswith(names.SHARED_GPU_LABEL)]
