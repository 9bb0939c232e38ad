"""Tries candidates, follows up those that were not enough, and trims those that work.

The search is bounded by counting its tries and not by the clock, so that it finds the same on any machine.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.model.doubts import CannotRead
from ktop.model.placement import NODES_SYSTEM
from ktop.monitor.monitor import Monitor
from ktop.monitor.remedies.admin import admins_candidates
from ktop.monitor.remedies.case import Candidate, Case, Who
from ktop.monitor.remedies.combining import combined, undoes
from ktop.monitor.remedies.cost import IsIdle, StopCosts, none_is_idle
from ktop.monitor.remedies.cover import MOST_STOPPED
from ktop.monitor.remedies.holders import holders_candidates
from ktop.monitor.remedies.owner import owners_candidates
from ktop.monitor.remedies.quota_room import is_about_quota
from ktop.monitor.remedies.remedy import Remedies, Remedy, Untried, remedy_in, who_makes
from ktop.monitor.what_if.changes import Change, SetPods, SetQuota, Stop
from ktop.monitor.what_if.outcome import Work, World, as_it_is
from ktop.monitor.what_if.resubmission import submitted_objects

# A try costs in proportion to the cluster, so a larger one gets fewer.
_MOST_TRIES, _FEWEST_TRIES = 60, 4
_JOBS_TIMES_TRIES = 40_000
_MOST_ROUNDS = 5
_MOST_FOLLOW_UPS = 3
_CANDIDATES: Mapping[Who, Callable[[Case], Iterator[Candidate]]] = {
    "you": owners_candidates,
    "holder": holders_candidates,
    "admin": admins_candidates,
}
EVERYONE: tuple[Who, ...] = ("you", "holder", "admin")
Changes = tuple[Change, ...]


def tries_for(jobs: int) -> int:
    return max(_FEWEST_TRIES, min(_MOST_TRIES, _JOBS_TIMES_TRIES // max(1, jobs)))


def remedies_for(
    monitor: Monitor, uid: str, now: float, is_idle: IsIdle = none_is_idle, most_tries: int | None = None
) -> Work[Remedies]:
    """None are found for a job that is not waiting, or that starts as it is. It pauses after each try."""
    view = monitor.views.get(uid)
    if not (view and view.finding):
        return Remedies()
    world = as_it_is(monitor, now)
    yield
    if not (case := case_of(world, uid, StopCosts(world.trial.durations(), is_idle, now))):
        return Remedies()
    search = Search(case, most_tries or tries_for(len(monitor.jobs)))
    yield from search.run(EVERYONE)
    return Remedies(search.remedies, search.untried(), search.tries)


def case_of(world: World, uid: str, costs: StopCosts) -> Case | None:
    """None where no change to the job, its rivals or its queue is what it waits for."""
    view = world.trial.views.get(uid)
    if not (view and view.finding) or world.starts.includes(uid) or view.finding.cause in ("loading", "stalled"):
        return None
    return Case(world, uid, must_start_now=view.finding.verdict in ("starts", "unknown"), costs=costs)


class _Attempt(NamedTuple):
    candidate: Candidate
    earlier: Changes = ()
    """Those that it follows up."""
    round: int = 1

    @property
    def changes(self) -> Changes:
        return combined(self.earlier, self.candidate.changes)


class Search:
    def __init__(self, case: Case, most_tries: int) -> None:
        self.tries = 0
        self.remedies: list[Remedy] = []
        self._case = case
        self._most_tries = most_tries
        self._outcomes: dict[frozenset[tuple[str, str]], Remedy | None] = {}
        self._last_resorts: deque[_Attempt] = deque()
        """Follow-ups that need another sort of change as well."""
        self._met_unknown = False
        self._ran_out = False

    def run(self, actors: Sequence[Who], first_only: bool = False) -> Work[None]:
        """The actors take turns, so that each gets a try even where there are few."""
        lanes = [deque(map(_Attempt, _CANDIDATES[who](self._case))) for who in actors]
        working: list[_Attempt] = []
        # A third of the tries is kept for trimming what is found.
        while self.tries < self._most_tries - self._most_tries // 3 * bool(working) and not (first_only and working):
            lanes = [lane for lane in lanes if lane] or [self._next_resort(working)]
            if not lanes[0]:
                break
            lane = lanes[0] if first_only else lanes.pop(0)
            attempt = lane.popleft()
            if _key(attempt.changes) not in self._outcomes:
                failed = self._try(attempt.changes)
                if self._outcomes[_key(attempt.changes)]:
                    working.append(attempt)
                elif failed and attempt.round < _MOST_ROUNDS:
                    lane.extendleft(reversed(self._follow_ups(attempt, failed)))
                yield
            if not first_only:
                lanes.append(lane)
        self._ran_out = any(lanes)
        trimmed = []
        for attempt in working:
            trimmed.append((yield from self._trimmed(attempt)))
        self.remedies = sorted(_without_repeats(filter(None, trimmed)), key=self._stops_only_idle_jobs, reverse=True)

    def _stops_only_idle_jobs(self, remedy: Remedy) -> bool:
        """Such a remedy comes first, since it loses no work and ends a waste."""
        is_only_stops = len(remedy.stopped) == len(remedy.steps)
        return is_only_stops and not remedy.loses and all(map(self._case.costs.is_idle, remedy.stopped))

    def _next_resort(self, working: Sequence[_Attempt]) -> deque[_Attempt]:
        """A combination is worth trying only for an actor who has no remedy yet, and across actors if nobody has."""
        served = {who_makes(attempt.changes) for attempt in working}
        while self._last_resorts:
            attempt = self._last_resorts.popleft()
            actors = {who_makes(attempt.earlier), who_makes(attempt.candidate.changes)}
            if not served or (len(actors) == 1 and not actors & served):
                return deque([attempt])
        return deque()

    def _try(self, changes: Changes) -> Case | None:
        """Notes the outcome. If they do not work, it returns the job as they leave it."""
        self.tries += 1
        self._outcomes[_key(changes)] = None
        uid = self._case.job.uid
        try:
            world = self._case.world.after(changes)
        except KtopError:
            return None  # The cluster would refuse it, or the job's kind does not allow it.
        view = world.trial.views.get(uid)
        if not (view and view.finding):
            return None
        case = self._case.in_world(world)
        if not case.is_solved:
            self._met_unknown |= case.finding.verdict == "unknown"
            return case
        self._outcomes[_key(changes)] = remedy_in(self._case.world, world, uid)
        return None

    def _follow_ups(self, attempt: _Attempt, failed: Case) -> list[_Attempt]:
        """Those that are more of the same. The others are put by."""
        instead = attempt.candidate.instead
        if larger := list(instead(failed)) if instead else []:
            return [_Attempt(candidate, attempt.earlier, attempt.round + 1) for candidate in larger]
        changes = attempt.changes
        same = []
        for who in sorted(EVERYONE, key=lambda who: who != who_makes(changes)):
            candidates = (each for each in _CANDIDATES[who](failed) if not undoes(changes, each.changes))
            for candidate in islice(candidates, _MOST_FOLLOW_UPS):
                follow_up = _Attempt(candidate, changes, attempt.round + 1)
                if sum(isinstance(change, Stop) for change in follow_up.changes) > MOST_STOPPED:
                    continue
                is_same_setting = len(follow_up.changes) == len(changes)
                if who == who_makes(changes) and (who != "you" or is_same_setting):
                    same.append(follow_up)
                else:
                    self._last_resorts.append(follow_up)
        return same

    # Trimming

    def _works(self, changes: Changes) -> Work[Remedy | None]:
        if _key(changes) not in self._outcomes:
            self._try(changes)
            yield
        return self._outcomes[_key(changes)]

    def _trimmed(self, attempt: _Attempt) -> Work[Remedy | None]:
        """Without any change that can be left out, and with the most pods that work."""
        changes = attempt.changes
        # Quotas that were raised in one go were each found short.
        may_have_spare = bool(attempt.earlier) or not all(isinstance(change, SetQuota) for change in changes)
        untested = list(changes) if may_have_spare and len(changes) > 1 else []
        while untested and self.tries < self._most_tries:
            left_out = untested.pop()
            fewer = tuple(change for change in changes if change is not left_out)
            if (yield from self._works(fewer)):
                changes = fewer
                untested = list(changes) if len(changes) > 1 else []
        # The arithmetic gives a set with none to spare, but a set that was put together from several may have some.
        if untested and attempt.earlier and any(isinstance(change, Stop) for change in changes):
            self._ran_out = True
            return None
        changes = yield from self._with_the_most_pods(changes)
        return self._outcomes[_key(changes)]

    def _with_the_most_pods(self, changes: Changes) -> Work[Changes]:
        if not (fewer := next((change for change in changes if isinstance(change, SetPods)), None)):
            return changes
        works, fails = fewer.count, self._case.job.pod_count
        count = works + 1  # The arithmetic is nearly always right, which one try shows.
        while works + 1 < fails and self.tries < self._most_tries:
            more = tuple(replace(each, count=count) if isinstance(each, SetPods) else each for each in changes)
            if (yield from self._works(more)):
                works, changes = count, more
            else:
                fails = count
            count = (works + fails) // 2
        return changes

    def untried(self) -> list[Untried]:
        case, finding = self._case, self._case.finding
        is_reported = finding.evidence == "reported" and is_about_quota(case)
        is_unreadable = isinstance(finding.doubt, CannotRead) or is_reported
        gaps: dict[Untried, bool] = {
            "job": not submitted_objects(case.job),
            "holders": finding.holders.unseen,
            "quota": is_unreadable and finding.cause != "nodes" and finding.system != NODES_SYSTEM,
            "nodes": not case.placement.sees_use,
            "unknown": self._met_unknown,
            "more": self._ran_out,
        }
        return [gap for gap, applies in gaps.items() if applies]


def _key(changes: Iterable[Change]) -> frozenset[tuple[str, str]]:
    return frozenset(change.arguments for change in changes)


def _without_repeats(remedies: Iterable[Remedy]) -> list[Remedy]:
    """A remedy that has all the changes of a smaller one adds nothing."""
    kept: list[Remedy] = []
    for remedy in sorted(remedies, key=lambda remedy: len(remedy.steps)):
        if not any(_key(other.changes) <= _key(remedy.changes) for other in kept):
            kept.append(remedy)
    return sorted(kept, key=lambda remedy: remedy.harm)
