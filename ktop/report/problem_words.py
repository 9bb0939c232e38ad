"""Each kind of problem in words: a headline, the facts behind it, and its remedy."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ktop.kube.quantity import is_extended
from ktop.kube.shape import requests_of
from ktop.model.reasons import Cause, Deactivated, MissingReference, NoNode, QueueMissing, QueueStopped, Reason, Stalled
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.problems import Problem, ProblemKind
from ktop.report import units
from ktop.report.explanation import remedy, situation
from ktop.report.mishaps import trouble_in_words
from ktop.report.names import actor_for_several, verb_of

_REMEDIES_FOR_NEVER: Mapping[Cause, str] = {
    "exceeds-quota": "Resubmit it smaller, or raise the quota.",
    "nodes": "Resubmit it with smaller pods or other selectors, or add a node that fits.",
    "namespace-not-allowed": "Submit it to another queue, or widen the queue's namespaceSelector.",
    "no-flavor": "Fix its node selector or tolerations, and resubmit it.",
    "resource-not-covered": "Drop that request, or give the queue a quota for it.",
    "invalid-request": "Fix its requests and limits, and resubmit it.",
}
_FOR_TOO_FEW_PODS = "Add pods, lower the gang's minimum, or delete it."


class ProblemWords(NamedTuple):
    headline: str
    facts: str
    remedy: str


def problem_in_words(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    return _WORDERS[problem.kind](picture, problem, now)


def reason_of(view: JobView) -> Reason | None:
    return view.finding.reason if view.finding else None


def _never(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    first = problem.culprits[0]
    headline = f"{_who(problem.culprits)} never fits"
    if first.idle:
        headline += f", holds {units.amounts(first.job.requests, most=1) or 'quota'}"
    remedies = []
    if first.idle or problem.bystanders:
        remedies.append("Delete or suspend it to free the others.")
    if first.finding:
        remedies += [_remedy_for_never(first.finding.reason), remedy(first)]
    return ProblemWords(headline + _and_blocks(problem), situation(picture, first, now), units.sentences(*remedies))


def _remedy_for_never(reason: Reason) -> str:
    if isinstance(reason, NoNode) and reason.facts and not reason.facts.is_offered:
        return "Resubmit it with a resource that the nodes offer, or have them offer this one."
    if reason.cause_detail == "too-few-pods":
        return _FOR_TOO_FEW_PODS
    return _REMEDIES_FOR_NEVER.get(reason.cause, "")


def _blocked(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    first = problem.culprits[0]
    reason = reason_of(first)
    if isinstance(reason, MissingReference):
        fault, fix = f"names the missing {reason.noun} {reason.name}", "Create it, or fix the name and resubmit."
    elif isinstance(reason, Deactivated):
        fault, fix = "is suspended", "Resume it, or delete it."
    elif reason and reason.cause_detail == "too-few-pods":
        fault, fix = "has too few pods for its gang", _FOR_TOO_FEW_PODS
    else:
        fault, fix = "cannot start as it is", "Fix that, or delete it."
    return ProblemWords(f"{_who(problem.culprits)} {fault}{_and_blocks(problem)}", situation(picture, first, now), fix)


def _trouble(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    job = problem.culprits[0].job
    requests = requests_of(batch for view in problem.culprits for batch in view.job.live)
    held = units.amounts(requests, most=1) or "room"
    length = units.age(now - job.since)
    return ProblemWords(
        headline=f"{_who(problem.culprits)} has held {held} for {length} in {job.trouble}{_and_blocks(problem)}",
        facts=f"It does no work: {trouble_in_words(job.trouble)}.",
        remedy="Fix that and resubmit it, or delete it.",
    )


def _queue(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    first = problem.affected[0]
    match reason_of(first):
        case QueueMissing():
            state, fix = "does not exist", "Create it, or resubmit to a queue that exists."
        case QueueStopped():
            state, fix = "is stopped", "Resume or open it."
        case _:
            state, fix = "is inactive", "Fix its configuration."
    headline = f"queue {problem.subject} {state} and blocks {units.counted(len(problem.affected), 'job')}"
    return ProblemWords(headline, situation(picture, first, now), fix)


def _stalled(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    system = problem.subject or None
    stalls = [reason for reason in map(reason_of, problem.affected) if isinstance(reason, Stalled)]
    length = units.age(now - min((stall.clear_since for stall in stalls), default=now))
    jobs_fit = "1 job fits" if len(stalls) == 1 else f"{len(stalls):,} jobs fit"
    return ProblemWords(
        headline=f"nothing has been {verb_of(picture, system)} for {length} although {jobs_fit}",
        facts=situation(picture, problem.affected[0], now),
        remedy=f"Check that {actor_for_several(picture, system)} is running, and read its log.",
    )


def _has_pods_in_the_way(view: JobView) -> bool:
    """Under a quota, a pod counts before it has a node."""
    is_for_nodes = view.finding is not None and view.finding.cause == "nodes"
    return bool(view.job.placed_pods if is_for_nodes else view.job.live)


def _stuck(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    first = problem.affected[0]
    stuck, facts = f"{_jobs_in_queues(problem.affected)} stuck", situation(picture, first, now)
    if not problem.culprits and not _has_pods_in_the_way(first):
        return ProblemWords(f"{stuck}: no job that ends will free the room", facts, "Add room, or ask for less.")
    names = units.first_few((_who([view]) for view in problem.culprits), most=2) or "their own pods"
    fix = "Stop or shrink what holds it, or raise the limit."
    return ProblemWords(f"{stuck}: {names} will never free the room", facts, fix)


def _outage(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    devices = {resource: amount for resource, amount in problem.cost.items() if is_extended(resource)}
    headline = f"{units.amounts(devices or problem.cost, most=2)} are on cordoned, NotReady or unhealthy nodes"
    if not problem.cost:  # A node whose device plugin is down does not say how many devices it has.
        headline = "nodes or their device plugins are down"
    if problem.affected:
        headline += f", which strands {_jobs_in_queues(problem.affected)}"
    if not problem.nodes:
        facts = situation(picture, problem.affected[0], now)
        return ProblemWords(headline, facts, "Check the device plugin's pods on those nodes, and read their logs.")
    facts = f"Out of service: {units.first_few(problem.nodes, most=5)}."
    return ProblemWords(headline, facts, "Repair or uncordon them.")


def _overpromised(picture: Picture, problem: Problem, now: float) -> ProblemWords:
    assert problem.promised
    resource, promised, present = problem.promised
    promise = f"the {problem.subject} quotas promise {units.amount(resource, promised)}"
    return ProblemWords(
        headline=f"{promise}; the nodes have {units.number(resource, present)}",
        facts="Jobs can be admitted and then find no node.",
        remedy="Lower the quotas, or add nodes.",
    )


_WORDERS: Mapping[ProblemKind, Callable[[Picture, Problem, float], ProblemWords]] = {
    "never": _never,
    "blocked": _blocked,
    "trouble": _trouble,
    "queue": _queue,
    "stalled": _stalled,
    "stuck": _stuck,
    "outage": _outage,
    "overpromised": _overpromised,
}


def _who(views: Sequence[JobView]) -> str:
    """A job or a family, with its user. Of unrelated jobs, only the first is named."""
    first, *others = views
    job = first.job
    user = units.aside(job.user)
    if not others:
        return f"{job.namespace}/{job.name}{user}"
    if all(view.job.family == job.family for view in others):
        return f"{job.namespace}/{job.family.name} ×{len(views)}{user}"
    return f"{job.namespace}/{job.name}{user}, like {units.counted(len(others), 'other job')},"


def _jobs_in_queues(views: Sequence[JobView]) -> str:
    jobs = units.counted(len(views), "job")
    queues = {view.queue.title for view in views if view.queue}
    if not queues:
        return jobs
    where = queues.pop() if len(queues) == 1 else f"{len(queues)} queues"
    return f"{jobs} in {where}"


def _and_blocks(problem: Problem) -> str:
    bystanders = problem.bystanders
    return f" and blocks {_jobs_in_queues(bystanders)}" if bystanders else ""
