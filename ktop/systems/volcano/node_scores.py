"""How the nodeorder and binpack plugins rate a node for a pod, as far as that depends on resources."""

from math import sqrt
from statistics import fmean

from ktop.kube.quantity import Amounts
from ktop.systems.volcano.policy import Scoring

_BEST = 100
_GPU = "nvidia.com/gpu"


def node_score(weights: Scoring, allocatable: Amounts, free: Amounts, asks: Amounts) -> float:
    """The highest wins. nodeorder rounds each of its scores down and binpack does not, which often decides."""
    # As in Volcano, NVIDIA's is the only device that counts, and only for a pod that asks for it.
    resources = ("cpu", "memory", _GPU) if _GPU in asks else ("cpu", "memory")
    used = {
        name: 1 - (free.get(name, 0) - asks.get(name, 0)) / allocatable[name]
        for name in resources
        if allocatable.get(name)
    }
    basic = {name: part for name, part in used.items() if name != _GPU}
    if not basic:
        return 0
    capped = [min(1, part) for part in basic.values()]
    least_requested = int(fmean([int(_BEST * (1 - part)) for part in capped]))
    most_requested = int(fmean([int(_BEST * part) for part in capped]))
    balanced = int(_BEST * (1 - _deviation([min(1, part) for part in used.values()])))
    asked = [part for name, part in basic.items() if name in asks]
    packed = _BEST * fmean(asked) if asked and max(asked) <= 1 else 0
    return (
        weights.least_requested * least_requested
        + weights.most_requested * most_requested
        + weights.balanced * balanced
        + weights.binpack * packed
    )


def _deviation(parts: list[float]) -> float:
    mean = fmean(parts)
    return sqrt(fmean([(part - mean) ** 2 for part in parts]))
