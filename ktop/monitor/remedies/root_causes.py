"""One remedy for each problem."""

from collections.abc import Hashable, Mapping, Sequence

from ktop.monitor.monitor import Monitor
from ktop.monitor.problems import Problem, ProblemKind
from ktop.monitor.remedies.case import Who
from ktop.monitor.remedies.cost import IsIdle, StopCosts, none_is_idle
from ktop.monitor.remedies.cover import MOST_STOPPED
from ktop.monitor.remedies.remedy import Remedy, remedy_in
from ktop.monitor.remedies.search import Search, case_of, tries_for
from ktop.monitor.what_if.changes import Stop, job_name
from ktop.monitor.what_if.outcome import Work, World, as_it_is

Fixes = Mapping[Hashable, Remedy]
"""By each problem's `key`."""

_TRIES_FOR_EACH = 4
# Who is asked first is whoever can remove the cause itself.
_ACTORS: Mapping[ProblemKind, tuple[Who, ...]] = {
    "never": ("you", "admin"),
    "blocked": ("you",),
    "queue": ("admin", "you"),
    "stuck": ("holder", "admin"),
    "outage": ("admin",),
}


def fixes_for(monitor: Monitor, problems: Sequence[Problem], now: float, is_idle: IsIdle = none_is_idle) -> Work[Fixes]:
    """The problems are taken in order, for as long as the tries last. It pauses after each try."""
    fixes: dict[Hashable, Remedy] = {}
    if not problems:
        return fixes
    world = as_it_is(monitor, now)
    yield
    costs = StopCosts(world.trial.durations(), is_idle, now)
    tries_left = tries_for(len(monitor.jobs))
    for problem in problems:
        if tries_left <= 0:
            break
        if problem.kind == "trouble":
            tries_left -= 1
            remedies = _stopping_its_culprits(world, problem, costs)
            yield
        elif problem.kind in _ACTORS and problem.affected and (case := case_of(world, _first_of(problem), costs)):
            search = Search(case, min(tries_left, _TRIES_FOR_EACH))
            yield from search.run(_ACTORS[problem.kind], first_only=True)
            tries_left -= search.tries
            remedies = search.remedies
        else:
            continue
        if remedies:
            fixes[problem.key] = remedies[0]
    return fixes


def _first_of(problem: Problem) -> str:
    """The job whose remedy is looked for."""
    is_its_own_fault = problem.kind in ("never", "blocked")
    return (problem.culprits if is_its_own_fault else problem.affected)[0].job.uid


def _stopping_its_culprits(world: World, problem: Problem, costs: StopCosts) -> list[Remedy]:
    """For jobs that hold room and do no work. Stopping them is a remedy only if another job gains."""
    jobs = world.trial.jobs
    culprits = [jobs[view.job.uid] for view in problem.culprits if view.job.uid in jobs]
    if not 0 < len(culprits) <= MOST_STOPPED or not all(map(costs.may_stop, culprits)):
        return []
    remedy = remedy_in(world, world.after([Stop(job_name(job, jobs.values())) for job in culprits]), uid="")
    return [remedy] if remedy.gains else []
