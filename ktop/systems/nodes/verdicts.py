"""Tells a pod too big for any node from full nodes and from fragmentation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from ktop.kube.node import NODES, Node
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import ONE, Amounts, is_extended
from ktop.kube.selectors import Toleration
from ktop.kube.shape import Batch, Placement, Shape
from ktop.model.cluster import AUTOSCALER, may_gain_nodes, requested_on
from ktop.model.findings import Finding, Hold, Holders, NodeFacts, NodeProblem, rank_holders, unsure, worst
from ktop.model.job import Job, Step
from ktop.model.parts import tolerating
from ktop.model.system import Context
from ktop.systems.nodes.packing import Room, count_fitting, pack, pods_fitting, rules_out, taking

GATE = "nodes"
_MUTATION = "whether admission gives its pods the tolerations that it gave others"
# Words in the scheduler's message that name a rule which ktop does not evaluate.
_UNMODELLED = {
    "olume": "volumes",
    "ersistent": "volumes",
    "pod affinity": "pod affinity",
    "anti-affinity": "pod affinity",
    "topology spread": "topology spread",
    "free ports": "host ports",
    "allocate all claims": "dynamic resource allocation",
}


class _FreeNow(dict[str, Amounts]):
    """Worked out only for the nodes that are asked about."""

    def __init__(self, judge: "NodeJudge", context: Context) -> None:
        self._nodes, self._store = judge.nodes, context.store

    def __missing__(self, name: str) -> Amounts:
        used = requested_on(self._store, name)
        free = self[name] = {r: amount - used.get(r, 0) for r, amount in self._nodes[name].allocatable.items()}
        return free


class NodeJudge:
    def __init__(self, jobs: Sequence[Job], context: Context) -> None:
        store = context.store
        self.nodes: dict[str, Node] = {
            node.meta.name: node for node in sorted(store.all(NODES), key=lambda n: n.meta.name)
        }
        self.free: Room = _FreeNow(self, context)
        self.sees_nodes = bool(self.nodes) and store.knows(NODES)
        self.sees_use = self.sees_nodes and store.knows(PODS)
        self._jobs = jobs
        self._context = context
        self._matching: dict[Placement, tuple[list[str], list[str], Counter[str]]] = {}
        self._lasting: dict[int | None, Room] = {}
        self._findings: dict[object, Finding | None] = {}
        self._ranked: dict[object, Holders] = {}

    def _match(self, placement: Placement) -> tuple[list[str], list[str], Counter[str]]:
        """The nodes that it accepts, those of them that are in service, and why the others are out."""
        if placement not in self._matching:
            reasons = {name: rules_out(node, placement) for name, node in self.nodes.items()}
            accepted = [name for name, reason in reasons.items() if not reason]
            serving = [name for name in accepted if not self.nodes[name].outage]
            self._matching[placement] = accepted, serving, Counter(filter(None, reasons.values()))
        return self._matching[placement]

    def eligible(self, shape: Shape) -> list[str]:
        return self._match(shape.placement)[1]

    def finding(self, job: Job) -> Finding | None:
        """A job that has yet to reach the nodes gets only a finding that lasts."""
        is_here = job.draft or (not job.queued and job.has_unplaced_pods)
        if not is_here and (not self.sees_nodes or any(part.guessed for part in job.parts)):
            return None
        key = job.parts, job.together, is_here
        if key not in self._findings:
            steps = job.steps("placed") if self.sees_nodes else ()
            found = worst(self._step_finding(step, is_here) for step in steps)
            if found and found.verdict == "never" and self._fits_once_mutated(job):
                found = unsure(found, _MUTATION)
            self._findings[key] = found
        finding = self._findings[key]
        if is_here and job.scale_up:
            return Finding("starts", "scaling", GATE)
        if finding and finding.verdict != "starts":
            growth = may_gain_nodes(self._context.store, job)
            if growth and (finding.verdict == "never" or growth == AUTOSCALER):
                finding = unsure(finding, growth)
            if any(
                r.startswith("volcano.sh/") or part.shape.uses_dra for part in job.parts for r in part.shape.requests
            ):
                finding = unsure(finding, "shared or dynamically allocated devices")
        elif is_here:
            finding = self._at_the_door(job, finding)
        return finding.apart_from(job.uid) if finding and job.state == "partial" else finding

    def behind_earlier_drafts(self, findings: Mapping[str, Finding]) -> dict[str, Finding]:
        """Drafts are submitted together, so those that fit take their room in turn."""
        drafts = [
            job for job in self._jobs if job.draft and job.uid in findings and findings[job.uid].cause == "starting"
        ]
        if len(drafts) < 2:
            return {}
        room = {name: self.free[name] for name in self.nodes}
        behind = {}
        for job in drafts:
            if pack([(batch, self.eligible(batch.shape)) for batch in job.steps("placed")[0].need], room) is None:
                behind[job.uid] = Finding("starts", "behind", GATE)
                continue
            for part in job.parts:
                left = part.count
                for name in self.eligible(part.shape):
                    if pods := min(left, pods_fitting(part.shape, room[name])):
                        room[name] = taking(room[name], part.shape, pods)
                        left -= pods
                    if not left:
                        break
        return behind

    @cached_property
    def _added_tolerations(self) -> tuple[Toleration, ...]:
        """Those that pods here have and their templates lack: the mark of a mutating webhook."""
        sizes = {(job.pod_sets, job.live) for job in self._context.all_jobs.values() if job.live}
        added = {
            toleration
            for pod_sets, live in sizes
            for batch in live
            for toleration in batch.shape.placement.tolerations
            if not any(toleration in pods.shape.placement.tolerations for pods in pod_sets)
        }
        return tuple(added)

    def _fits_once_mutated(self, job: Job) -> bool:
        """A part that has a pod has been through admission already."""
        if not any(node.taints for node in self.nodes.values()):
            return False
        parts = tuple(
            part if part.created else replace(part, shape=tolerating(part.shape, self._added_tolerations))
            for part in job.parts
        )
        findings = map(self._too_big, replace(job, parts=parts).steps("placed"))
        return not any(finding and finding.verdict == "never" for finding in findings)

    def _at_the_door(self, job: Job, finding: Finding | None) -> Finding | None:
        if job.nominated:
            return Finding("starts", "preempting", GATE)
        if not self.sees_use:
            lacking = "other namespaces' pods" if self.sees_nodes else "Nodes"
            if job.unschedulable and "nodes are " in job.unschedulable.text:
                return Finding("unknown", "nodes", GATE, evidence="reported", lacking=lacking, blind=True)
            return None if job.draft else Finding("unknown", "unreadable", GATE, lacking=lacking, blind=True)
        shapes = [part.shape for part in job.parts if part.placed < part.count]
        said = job.unschedulable.text if job.unschedulable else ""
        rules = [rule for shape in shapes for rule in shape.unmodelled] + [
            rule for word, rule in _UNMODELLED.items() if word in said
        ]
        rules += [f"the scheduler {shape.scheduler}" for shape in shapes if shape.scheduler and not job.tickets]
        finding = finding or Finding("starts", "starting", GATE, clear_since=self._last_movement)
        # A pod that nothing has refused yet is simply about to be placed.
        return unsure(finding, rules[0]) if rules and (said or job.draft or finding.cause != "starting") else finding

    @cached_property
    def _last_movement(self) -> float:
        ends = (job.finished for job in self._context.all_jobs.values())
        return max([*ends, *(node.meta.created for node in self.nodes.values())])

    def _step_finding(self, step: Step, is_here: bool) -> Finding | None:
        if lasting := self._too_big(step):
            return lasting
        if not self.sees_use:
            return None
        batches = [(batch, self.eligible(batch.shape)) for batch in step.need]
        if pack(batches, self.free) is not None:
            return None
        stuck = next((b for b, nodes in batches if count_fitting(b, nodes, self._lasting_room(b.shape)) < b.pods), None)
        if not (stuck or is_here):
            return None
        batch = stuck or next((b for b, nodes in batches if count_fitting(b, nodes, self.free) < b.pods), step.need[0])
        nodes = self.eligible(batch.shape)
        facts = self._facts("full", batch, nodes, self.free)
        if facts.total >= facts.need * batch.pods:
            facts = replace(facts, problem="fragmented")
        return Finding(
            "stuck" if stuck else "starts",
            "nodes",
            GATE,
            nodes=facts,
            holders=self._holders(batch.shape, facts.resource),
        )

    @cached_property
    def _sizes(self) -> tuple[Room, Room]:
        return {n: node.when_healthy for n, node in self.nodes.items()}, {
            n: node.allocatable for n, node in self.nodes.items()
        }

    def _too_big(self, step: Step) -> Finding | None:
        """Each shape is tried alone, so this errs only towards "it fits"."""
        when_healthy, allocatable = self._sizes
        for batch in step.whole:
            accepted = self._match(batch.shape.placement)[0]
            if (fitting := count_fitting(batch, accepted, when_healthy)) < batch.pods:
                facts = self._facts(
                    "too-few" if fitting else "too-big" if accepted else "ruled-out", batch, accepted, when_healthy
                )
                return Finding("never", "nodes", GATE, nodes=facts, smaller=(fitting, batch.pods) if fitting else None)
        for batch in step.whole:
            accepted, serving, _ = self._match(batch.shape.placement)
            if count_fitting(batch, serving, allocatable) < batch.pods:
                down = Counter(
                    self.nodes[n].outage or "unhealthy devices"
                    for n in accepted
                    if pods_fitting(batch.shape, when_healthy[n])
                )
                facts = replace(
                    self._facts("outage", batch, serving, allocatable), ruled_out=tuple(down.most_common(3))
                )
                return Finding("stuck", "nodes", GATE, nodes=facts)
        return None

    def _facts(self, problem: NodeProblem, batch: Batch, nodes: Sequence[str], room: Room) -> NodeFacts:
        asks = {**batch.shape.requests, "pods": ONE}

        def fitting(resource: str) -> tuple[int, bool]:
            pods = sum(
                max(0, room[name].get(resource, 0 if resource != "pods" else ONE * batch.pods)) // asks[resource]
                for name in nodes
            )
            return min(pods, batch.pods), not is_extended(resource)

        tightest = min(asks, key=fitting)
        amounts = [max(0, room[name].get(tightest, 0)) for name in nodes]
        return NodeFacts(
            problem,
            tightest,
            asks[tightest],
            batch.pods,
            sum(amounts),
            max(amounts, default=0),
            count_fitting(batch, nodes, room),
            len(nodes),
            tuple(self._match(batch.shape.placement)[2].most_common(3)),
        )

    def _placed(self, job: Job) -> list[Pod]:
        return [pod for pod in job.members.pods if pod.live and pod.node in self.nodes]

    def _lasting_room(self, shape: Shape) -> Room:
        """With only the pods that never end, and that this one may not preempt."""
        outranks = shape.priority if shape.may_preempt and not shape.scheduler else None
        if outranks not in self._lasting:
            room = dict(self._sizes[1])
            for pod in (pod for job in self._jobs if job.stays(False) for pod in self._placed(job)):
                if not pod.meta.deleting and (outranks is None or (pod.shape.priority or 0) >= outranks):
                    room[pod.node] = taking(room[pod.node], pod.shape, 1)
            self._lasting[outranks] = room
        return self._lasting[outranks]

    def _holders(self, shape: Shape, resource: str) -> Holders:
        key = shape.placement, resource
        if key not in self._ranked:
            nodes = set(self.eligible(shape))
            self._ranked[key] = rank_holders(
                Hold(job.uid, resource, amount, job.stays(False))
                for job in self._context.all_jobs.values()
                if job.live
                and (
                    amount := sum(
                        p.shape.requests.get(resource, ONE * (resource == "pods"))
                        for p in self._placed(job)
                        if p.node in nodes
                    )
                )
            )
        return self._ranked[key]
