"""What needs a person, grouped by root cause and ranked by what it costs."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from ktop.kube.quantity import add_to, extended_total, is_extended, total
from ktop.kube.shape import requests_of
from ktop.model.findings import NEEDS_A_PERSON
from ktop.model.queues import QueueKey
from ktop.model.reasons import MissingReference, NoNode, QueueMissing
from ktop.monitor.picture import JobView, Picture

ProblemKind = Literal["never", "blocked", "queue", "stalled", "stuck", "trouble", "outage", "overpromised"]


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
    promised: tuple[str, int, int] | None = None
    """A resource, the quotas' sum, and what the nodes have."""

    def absorb(self, other: "Problem") -> None:
        known = {view.job.uid for view in self.culprits}
        self.culprits += [view for view in other.culprits if view.job.uid not in known]
        self.affected += other.affected
        add_to(self.cost, other.cost)

    @property
    def bystanders(self) -> list[JobView]:
        culprits = {view.job.uid for view in self.culprits}
        return [view for view in self.affected if view.job.uid not in culprits]


def _is_at_fault(view: JobView) -> bool:
    return view.needs_a_person and (view.job.state == "waiting" or bool(view.job.trouble) or view.job.together)


def _root(picture: Picture, view: JobView) -> JobView:
    """Follows a stuck job to whatever is in its way, for as long as that is itself at fault."""
    path = {view.job.uid: view}
    while view.finding and view.finding.verdict == "stuck" and not view.job.trouble:
        in_the_way = (
            picture.jobs.get(uid) for uid in (*view.finding.blockers, *(h.uid for h in view.finding.holders.staying))
        )
        if not (cause := next((other for other in in_the_way if other and _is_at_fault(other)), None)):
            break
        if cause.job.uid in path:  # they wait for each other
            return path[min(list(path)[list(path).index(cause.job.uid) :])]
        view = path[cause.job.uid] = cause
    return view


def _classify(picture: Picture, root: JobView) -> tuple[Hashable, Problem, list[JobView]]:
    job, finding = root.job, root.finding
    if not finding or finding.verdict not in NEEDS_A_PERSON or job.trouble:
        return ("trouble", job.family, job.trouble), Problem("trouble", queue=root.queue), [root]
    if isinstance(finding.reason, MissingReference):
        return ("missing", finding.reason), Problem("blocked", queue=root.queue), [root]
    if finding.cause == "stalled":
        return ("stalled", finding.system), Problem("stalled", queue=root.queue, subject=finding.system or ""), []
    if finding.cause.startswith("queue-"):
        where = job.namespace if isinstance(finding.reason, QueueMissing) and not finding.reason.named_by else ""
        return (
            ("queue", finding.system, where, finding.queue),
            Problem("queue", queue=root.queue, subject=finding.queue),
            [],
        )
    if isinstance(finding.reason, NoNode) and finding.reason.facts and finding.reason.facts.problem == "outage":
        return "outage", Problem("outage"), []
    if finding.verdict == "stuck":
        uids = [hold.uid for hold in finding.holders.staying] or finding.blockers
        services = [picture.jobs[uid] for uid in uids if uid in picture.jobs]
        return ("stuck", finding.system, root.queue), Problem("stuck", queue=root.queue), services
    kind: ProblemKind = "never" if finding.verdict == "never" else "blocked"
    return (kind, job.family, finding.cause), Problem(kind, queue=root.queue), [root]


def _outage(picture: Picture, problem: Problem) -> None:
    for room in picture.nodes:
        node = room.node
        lost = (
            node.when_healthy
            if node.outage
            else {r: a - node.allocatable.get(r, 0) for r, a in node.when_healthy.items()}
        )
        # Control-plane and other CPU nodes are cordoned as a matter of routine.
        if (
            any(a and is_extended(r) for r, a in lost.items())
            or node.outage not in ("", "cordoned")
            or (node.outage and problem.affected)
        ):
            problem.nodes.append(node.meta.name)
            add_to(problem.cost, {r: a for r, a in lost.items() if a and (is_extended(r) or r == "cpu")})


def _overpromised(picture: Picture) -> Iterator[Problem]:
    tops = [queue for queue in picture.queues.values() if not queue.parent]
    for flavor in sorted(picture.pools) if picture.nodes and not picture.autoscaled else ():
        promised = total(({m.resource: m.quota or 0}, 1) for q in tops for m in q.meters if m.flavor == flavor)
        present = total((room.node.when_healthy, 1) for room in picture.nodes_of(flavor))
        for resource, amount in promised.items():
            # A name that no node offers may be a currency of the queueing system's own.
            offered = any(resource in room.node.when_healthy for room in picture.nodes)
            if is_extended(resource) and offered and amount > (have := present.get(resource, 0)):
                yield Problem(
                    "overpromised", cost={resource: amount - have}, subject=flavor, promised=(resource, amount, have)
                )


def find_problems(picture: Picture, views: Iterable[JobView]) -> list[Problem]:
    problems: dict[Hashable, Problem] = {"outage": Problem("outage")}
    blamed: set[tuple[Hashable, str]] = set()
    for view in sorted(
        (view for view in views if view.needs_a_person), key=lambda view: (view.job.since, view.job.uid)
    ):
        key, fresh, culprits = _classify(picture, _root(picture, view))
        problem = problems.setdefault(key, fresh)
        for culprit in culprits:
            if (key, culprit.job.uid) not in blamed:
                blamed.add((key, culprit.job.uid))
                problem.culprits.append(culprit)
        if view.finding and view.finding.verdict in NEEDS_A_PERSON:
            problem.affected.append(view)
        if key != "outage":
            add_to(problem.cost, requests_of(view.job.live) if view.job.trouble else view.job.requests)
    _outage(picture, problems["outage"])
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
    contained = (
        problem.kind in ("never", "blocked") and not problem.bystanders and not any(v.idle for v in problem.culprits)
    )
    accelerators = extended_total(problem.cost)
    return contained, -accelerators, -len(problem.affected), -problem.cost.get("cpu", 0)
