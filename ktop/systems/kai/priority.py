"""A PodGroup's priority, and whether it can be evicted."""

from collections.abc import Iterable
from typing import NamedTuple

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.shape import Shape
from ktop.model.store import Store
from ktop.systems.kai.names import NON_PREEMPTIBLE, PREEMPTIBLE
from ktop.systems.kai.pod_group import PodGroup

NON_PREEMPTIBLE_FROM = 100
_WITHOUT_A_CLASS = 50
_AS_INSTALLED = {"train": 50, "build-preemptible": 75, "build": 100, "inference": 125}


class Priority(NamedTuple):
    value: int
    is_preemptible: bool
    is_guessed: bool
    """Its class cannot be read, so the value is the one that KAI installs under that name."""


def _stated_value(store: Store, name: str, shapes: Iterable[Shape]) -> int | None:
    if named := store.get(PRIORITY_CLASSES, name):
        return named.value
    if store.has_seen(PRIORITY_CLASSES):
        return next((each.value for each in store.all(PRIORITY_CLASSES) if each.is_default), _WITHOUT_A_CLASS)
    return next((shape.priority for shape in shapes if name and shape.priority_class == name), None)


def priority_of(store: Store, group: PodGroup, shapes: Iterable[Shape]) -> Priority:
    """`shapes` are those of its pods, which carry the value of their own class."""
    stated = _stated_value(store, group.priority_class, shapes)
    value = _AS_INSTALLED.get(group.priority_class, _WITHOUT_A_CLASS) if stated is None else stated
    if group.preemptibility in (PREEMPTIBLE, NON_PREEMPTIBLE):
        is_preemptible = group.preemptibility == PREEMPTIBLE
    elif stated is None and group.refusal and group.refusal.figures:
        is_preemptible = group.refusal.figures.is_preemptible
    else:
        is_preemptible = value < NON_PREEMPTIBLE_FROM
    return Priority(value, is_preemptible, is_guessed=stated is None)
