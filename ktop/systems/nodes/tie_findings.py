"""Names the rule between pods that keeps a pod off the nodes, with the pods that it is about."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from ktop.kube.shape import PodBatch, SchedulingRule
from ktop.kube.ties import Tie, TieKind, Ties
from ktop.model import tie_reasons
from ktop.model.findings import Finding
from ktop.model.gang_packing import merged
from ktop.model.holders import Holders
from ktop.model.job import NextPods
from ktop.model.neighbours import Neighbours
from ktop.model.packing import Room, count_fitting, pods_fitting
from ktop.model.placement import Placement
from ktop.model.reasons import NodeFacts
from ktop.model.tie_reasons import KeptOff
from ktop.systems.nodes.node_holders import NodeHolders

RULE_OF: Mapping[TieKind, SchedulingRule] = {
    "anti-affinity": SchedulingRule.POD_AFFINITY,
    "repelled": SchedulingRule.POD_AFFINITY,
    "affinity": SchedulingRule.POD_AFFINITY,
    "spread": SchedulingRule.TOPOLOGY_SPREAD,
    "port": SchedulingRule.HOST_PORTS,
    "claim": SchedulingRule.VOLUMES,
}
_REASON_OF: Mapping[TieKind, type[KeptOff]] = {
    "anti-affinity": tie_reasons.ByAntiAffinity,
    "repelled": tie_reasons.ByAntiAffinity,
    "affinity": tie_reasons.ByAffinity,
    "spread": tie_reasons.BySpread,
    "port": tie_reasons.ByHostPort,
    "claim": tie_reasons.ByClaimInUse,
}


def keeping(batches: Iterable[PodBatch], keep: Callable[[Tie], bool]) -> tuple[PodBatch, ...]:
    """With only some of their affinity and spread. Unlike the other rules, those can be met by more pods coming."""
    kept = []
    for shape, pods in batches:
        if ties := shape.ties:
            ties = replace(ties, beside=tuple(filter(keep, ties.beside)), spread=tuple(filter(keep, ties.spread)))
        kept.append(PodBatch(shape.changed(ties=ties), pods))
    return tuple(kept)


def untied(batches: Iterable[PodBatch]) -> tuple[PodBatch, ...]:
    return tuple(PodBatch(shape.changed(ties=None), pods) for shape, pods in batches)


def reason_for(tie: Tie, facts: NodeFacts, nodes: Sequence[str]) -> KeptOff:
    domains = {tie.topology.domain_of[node] for node in nodes if node in tie.topology.domain_of}
    return _REASON_OF[tie.kind](
        facts=facts,
        kind=tie.kind,
        subject=tie.subject,
        topology_key=tie.topology.key,
        domains=len(domains),
        is_among_its_own=tie.counts_itself,
        max_skew=tie.max_skew,
    )


def limit_among_its_own(batch: PodBatch, nodes: Sequence[str], room: Room) -> Tie | None:
    """The rule that lets the fewest of the pods in, if that is fewer than there are resources for."""
    if not (ties := batch.shape.ties):
        return None
    places = {node: pods for node in nodes if (pods := pods_fitting(batch.shape, room[node]))}
    alone = [(tie, Ties(apart=(tie,))) for tie in ties.apart]
    alone += [(tie, Ties(beside=(tie,))) for tie in ties.beside]
    alone += [(tie, Ties(spread=(tie,))) for tie in ties.spread]
    neighbours = Neighbours(room)
    allowed = {tie: neighbours.most_allowed(only, places) for tie, only in alone if tie.counts_itself}
    tightest = min(allowed, key=allowed.__getitem__, default=None)
    return tightest if tightest and allowed[tightest] < min(batch.pods, sum(places.values())) else None


def on_empty_nodes(pods: NextPods) -> tuple[PodBatch, ...]:
    """Its minimum, without the rules that other jobs' pods could help it to meet."""
    return keeping(merged(pods.minimum), lambda tie: tie.is_own)


class TieBlame:
    def __init__(
        self, placement: Placement, holders: NodeHolders, facts_on: Callable[[PodBatch, Sequence[str]], NodeFacts]
    ) -> None:
        self._placement = placement
        self._holders = holders
        self._facts_on = facts_on

    def restated(self, finding: Finding, batch: PodBatch, room: Room) -> Finding:
        """`finding` speaks of resources alone, and `room` is that in which the batch does not fit."""
        ties, facts = batch.shape.ties, finding.node_facts
        if not (ties and facts):
            return finding
        nodes = self._placement.eligible(batch.shape.constraints)
        neighbours = Neighbours(room)
        objections = {node: tie for node in nodes if (tie := neighbours.objection(node, ties))}
        if not objections and not limit_among_its_own(batch, nodes, room):
            return finding
        has_resources = count_fitting(untied([batch])[0], nodes, room) == batch.pods
        if len(objections) < len(nodes) and not has_resources and not ties.beside:
            return finding
        # On the nodes that affinity leaves it, another rule may be what decides.
        others = Counter(tie for tie in objections.values() if tie.kind != "affinity")
        if others:
            tie = others.most_common(1)[0][0]
            return self._kept_off(finding, facts, tie, nodes, [n for n, each in objections.items() if each == tie])
        if objections:
            return self._tied_to_others(finding, batch, ties, nodes)
        tie = limit_among_its_own(batch, nodes, room) or ties.all[0]
        return replace(finding, reason=reason_for(tie, facts, nodes))

    def _kept_off(
        self, finding: Finding, facts: NodeFacts, tie: Tie, nodes: Sequence[str], off: Sequence[str]
    ) -> Finding:
        domains = sorted({tie.topology.domain_of[node] for node in off})
        holders = self._holders.with_mark(tie.mark, (n for domain in domains for n in tie.topology.nodes_in[domain]))
        reason = replace(reason_for(tie, facts, nodes), nodes=len(off), by=_uids(holders))
        if tie.kind == "spread":
            # It is as much kept waiting by what fills the emptier domains.
            left = sorted(set(nodes).difference(off))
            holders = self._holders.of_resource(facts.resource, left) if left else holders
        return replace(finding, reason=reason, holders=holders)

    def _tied_to_others(self, finding: Finding, batch: PodBatch, ties: Ties, nodes: Sequence[str]) -> Finding:
        neighbours = Neighbours(self._placement.free)
        only_affinity = Ties(beside=ties.beside)
        beside = [node for node in nodes if not neighbours.objection(node, only_affinity)]
        tie = ties.beside[0]
        facts = self._facts_on(batch, beside)
        reason = replace(
            reason_for(tie, facts, nodes),
            nodes=len(nodes) - len(beside),
            tied_to=beside[0] if len(beside) == 1 else "",
            by=_uids(self._holders.with_mark(tie.mark, tie.topology.domain_of)),
            is_among_its_own=False,
        )
        return replace(finding, reason=reason, holders=self._holders.of_resource(facts.resource, beside))


def _uids(holders: Holders) -> tuple[str, ...]:
    return tuple(holding.uid for holding in holders.largest)
