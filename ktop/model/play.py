"""Plays any system forward. Verdicts, positions and estimates are all readings of this."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, Literal

from ktop.model.scheduler import Progress, Scheduler, Stays, W


@dataclass
class Moves:
    """What a scheduler did before it could do no more."""

    admitted: dict[Hashable, tuple[str, ...]] = field(default_factory=dict)
    """The key of each waiter that got room, with the jobs that it preempted for that."""
    started: list[str] = field(default_factory=list)
    evicted: list[str] = field(default_factory=list)


def schedule(scheduler: Scheduler[W], now: float, only_those_that: Stays | None = None) -> Moves:
    """Admits whatever the scheduler would at this moment.

    With `only_those_that`, the other jobs are admitted too, but end at once and so take no room.
    """
    moves = Moves()
    for waiter in scheduler.order(now):
        if not scheduler.fits(waiter):
            scheduler.refuse(waiter)
            continue
        victims = scheduler.victims(waiter)
        if only_those_that and not only_those_that(waiter.job):
            scheduler.pass_through(waiter, now)
            progress = Progress.STARTED
        else:
            for victim in victims:
                scheduler.evict(victim)
                moves.evicted.append(victim.job)
            progress = scheduler.admit(waiter, now)
        if progress is not Progress.ENQUEUED:
            moves.admitted.setdefault(waiter.key, tuple(victim.job for victim in victims))
        if progress is Progress.STARTED:
            moves.started.append(waiter.job)
    return moves


def positions_in(scheduler: Scheduler[W]) -> dict[Hashable, int]:
    """By each waiter's key, counting from 1."""
    return {waiter.key: position for line in scheduler.lines() for position, waiter in enumerate(line, 1)}


class Play(Generic[W]):
    """What happens if nobody acts and nothing is submitted: jobs start and end until only those that stay are left."""

    def __init__(self, scheduler: Scheduler[W], stays: Stays, now: float) -> None:
        self.end = scheduler
        """The scheduler as the play leaves it."""
        self.admitted_now = schedule(scheduler, now).admitted
        self.admitted = set(self.admitted_now)
        for _ in range(scheduler.exact_rounds):
            if not (scheduler.release_all_but(stays) and scheduler.order_matters(stays)):
                break
            self.admitted.update(schedule(scheduler, now).admitted)
        scheduler.release_all_but(stays)
        if not scheduler.allows_overtaking:
            self.admitted.update(scheduler.pass_all_through(stays))
            self.admitted.update(schedule(scheduler, now, only_those_that=stays).admitted)

    def starts_now(self, waiter: W) -> bool:
        return waiter.key in self.admitted_now

    def verdict(self, waiter: W) -> Literal["starts", "stuck"]:
        """For a waiter that would fit if nothing were in its way. Where jobs may overtake, it need not be in line."""
        if waiter.key in self.admitted or (self.end.allows_overtaking and self.end.fits_alone(waiter)):
            return "starts"
        return "stuck"
