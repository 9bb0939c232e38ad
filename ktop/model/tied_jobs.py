"""The jobs as the nodes see them: each pod's shape also says which pods and volumes it is tied to.

A job that nothing ties is left as it is. Jobs that are tied alike share their new shapes, as they did the old.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ktop.kube.node import Node
from ktop.kube.pod import PODS
from ktop.kube.pod_rules import PodRules
from ktop.kube.selectors import Requirement, untolerated
from ktop.kube.shape import NodeConstraints, SchedulingRule, Shape
from ktop.kube.ties import Tie, Ties, Topology
from ktop.model.job import Job, ReplicaStatus
from ktop.model.marks import Mark
from ktop.model.placement import Placement, node_mismatch
from ktop.model.store import Store
from ktop.model.tie_rules import Check, Newcomer, TieRules
from ktop.model.volumes import PodVolumes, Volumes


@dataclass
class _MarkUse:
    """Who has to do with one mark, by the uids of their jobs."""

    name: str
    checking: set[str] = field(default_factory=set)
    waiting: set[str] = field(default_factory=set)
    placed: set[str] = field(default_factory=set)
    leaving: set[str] = field(default_factory=set)

    @property
    def is_carried(self) -> bool:
        return bool(self.waiting or self.placed)

    def is_private_to(self, uid: str) -> bool:
        return not self.placed and self.checking == self.waiting == {uid}


class TiedJobs:
    def __init__(self, store: Store, placement: Placement, jobs: Mapping[str, Job], waiting: Sequence[Job]) -> None:
        """It also puts the placed pods' marks on the placement's free room."""
        self._nodes = placement.nodes
        self._sees_all_pods = store.knows(PODS)
        self._uses: dict[Mark, _MarkUse] = {}
        self._topologies: dict[object, Topology] = {}
        self._shapes: dict[object, Shape] = {}
        self._own_names: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.changed: dict[str, Job] = {}
        self.volumes: dict[str, list[PodVolumes]] = {}
        """By uid, those of each waiting pod that has any."""

        rules = TieRules(store, waiting, Volumes(store, placement.nodes))
        for uid in rules.newcomers:
            rules.match(jobs[uid])
        self._note_uses(rules.newcomers)
        if self._uses:
            for job in jobs.values():
                self._mark_placed_pods(job, rules, placement)
        for uid, newcomers in rules.newcomers.items():
            job = self.changed.get(uid, jobs[uid])
            if (replicas := tuple(self._tied_replicas(job, newcomers))) != job.replicas:
                self.changed[uid] = replace(job, replicas=replicas)
            if volumes := [newcomer.volumes for newcomer in newcomers if newcomer.pod.claims]:
                self.volumes[uid] = volumes

    def _note_uses(self, by_job: Mapping[str, Sequence[Newcomer]]) -> None:
        """A mark that no waiting pod checks is left out."""
        for uid, newcomers in by_job.items():
            for check in (check for newcomer in newcomers for check in newcomer.checks):
                if check.mark not in self._uses:
                    self._uses[check.mark] = _MarkUse(f"mark {len(self._uses)}")
                self._uses[check.mark].checking.add(uid)
        for uid, newcomers in by_job.items():
            for use in self._uses_of(mark for newcomer in newcomers for mark in newcomer.marks):
                use.waiting.add(uid)

    def _uses_of(self, marks: Iterable[Mark]) -> list[_MarkUse]:
        return [self._uses[mark] for mark in dict.fromkeys(marks) if mark in self._uses]

    def _mark_placed_pods(self, job: Job, rules: TieRules, placement: Placement) -> None:
        marked = {}
        for pod in job.members.pods:
            if not (pod.live and pod.node in self._nodes and (uses := self._uses_of(rules.marks_of(pod)))):
                continue
            for use in uses:
                use.placed.add(job.uid)
                if pod.meta.deleting or not job.stays():
                    use.leaving.add(job.uid)
            ties = Ties(marks=tuple(use.name for use in uses))
            placement.add_marks(pod.node, ties.marks)
            resized_to = self._with_ties(pod.resized_to, ties) if pod.resized_to else None
            marked[pod.meta.uid] = replace(pod, shape=self._with_ties(pod.shape, ties), resized_to=resized_to)
        if marked:
            pods = tuple(marked.get(pod.meta.uid, pod) for pod in job.members.pods)
            self.changed[job.uid] = replace(job, members=replace(job.members, pods=pods))

    def _with_ties(self, shape: Shape, ties: Ties) -> Shape:
        if (shape, ties) not in self._shapes:
            self._shapes[shape, ties] = shape.changed(ties=ties)
        return self._shapes[shape, ties]

    def _tied_replicas(self, job: Job, newcomers: Sequence[Newcomer]) -> Iterator[ReplicaStatus]:
        are_alike = len({each.shape for each in job.replicas}) == 1 and _are_alike(newcomers)
        parts: defaultdict[int, dict[Shape, list[Newcomer]]] = defaultdict(dict)
        for newcomer in newcomers:
            shape = job.replicas[newcomer.replicas_index].shape
            tied = self._tied_shape(shape, newcomer, self._ties_of(job.uid, newcomer, shape, are_alike))
            parts[newcomer.replicas_index].setdefault(tied, []).append(newcomer)
        for index, replicas in enumerate(job.replicas):
            yield from _split(replicas, parts[index], job.together)

    def _tied_shape(self, shape: Shape, newcomer: Newcomer, ties: Ties) -> Shape:
        key = shape, ties, newcomer.volumes.nodes, newcomer.unmodelled
        if key not in self._shapes:
            # A node without the label is out for affinity and spread, though not for anti-affinity.
            keys = dict.fromkeys(tie.topology.key for tie in ties.beside + ties.spread)
            constraints = shape.constraints._replace(
                selector=shape.constraints.selector + tuple(Requirement(key, "Exists") for key in keys),
                volume_nodes=newcomer.volumes.nodes,
            )
            self._shapes[key] = shape.changed(
                constraints=constraints,
                ties=ties if ties != Ties() else None,
                unmodelled=shape.unmodelled + newcomer.unmodelled,
            )
        return self._shapes[key]

    def _ties_of(self, uid: str, newcomer: Newcomer, shape: Shape, are_alike: bool) -> Ties:
        uses = self._uses_of(newcomer.marks)
        by_kind: defaultdict[str, list[Tie]] = defaultdict(list)
        for check in dict.fromkeys(newcomer.checks):
            use = self._uses[check.mark]
            group = check.kind if check.kind in ("affinity", "spread") else "apart"
            if group == "apart" and not use.is_carried:
                continue
            is_private = use.is_private_to(uid)
            tie = Tie(
                kind=check.kind,
                mark=self._name_of(use, uid),
                topology=self._topology_of(check, shape),
                subject="" if is_private and check.kind not in ("port", "claim") else str(check.mark),
                counts_itself=check.mark in newcomer.marks,
            )
            if group != "apart":
                tie = self._with_who_else_counts(tie, use, uid, are_alike)
            if check.spread:
                tie = replace(tie, max_skew=check.spread.max_skew, min_domains=check.spread.min_domains)
            by_kind[group].append(tie)
        return Ties(
            marks=tuple(use.name for use in uses if not use.is_private_to(uid)),
            own_marks=tuple(self._name_of(use, uid) for use in uses if use.is_private_to(uid)),
            apart=tuple(by_kind["apart"]),
            beside=tuple(by_kind["affinity"]),
            spread=tuple(by_kind["spread"]),
        )

    def _with_who_else_counts(self, tie: Tie, use: _MarkUse, uid: str, are_alike: bool) -> Tie:
        itself = {uid} if are_alike and tie.counts_itself else set()
        is_own = bool(itself) and self._sees_all_pods and use.waiting <= itself and use.placed <= itself
        is_awaited = tie.kind == "affinity" and not use.is_carried
        is_settled = use.waiting <= itself and use.leaving <= itself and not is_awaited
        return replace(tie, is_own=is_own, is_settled=is_settled)

    def _name_of(self, use: _MarkUse, uid: str) -> str:
        """Marks that concern one job alone are numbered within it, which makes the jobs of a sweep equal."""
        if not use.is_private_to(uid):
            return use.name
        names = self._own_names[uid]
        return names.setdefault(use.name, f"own mark {len(names)}")

    def _topology_of(self, check: Check, shape: Shape) -> Topology:
        key = check.topology_key
        cache_key = (check.spread, shape) if check.spread else key or check.kind
        if cache_key not in self._topologies:
            self._topologies[cache_key] = Topology(key, dict(self._domains(check, shape)))
        return self._topologies[cache_key]

    def _domains(self, check: Check, shape: Shape) -> Iterator[tuple[str, str]]:
        for name, node in self._nodes.items():
            if check.kind == "port":
                yield name, name
            elif check.kind == "claim":
                yield name, ""
            elif check.topology_key in node.meta.labels and _counts_for(check, shape, node):
                yield name, node.meta.labels[check.topology_key]


def _are_alike(newcomers: Sequence[Newcomer]) -> bool:
    first = newcomers[0] if newcomers else None
    return first is not None and all(
        (each.marks, each.checks, each.volumes.nodes) == (first.marks, first.checks, first.volumes.nodes)
        for each in newcomers
    )


def _counts_for(check: Check, shape: Shape, node: Node) -> bool:
    """Spread looks only at some of the nodes, which by default include those whose taints keep the pod off."""
    if not (rule := check.spread):
        return True
    if any(each.term.topology_key not in node.meta.labels for each in (shape.rules or PodRules()).spread):
        return False
    selector, terms, tolerations, *_ = shape.constraints
    if rule.honours_taints and untolerated(node.taints + node.outage_taints, tolerations):
        return False
    return not (rule.honours_affinity and node_mismatch(replace(node, taints=()), NodeConstraints(selector, terms)))


def _split(replicas: ReplicaStatus, parts: Mapping[Shape, Sequence[Newcomer]], is_gang: bool) -> list[ReplicaStatus]:
    """Pods of one template may be tied differently, as those of a StatefulSet are by their volumes."""
    newcomers = [newcomer for part in parts.values() for newcomer in part]
    has_own_volumes = any(each.volumes.nodes is not None and not each.pod.speaks_for_its_siblings for each in newcomers)
    # A gang is also judged with the pods that it has placed, and one pod's volumes say nothing of theirs.
    is_gang_with_own_volumes = is_gang and has_own_volumes and len(newcomers) < replicas.count
    if len(parts) <= 1 and not is_gang_with_own_volumes:
        return [replace(replicas, shape=next(iter(parts), replicas.shape))]
    if is_gang and replicas.minimum < replicas.count:
        # Any of its pods may make up the gang, and ktop does not try each choice.
        rule = SchedulingRule.VOLUMES if has_own_volumes else SchedulingRule.POD_AFFINITY
        return [replace(replicas, shape=replicas.shape.changed(unmodelled=(*replicas.shape.unmodelled, rule)))]
    split = []
    rest = replicas
    for shape, part in parts.items():
        created = sum(newcomer.pod.exists for newcomer in part)
        minimum, gated = min(len(part), rest.minimum), min(created, rest.gated)
        split.append(
            ReplicaStatus(replicas.name, shape, count=len(part), minimum=minimum, created=created, gated=gated)
        )
        rest = replace(
            rest,
            count=rest.count - len(part),
            minimum=rest.minimum - minimum,
            created=rest.created - created,
            gated=rest.gated - gated,
        )
    return [*split, rest] if rest.count else split
