"""Which flavors of a resource group a pod set may have, by their labels, taints and topology."""

from typing import NamedTuple

from ktop.kube.shape import Shape
from ktop.model.reasons import NoFlavor, Reason
from ktop.model.store import Store
from ktop.systems.kueue.objects import FLAVORS, ResourceGroup
from ktop.systems.kueue.topology.eligibility import QueueTopology
from ktop.systems.kueue.topology.request import TopologyRequest
from ktop.systems.kueue.topology.wording import NoFlavorForTopology


class EligibleFlavors(NamedTuple):
    names: list[str]
    why_none: Reason | None = None


def eligible_flavors(
    store: Store, topology: QueueTopology, group: ResourceGroup, shape: Shape, request: TopologyRequest | None
) -> EligibleFlavors:
    """A flavor that does not exist or cannot be read rules nothing out."""
    names, mismatches, refusals = [], {}, []
    for name in group.flavors:
        flavor = store.get(FLAVORS, name)
        if flavor and (mismatch := flavor.pool.mismatch(shape.constraints)):
            mismatches[name] = mismatch
        elif flavor and (refusal := topology.refusal(request, name, group, shape.requests)):
            refusals.append(refusal)
        else:
            names.append(name)
    if names or not group.flavors:
        return EligibleFlavors(names)
    if refusals:
        return EligibleFlavors([], NoFlavorForTopology(tuple(refusals), others=tuple(mismatches)))
    return EligibleFlavors([], NoFlavor(tuple(mismatches.items())))
