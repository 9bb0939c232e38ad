"""Whether the nodes could take a job's pods if they were empty, and the figures that show why not."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ktop.kube.quantity import ONE, is_extended
from ktop.kube.shape import PodBatch
from ktop.model.findings import FewerPods, Finding
from ktop.model.job import NextPods
from ktop.model.packing import Room, count_fitting, pods_fitting
from ktop.model.placement import NODES_SYSTEM, Mismatch, Placement
from ktop.model.reasons import NodeFacts, NodeProblem, NoNode

_REASONS_SHOWN = 3


def never_fits(placement: Placement, pods: NextPods) -> Finding | None:
    """Even with every node in service. Each shape is tried alone, so this errs only towards "it fits"."""
    for batch in pods.minimum:
        accepted = placement.match(batch.shape.constraints).accepted
        fitting = count_fitting(batch, accepted, placement.when_healthy)
        if fitting == batch.pods:
            continue
        problem: NodeProblem = "too-big" if accepted else "ruled-out"
        fewer_pods = None
        if fitting:
            problem, fewer_pods = "too-few", FewerPods(fitting, batch.pods)
        facts = node_facts(placement, problem, batch, accepted, placement.when_healthy)
        return Finding("never", NoNode(facts), NODES_SYSTEM, fewer_pods=fewer_pods)
    return None


def waits_for_repair(placement: Placement, pods: NextPods) -> Finding | None:
    """Only nodes or devices that are out of service could take it. They may come back, so this is not `never`."""
    for batch in pods.minimum:
        match = placement.match(batch.shape.constraints)
        if count_fitting(batch, match.in_service, placement.allocatable) == batch.pods:
            continue
        large_enough = [name for name in match.accepted if pods_fitting(batch.shape, placement.when_healthy[name])]
        outages = Counter(_outage(placement.nodes[name].outage) for name in large_enough)
        facts = node_facts(placement, "outage", batch, match.in_service, placement.allocatable)
        facts = replace(facts, ruled_out=tuple(outages.most_common(_REASONS_SHOWN)))
        return Finding("stuck", NoNode(facts), NODES_SYSTEM)
    return None


def _outage(state: str) -> Mismatch:
    return Mismatch("outage", state) if state else Mismatch("unhealthy-devices")


def node_facts(
    placement: Placement, problem: NodeProblem, batch: PodBatch, nodes: Sequence[str], room: Room
) -> NodeFacts:
    asks = {**batch.shape.requests, "pods": ONE}

    def tightness(resource: str) -> tuple[int, bool]:
        """Among equally tight resources, an accelerator is the one to name."""
        # A node that states no number of pods has room for any.
        unstated = ONE * batch.pods if resource == "pods" else 0
        fitting = sum(max(0, room[name].get(resource, unstated)) // asks[resource] for name in nodes)
        return min(fitting, batch.pods), not is_extended(resource)

    tightest = min(asks, key=tightness)
    amounts = [max(0, room[name].get(tightest, 0)) for name in nodes]
    return NodeFacts(
        problem=problem,
        resource=tightest,
        need=asks[tightest],
        pods=batch.pods,
        total=sum(amounts),
        most=max(amounts, default=0),
        fitting=count_fitting(batch, nodes, room),
        eligible=len(nodes),
        ruled_out=tuple(placement.match(batch.shape.constraints).ruled_out.most_common(_REASONS_SHOWN)),
    )
