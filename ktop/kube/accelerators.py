"""Which pods hold accelerators, and the signs that a card has more than one user."""

import re
from functools import lru_cache

from ktop.kube.dra.names import class_named_by, may_be_accelerators
from ktop.kube.meta import Labels
from ktop.kube.quantity import ONE, Amounts, is_extended
from ktop.kube.shape import Shape

_OTHER_DEVICES = re.compile(r"rdma|efa|sriov|hostdev|storageclass|network|fuse|vgpu-(?:memory|cores)|gpumem|gpucores")
# NVIDIA's device plugin can rename a shared resource, and the other names ask for a part of a card.
_PART_OF_A_CARD = re.compile(r"\.shared$|vgpu|gpu-?mem|gpu-?core")
_STRATEGY_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")
_USERS_PER_CARD_LABEL = re.compile(r"nvidia\.com/.+\.replicas|cloud\.google\.com/gke-max-shared-clients-per-gpu")


@lru_cache(maxsize=1024)
def is_accelerator(resource: str) -> bool:
    device_class = class_named_by(resource)
    is_device = may_be_accelerators(device_class) if device_class else is_extended(resource)
    return is_device and not _OTHER_DEVICES.search(resource)


def total_accelerators(amounts: Amounts) -> int:
    return sum(amount for resource, amount in amounts.items() if is_accelerator(resource))


def count_accelerators(amounts: Amounts) -> float:
    return total_accelerators(amounts) / ONE


def may_hold_accelerators(shape: Shape) -> bool:
    """A DRA claim may be for any kind of device."""
    return shape.uses_dra or any(map(is_accelerator, shape.requests))


def asks_for_part_of_a_card(shape: Shape) -> bool:
    return any(_PART_OF_A_CARD.search(resource) for resource in shape.requests)


def shares_its_cards(node_labels: Labels) -> bool:
    """Whether the node hands each card to several pods, by time-slicing or MPS."""
    if any(node_labels.get(label, "none") != "none" for label in _STRATEGY_LABELS):
        return True
    if node_labels.get("nvidia.com/mps.capable") == "true":
        return True
    if node_labels.get("nvidia.com/gpu.product", "").endswith("-SHARED"):
        return True
    return any(value not in ("0", "1") and _USERS_PER_CARD_LABEL.fullmatch(key) for key, value in node_labels.items())
