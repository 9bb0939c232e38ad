"""What needs a person, grouped by root cause and ranked by what it costs."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec

from ktop.kube.node import Node
from ktop.kube.quantity import Amounts, add_to, beyond, extended_total, is_extended, total
from ktop.kube.shape import requests_of
from ktop.model.findings import NEEDS_A_PERSON, Finding
from ktop.model.queues import QueueKey
from ktop.model.reasons import MissingReference, QueueMissing, Stalled
from ktop.monitor.picture import JobView, Picture

ProblemKind = Literal["never", "blocked", "queue", "stalled", "stuck", "trouble", "outage", "overpromised"]
_QUEUE_CAUSES = ("queue-missing", "queue-stopped", "queue-inactive")
_OUTAGE = "outage"
_ID_DIGITS = 12
# The kubelet goes back and forth between these two for as long as an image cannot be pulled.
_SAME_TROUBLE = {"ErrImagePull": "ImagePullBackOff"}


class Promise(NamedTuple):
    resource: str
    in_quotas: int
    on_nodes: int


def stable_id(kind: str, root_cause: Hashable) -> str:
    return f"{kind}-{sha256(msgspec.json.encode(root_cause)).hexdigest()[:_ID_DIGITS]}"


@dataclass(eq=False)
class Problem:
    kind: ProblemKind
    culprits: list[JobView] = field(default_factory=list)
    """The jobs that someone must fix or stop."""
    affected: list[JobView] = field(default_factory=list)
    """Every job that is stuck, blocked or never fits because of it."""
    cost: dict[str, int] = field(default_factory=dict)
    queue: QueueKey | None = None
    subject: str = ""
    nodes: list[str] = field(default_factory=list)
    promised: Promise | None = None
    root_cause: Hashable = None
    """What its jobs have in common, in terms that outlast any one of them."""

    def absorb(self, other: "Problem") -> None:
        known = {view.job.uid for view in self.culprits}
        self.culprits += [view for view in other.culprits if view.job.uid not in known]
        self.affected += other.affected
        add_to(self.cost, other.cost)

    @property
    def id(self) -> str:
        """The same in every run of ktop, for as long as the root cause lasts."""
        if self.kind == "stuck" and self.culprits:
            # Which queues they hold up changes with who waits, so it goes by the oldest of the jobs in the way.
            oldest = min((view.job for view in self.culprits), key=lambda job: (job.created, job.uid))
            return stable_id(self.kind, oldest.uid)
        return stable_id(self.kind, self.root_cause)

    @property
    def key(self) -> Hashable:
        """Tells it from the other problems, and stays the same from picture to picture while its first job does."""
        first = next(iter(self.culprits or self.affected), None)
        return self.kind, self.subject, first.job.uid if first else ""

    @property
    def bystanders(self) -> list[JobView]:
        culprits = {view.job.uid for view in self.culprits}
        return [view for view in self.affected if view.job.uid not in culprits]


def _is_at_fault(view: JobView) -> bool:
    return view.needs_a_person and (view.job.state == "waiting" or bool(view.job.trouble) or view.job.together)


def _jobs_in_the_way(picture: Picture, finding: Finding) -> list[JobView]:
    uids = [*finding.blockers, *(holding.uid for holding in finding.holders.staying)]
    return [picture.jobs[uid] for uid in uids if uid in picture.jobs]


def _root_cause(picture: Picture, view: JobView) -> JobView:
    """Follows a stuck job to whatever is in its way, for as long as that is itself at fault."""
    path = [view.job.uid]
    while view.finding and view.finding.verdict == "stuck" and not view.job.trouble:
        at_fault = [other for other in _jobs_in_the_way(picture, view.finding) if _is_at_fault(other)]
        if not at_fault:
            break
        uid = at_fault[0].job.uid
        if uid in path:
            # They wait for each other, so the same one is picked whichever of them the search began at.
            return picture.jobs[min(path[path.index(uid) :])]
        path.append(uid)
        view = at_fault[0]
    return view


class _Classified(NamedTuple):
    key: Hashable
    """Equal for all the jobs that have one problem."""
    problem: Problem
    culprits: Sequence[JobView] = ()


def _classify(picture: Picture, root: JobView) -> _Classified:
    job, finding, queue = root.job, root.finding, root.queue
    if not finding or finding.verdict not in NEEDS_A_PERSON or job.trouble:
        trouble = _SAME_TROUBLE.get(job.trouble, job.trouble)
        return _Classified(("trouble", job.family, trouble), Problem("trouble", queue=queue), [root])
    reason = finding.reason
    if isinstance(reason, MissingReference):
        missing = ("missing", reason.noun, reason.namespace, reason.name)
        return _Classified(missing, Problem("blocked", queue=queue), [root])
    if isinstance(reason, Stalled):
        return _Classified(("stalled", finding.system), Problem("stalled", queue=queue, subject=finding.system or ""))
    if finding.cause in _QUEUE_CAUSES:
        # The same wrong name in two namespaces is two mistakes.
        is_named_by_the_job = isinstance(reason, QueueMissing) and not reason.named_by
        key = ("queue", finding.system, job.namespace if is_named_by_the_job else "", finding.queue)
        return _Classified(key, Problem("queue", queue=queue, subject=finding.queue))
    if finding.node_facts and finding.node_facts.problem == "outage":
        return _Classified(_OUTAGE, Problem("outage"))
    if finding.verdict == "stuck":
        uids = [holding.uid for holding in finding.holders.staying] or finding.blockers
        culprits = [picture.jobs[uid] for uid in uids if uid in picture.jobs]
        return _Classified(("stuck", finding.system, queue), Problem("stuck", queue=queue), culprits)
    kind: ProblemKind = "never" if finding.verdict == "never" else "blocked"
    return _Classified((kind, job.family, finding.cause), Problem(kind, queue=queue), [root])


def _lost_on(node: Node) -> Amounts:
    """All of a node that is out, or else its unhealthy devices."""
    lost = node.when_healthy if node.outage else beyond(node.when_healthy, node.allocatable)
    return {resource: amount for resource, amount in lost.items() if amount}


def _add_nodes_that_are_out(picture: Picture, outage: Problem) -> None:
    for node in (room.node for room in picture.nodes):
        lost = _lost_on(node)
        # Control-plane and other CPU nodes are cordoned as a matter of routine, so they count only if a job needs them.
        is_routine = node.outage == "cordoned" and not outage.affected
        if any(map(is_extended, lost)) or (node.outage and not is_routine):
            outage.nodes.append(node.meta.name)
            add_to(outage.cost, {name: amount for name, amount in lost.items() if is_extended(name) or name == "cpu"})


def _overpromised(picture: Picture) -> Iterator[Problem]:
    """Flavors whose quotas add up to more accelerators than their nodes have."""
    if not picture.nodes or picture.autoscaled:
        return
    meters = [meter for queue in picture.queues.values() if not queue.parent for meter in queue.meters]
    # A name that no node offers may be a currency of the queueing system's own.
    offered = {resource for room in picture.nodes for resource in room.node.when_healthy}
    for flavor in sorted(picture.pools):
        promised = total(({meter.resource: meter.quota or 0}, 1) for meter in meters if meter.flavor == flavor)
        present = total((room.node.when_healthy, 1) for room in picture.nodes_of(flavor))
        for resource, excess in beyond(promised, present).items():
            if is_extended(resource) and resource in offered:
                promise = Promise(resource, promised[resource], present.get(resource, 0))
                yield Problem(
                    "overpromised",
                    cost={resource: excess},
                    subject=flavor,
                    promised=promise,
                    root_cause=(flavor, resource),
                )


def find_problems(picture: Picture, views: Iterable[JobView]) -> list[Problem]:
    problems: dict[Hashable, Problem] = {_OUTAGE: Problem("outage", root_cause=_OUTAGE)}
    blamed: set[tuple[Hashable, str]] = set()
    in_need = [view for view in views if view.needs_a_person]
    for view in sorted(in_need, key=lambda view: (view.job.since, view.job.uid)):
        key, new_problem, culprits = _classify(picture, _root_cause(picture, view))
        problem = problems.setdefault(key, new_problem)
        problem.root_cause = key
        for culprit in culprits:
            if (key, culprit.job.uid) not in blamed:
                blamed.add((key, culprit.job.uid))
                problem.culprits.append(culprit)
        if view.finding and view.finding.verdict in NEEDS_A_PERSON:
            problem.affected.append(view)
        if key != _OUTAGE:
            add_to(problem.cost, requests_of(view.job.live) if view.job.trouble else view.job.requests)
    _add_nodes_that_are_out(picture, problems[_OUTAGE])
    found = [problem for problem in problems.values() if problem.affected or problem.culprits or problem.nodes]
    return sorted([*_joined_by_culprit(found), *_overpromised(picture)], key=_rank)


def _joined_by_culprit(problems: Iterable[Problem]) -> list[Problem]:
    """A service that leaves jobs stuck in several queues is one problem, with all that it causes."""
    joined: list[Problem] = []
    blaming: dict[str, Problem] = {}
    for problem in problems:
        if problem.kind != "stuck":
            joined.append(problem)
            continue
        earlier = list(dict.fromkeys(blaming[v.job.uid] for v in problem.culprits if v.job.uid in blaming))
        first, *others = [*earlier, problem]
        joined.append(problem)
        for other in others:
            first.absorb(other)
            joined.remove(other)
        blaming |= {view.job.uid: first for view in first.culprits}
    return joined


def _rank(problem: Problem) -> tuple[bool, int, int, int]:
    """What hurts others or wastes hardware comes before what only hurts its own submitter."""
    wastes_quota = any(culprit.idle for culprit in problem.culprits)
    hurts_only_its_owner = problem.kind in ("never", "blocked") and not problem.bystanders and not wastes_quota
    return hurts_only_its_owner, -extended_total(problem.cost), -len(problem.affected), -problem.cost.get("cpu", 0)
