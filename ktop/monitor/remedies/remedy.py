"""A remedy that has been tried and works, with what it does to other jobs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ktop.model.findings import NEEDS_A_PERSON, SEVERITY
from ktop.monitor.remedies.case import Who
from ktop.monitor.what_if import changes
from ktop.monitor.what_if.applying import Step
from ktop.monitor.what_if.changes import Change
from ktop.monitor.what_if.outcome import Effect, World, effects_between

Untried = Literal["job", "holders", "quota", "nodes", "unknown", "more"]
"""What could not be tried: changing the `job` itself, stopping `holders` that are out of sight, changing a `quota` or
`nodes` that cannot be read, changes whose outcome is `unknown`, and `more` than the search had tries for."""
_LEAST_TO_MOST_HARM: tuple[Who, ...] = ("you", "admin", "holder")


class Remedy(NamedTuple):
    uid: str
    """Of the job that it is for. Empty where it is for all that are held up by the jobs which it stops."""
    steps: Sequence[Step]
    starts_now: bool
    """Otherwise the job then starts in its turn."""
    unchecked: tuple[str, ...]
    """The systems that could not be read, and may yet hold the job back."""
    gains: Sequence[str]
    """The uids of the other jobs that then start now, or start at all."""
    loses: Sequence[str]
    """Those of the other jobs that are evicted or worse off, apart from any that it stops."""

    @property
    def changes(self) -> list[Change]:
        return [step.change for step in self.steps]

    @property
    def who(self) -> Who:
        return who_makes(self.changes)

    @property
    def stopped(self) -> list[str]:
        return [change.job.uid for change in self.changes if isinstance(change, changes.Stop)]

    @property
    def frees(self) -> int:
        return len(self.gains) + bool(self.uid)

    @property
    def harm(self) -> tuple[int, int, bool, int]:
        set_back = len(self.stopped) + len(self.loses)
        return set_back, _LEAST_TO_MOST_HARM.index(self.who), not self.starts_now, len(self.steps)


class Remedies(NamedTuple):
    found: Sequence[Remedy] = ()
    """The least harmful first."""
    untried: Sequence[Untried] = ()
    tries: int = 0


def who_makes(all_changes: Sequence[Change]) -> Who:
    """Of those who must act, the one who is furthest from the job's owner."""
    if any(map(_needs_an_admin, all_changes)):
        return "admin"
    return "holder" if any(isinstance(change, changes.Stop) for change in all_changes) else "you"


def _needs_an_admin(change: Change) -> bool:
    if isinstance(change, changes.Patch):
        return change.kind.role != "part"
    return isinstance(change, changes.SetQuota | changes.ResumeQueue | changes.AddNodes | changes.Uncordon)


def remedy_in(before: World, after: World, uid: str) -> Remedy:
    others = [effect for effect in effects_between(before, after) if effect.view.job.uid != uid]
    return Remedy(
        uid=uid,
        steps=after.steps,
        starts_now=after.starts.includes(uid),
        unchecked=after.trial.views[uid].unchecked if uid else (),
        gains=[effect.view.job.uid for effect in others if _gains(effect)],
        loses=[effect.view.job.uid for effect in others if _loses(effect)],
    )


def _gains(effect: Effect) -> bool:
    before, after = (view and view.finding for view in (effect.before, effect.after))
    is_freed = bool(before and after and before.verdict in NEEDS_A_PERSON and after.verdict == "starts")
    return not effect.evicted and (is_freed or (effect.seems_to_start and not effect.was_starting))


def _loses(effect: Effect) -> bool:
    before, after = (view and view.finding for view in (effect.before, effect.after))
    is_worse = bool(
        before and after and after.verdict in NEEDS_A_PERSON and SEVERITY[after.verdict] > SEVERITY[before.verdict]
    )
    return effect.evicted or is_worse or (effect.was_starting and not effect.seems_to_start)
