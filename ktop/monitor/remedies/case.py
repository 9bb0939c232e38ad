"""A waiting job in one world, and the changes that are worth trying for it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from ktop.model.editor import Editor
from ktop.model.findings import Finding
from ktop.model.placement import Placement
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.picture import JobView
from ktop.monitor.remedies.cost import StopCosts
from ktop.monitor.what_if.changes import Change, JobName, job_name
from ktop.monitor.what_if.outcome import World

Who = Literal["you", "holder", "admin"]


class Candidate(NamedTuple):
    changes: tuple[Change, ...]
    instead: "Callable[[Case], Iterable[Candidate]] | None" = None
    """Given the job as these changes leave it, a larger dose of the same to try in their place."""


class Case:
    def __init__(self, world: World, uid: str, must_start_now: bool, costs: StopCosts) -> None:
        self.world = world
        self.trial = world.trial
        self.store = world.trial.store
        self.view = world.trial.views[uid]
        self.job = self.view.job
        self.must_start_now = must_start_now
        """Otherwise it is enough that it starts at all."""
        self.costs = costs

    def of(self, uid: str) -> "Case":
        """Another job in the same world."""
        return Case(self.world, uid, self.must_start_now, self.costs)

    def in_world(self, world: World) -> "Case":
        return Case(world, self.job.uid, self.must_start_now, self.costs)

    @property
    def is_solved(self) -> bool:
        if self.world.starts.includes(self.job.uid):
            return True
        return not self.must_start_now and self.finding.verdict == "starts"

    @cached_property
    def finding(self) -> Finding:
        """What is in its way. A job that its queue is about to admit may be held up by a gate further in."""
        uid = self.job.uid
        assert self.view.finding, "only a waiting job has a case"
        held_at = self.world.starts.held_at.get(uid)
        findings = (each.findings[uid] for each in self.trial.judgements_of(uid) if uid in each.findings)
        return next((each for each in findings if held_at and each.system == held_at), self.view.finding)

    @cached_property
    def editor(self) -> Editor:
        """That of the system which holds it back."""
        return next((each.editor for each in self.trial.systems if each.name == self.finding.system), Editor())

    @cached_property
    def placement(self) -> Placement:
        return Placement(self.store)

    @cached_property
    def name(self) -> JobName:
        return self.name_of(self.job.uid)

    def name_of(self, uid: str) -> JobName:
        return job_name(self.trial.jobs[uid], self.trial.jobs.values())

    def queues_upwards(self, key: QueueKey | None) -> list[Queue]:
        """The queue and those above it, nearest first."""
        path: dict[QueueKey, Queue] = {}
        while key and key in self.trial.queues and key not in path:
            path[key] = self.trial.queues[key]
            key = path[key].parent
        return list(path.values())

    def stays(self, holder: JobView) -> bool:
        """Whether it never gives its room back."""
        is_listed = any(holding.uid == holder.job.uid for holding in self.finding.holders.staying)
        return is_listed or holder.job.stays(cannot_run=holder.idle and holder.needs_a_person)
