"""What comes of a list of changes."""

import dataclasses
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Estimate, JobView, Picture
from ktop.monitor.what_if.applying import Step, apply_change
from ktop.monitor.what_if.changes import Change
from ktop.monitor.what_if.starts import Starts, who_starts
from ktop.monitor.what_if.trial import Trial

T = TypeVar("T")
Work = Generator[None, None, T]
"""It pauses between small pieces, so that its thread can judge the cluster meanwhile, and then returns its result."""

# An estimate has moved if it differs by more than both of these. A controller's retry is uncertain by a few seconds.
_LEAST_MOVE_SECONDS = 10
_LEAST_MOVE_FRACTION = 0.02


def finished(work: Work[T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: T = end.value
            return result


class Effect(NamedTuple):
    """On one job."""

    before: JobView | None
    """None for a job that is submitted."""
    after: JobView | None
    """None for bare pods that are evicted, since nothing makes them again."""
    starts_now: bool
    """Every gate lets it through at once."""
    evicted: bool
    seems_to_start: bool = False
    """Those gates that ktop can read let it through at once. The others are its view's `unchecked`."""
    was_starting: bool = False
    held_at: str = ""
    """The system that stops it or may, although its verdict finds nothing in its way."""
    preempted_by: str = ""

    @property
    def view(self) -> JobView:
        view = self.after or self.before
        assert view
        return view


class World:
    """A trial that has been judged, and who starts in it. Nothing changes it any more."""

    def __init__(self, trial: Trial, steps: Sequence[Step] = ()) -> None:
        trial.settle(trial.now)
        self.trial = trial
        self.steps = tuple(steps)
        """All that led to it from the cluster as it is."""
        self.starts: Starts = who_starts(trial)

    def after(self, changes: Sequence[Change]) -> "World":
        """Raises KtopError for a change that makes no sense."""
        trial = Trial(self.trial, self.trial.now)
        return World(trial, [*self.steps, *(apply_change(trial, change) for change in changes)])


def as_it_is(monitor: Monitor, now: float) -> World:
    """The monitor may go on changing afterwards."""
    return World(Trial(monitor, now))


@dataclasses.dataclass(frozen=True, eq=False)
class WhatIf:
    steps: Sequence[Step]
    before: Picture
    after: Picture
    """The instant after the changes, before any scheduler has acted."""
    effects: Sequence[Effect]
    """One for each job whose outlook changes, apart from those that were stopped."""

    @cached_property
    def by_job(self) -> Mapping[str, Effect]:
        return {effect.view.job.uid: effect for effect in self.effects}


def what_if(monitor: Monitor, changes: Sequence[Change], now: float) -> Work[WhatIf]:
    """Raises KtopError for a change that makes no sense."""
    before = as_it_is(monitor, now)
    yield
    after = before.after(changes)
    yield
    yield from after.trial.estimating_beside(before.trial)
    pictures = [_picture(monitor, world.trial) for world in (before, after)]
    return WhatIf(after.steps, before=pictures[0], after=pictures[1], effects=effects_between(before, after))


def _picture(monitor: Monitor, trial: Trial) -> Picture:
    picture = dataclasses.replace(trial.picture(trial.now), jobs=trial.named_views())
    for subscriber in monitor.subscribers:
        picture = subscriber.added_to(picture)
    return picture


def effects_between(before: World, after: World) -> list[Effect]:
    return sorted(_effects(before, after), key=lambda effect: (effect.view.job.namespace, effect.view.job.name))


def _effects(before: World, after: World) -> Iterator[Effect]:
    old_views, new_views = before.trial.views, after.trial.named_views()
    evicted = after.trial.evicted | (after.starts.evicted.keys() - before.starts.evicted.keys())
    for uid in evicted - new_views.keys():
        yield Effect(old_views.get(uid), None, starts_now=False, evicted=True)
    for uid, new in new_views.items():
        old = old_views.get(uid)
        if not (new.finding or uid in evicted or (old and old.finding)):
            continue
        starts, was_starting = after.starts.includes(uid), before.starts.includes(uid)
        is_new = uid in after.trial.new_jobs
        is_same = old is not None and _outlook(old) == _outlook(new) and starts == was_starting
        estimates = before.trial.estimates.get(uid), after.trial.estimates.get(uid)
        if is_new or uid in evicted or not is_same or has_moved(*estimates, after.trial.now):
            yield Effect(
                before=old,
                after=new,
                starts_now=uid in after.starts.proved,
                evicted=uid in evicted,
                seems_to_start=starts,
                was_starting=was_starting,
                held_at=after.starts.held_at.get(uid, ""),
                preempted_by=after.starts.evicted.get(uid, ""),
            )


def _outlook(view: JobView) -> tuple[object, ...]:
    verdict = (view.finding.verdict, view.finding.cause) if view.finding else None
    return view.job.state, view.queue, view.position, verdict


def has_moved(old: Estimate | None, new: Estimate | None, now: float) -> bool:
    if not (old and new):
        return old is not new
    return abs(new.likely - old.likely) > max(_LEAST_MOVE_SECONDS, _LEAST_MOVE_FRACTION * (old.likely - now))
