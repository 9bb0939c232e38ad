"""Whether the nodes could take a job's pods if they were empty, and the figures that show why not."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ktop.kube.devices import similar_resources
from ktop.kube.quantity import ONE, is_extended, is_unlimited
from ktop.kube.shape import NodeConstraints, PodBatch
from ktop.model.findings import FewerPods, Finding
from ktop.model.gang_packing import may_fit, outnumbered_domains
from ktop.model.job import NextPods
from ktop.model.packing import Eligible, Room, count_fitting, pods_fitting
from ktop.model.placement import NODES_SYSTEM, Mismatch, Placement
from ktop.model.reasons import NodeFacts, NodeProblem, NoNode
from ktop.systems.nodes.tie_findings import limit_among_its_own, on_empty_nodes, reason_for

_REASONS_SHOWN = 3


def never_fits(placement: Placement, pods: NextPods) -> Finding | None:
    """Even with every node in service. Where it cannot be sure, it errs towards "it fits"."""

    def accepted(constraints: NodeConstraints) -> list[str]:
        return placement.match(constraints).accepted

    room = placement.when_healthy
    batches = on_empty_nodes(pods)
    for batch in batches:
        nodes = accepted(batch.shape.constraints)
        fitting = count_fitting(batch, nodes, room)
        if fitting == batch.pods:
            continue
        if not fitting:
            facts = node_facts(placement, "too-big" if nodes else "ruled-out", batch, nodes, room)
            return Finding("never", NoNode(_with_what_is_offered(placement, facts)), NODES_SYSTEM)
        facts = node_facts(placement, "too-few", batch, nodes, room)
        need, total = _need_and_total(facts.resource, batches, accepted, room)
        facts = replace(facts, need_in_all=need, total_for_all=total)
        tie = limit_among_its_own(batch, nodes, room)
        reason = reason_for(tie, facts, nodes) if tie else NoNode(facts)
        return Finding("never", reason, NODES_SYSTEM, fewer_pods=FewerPods(fitting, batch.pods))
    if len(batches) == 1 or may_fit(batches, accepted, room):
        return None
    facts = gang_facts("too-few", batches, accepted, room)
    if tie := outnumbered_domains(batches, accepted, room):
        return Finding("never", reason_for(tie, facts, sorted(_nodes_of(batches, accepted))), NODES_SYSTEM)
    return Finding("never", NoNode(facts), NODES_SYSTEM)


def _with_what_is_offered(placement: Placement, facts: NodeFacts) -> NodeFacts:
    if facts.most or facts.resource in placement.offered:
        return facts
    similar = similar_resources(facts.resource, placement.offered)[:_REASONS_SHOWN]
    return replace(facts, is_offered=False, offered_instead=tuple((name, placement.offered[name]) for name in similar))


def waits_for_repair(placement: Placement, pods: NextPods) -> Finding | None:
    """Only nodes or devices that are out of service could take it. They may come back, so this is not `never`."""
    batches = on_empty_nodes(pods)
    if may_fit(batches, placement.eligible, placement.allocatable):
        return None
    short = [batch for batch in batches if not may_fit([batch], placement.eligible, placement.allocatable)]
    outages: dict[str, Mismatch] = {}
    for batch in short or batches:
        outages |= _outages(placement, batch)
    if short:
        nodes = placement.eligible(short[0].shape.constraints)
        facts = node_facts(placement, "outage", short[0], nodes, placement.allocatable)
    else:
        facts = gang_facts("outage", batches, placement.eligible, placement.allocatable)
    facts = replace(facts, ruled_out=tuple(Counter(outages.values()).most_common(_REASONS_SHOWN)))
    return Finding("stuck", NoNode(facts), NODES_SYSTEM)


def _outages(placement: Placement, batch: PodBatch) -> dict[str, Mismatch]:
    """What is wrong with each node that would otherwise take more of these pods."""
    match = placement.match(batch.shape.constraints)
    in_service = set(match.in_service)
    outages = {}
    for name in match.accepted:
        node, when_healthy = placement.nodes[name], placement.when_healthy[name]
        if not pods_fitting(batch.shape, when_healthy):
            continue
        unreported = [resource for resource in batch.shape.requests if not node.allocatable.get(resource)]
        if name not in in_service:
            outages[name] = Mismatch("outage", node.outage)
        elif unreported:
            outages[name] = Mismatch("device-plugin", unreported[0])
        elif when_healthy != node.allocatable:
            outages[name] = Mismatch("unhealthy-devices")
    return outages


def _per_pod(batch: PodBatch, resource: str) -> int:
    return ONE if resource == "pods" else batch.shape.requests.get(resource, 0)


def _nodes_of(batches: Iterable[PodBatch], eligible: Eligible) -> set[str]:
    return {name for batch in batches for name in eligible(batch.shape.constraints)}


def _need_and_total(resource: str, batches: Sequence[PodBatch], eligible: Eligible, room: Room) -> tuple[int, int]:
    asking = [batch for batch in batches if _per_pod(batch, resource)]
    need = sum(_per_pod(batch, resource) * batch.pods for batch in asking)
    return need, sum(max(0, room[name].get(resource, 0)) for name in _nodes_of(asking, eligible))


def gang_facts(problem: NodeProblem, batches: Sequence[PodBatch], eligible: Eligible, room: Room) -> NodeFacts:
    """For roles that each fit alone. The resource is the one of which they need the largest share."""
    resources = sorted({resource for batch in batches for resource in batch.shape.requests} | {"pods"})
    figures = {resource: _need_and_total(resource, batches, eligible, room) for resource in resources}

    def share(resource: str) -> tuple[float, bool]:
        need, total = figures[resource]
        return need / total if total else 0, is_extended(resource)

    tightest = max(resources, key=share)
    need, total = figures[tightest]
    nodes = _nodes_of((batch for batch in batches if _per_pod(batch, tightest)), eligible)
    return NodeFacts(
        problem=problem,
        resource=tightest,
        need=max(_per_pod(batch, tightest) for batch in batches),
        pods=sum(batch.pods for batch in batches),
        total=total,
        most=max((room[name].get(tightest, 0) for name in nodes), default=0),
        fitting=0,
        eligible=len(nodes),
        ruled_out=(),
        need_in_all=need,
        total_for_all=total,
        is_about_all_roles=True,
    )


def node_facts(
    placement: Placement, problem: NodeProblem, batch: PodBatch, nodes: Sequence[str], room: Room
) -> NodeFacts:
    asks = {**batch.shape.requests, "pods": ONE}

    def tightness(resource: str) -> tuple[int, bool, bool]:
        """Among equally tight resources, an accelerator is the one to name, if its number is known."""
        # A node that states no number of pods has room for any.
        unstated = ONE * batch.pods if resource == "pods" else 0
        fitting = sum(max(0, room[name].get(resource, unstated)) // asks[resource] for name in nodes)
        return min(fitting, batch.pods), is_unlimited(fitting * asks[resource]), not is_extended(resource)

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
