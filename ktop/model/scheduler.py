"""What a system supplies so that it can be played forward: its order, admission, release and victims."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Generic, Protocol, TypeVar

Stays = Callable[[str], bool]
"""Whether the job with this uid never gives its room back."""


class Waiter(Protocol):
    """What a scheduler admits: a Workload, a PodGroup, or a job's next pods."""

    @property
    def job(self) -> str:
        """The uid of its job."""

    @property
    def key(self) -> Hashable:
        """Tells it from the scheduler's other waiters, and stays the same if it is evicted and requeued."""


W = TypeVar("W", bound=Waiter)


class Progress(Enum):
    """How far an admission takes a job."""

    ENQUEUED = auto()
    """Room is reserved, and the scheduler must try it once more before any pod runs."""
    STARTED = auto()
    GREW = auto()
    """A job that already runs gets more pods."""


class Scheduler(ABC, Generic[W]):
    """A private copy of one scope's state, which `model/play.py` changes as the real scheduler would."""

    exact_rounds = 30
    """How many waves of jobs are played in full. Later jobs are tried against only what never leaves."""
    allows_overtaking = True
    """False if a waiter that cannot start may keep others back, so that none can be judged alone."""
    next_attempt: float | None = None
    """Set by `order` when a waiter fits and will not be tried before that time."""

    @abstractmethod
    def order(self, now: float) -> Iterator[W]:
        """The waiters as the scheduler tries them, until it can admit no more.

        Each is admitted or refused before the next is asked for, so the order may depend on what came before.
        """

    @abstractmethod
    def fits(self, waiter: W) -> bool:
        """Whether it would be admitted now, once its victims are gone."""

    @abstractmethod
    def admit(self, waiter: W, now: float) -> Progress:
        """Takes it out of the line, and charges it."""

    @abstractmethod
    def holders(self) -> Collection[str]:
        """The uids of the jobs that hold room and can end."""

    @abstractmethod
    def release(self, job: str) -> None:
        """The job ends, and gives back what it holds."""

    def lines(self) -> Iterable[Sequence[W]]:
        """Each queue's waiters in the order of their positions. A system that keeps no order has none."""
        return ()

    def refuse(self, waiter: W) -> None:
        """Told of each waiter that was tried and does not fit."""
        return

    def victims(self, waiter: W) -> Sequence[W]:
        """What must be evicted for a waiter that fits."""
        return ()

    def evict(self, victim: W) -> None:
        """Releases it, and puts it back in line."""
        raise NotImplementedError

    def submit(self, uid: str, like: str, now: float) -> None:
        """Adds a job that asks what another does. Estimates use it for the jobs that have yet to be submitted."""
        return

    def fits_alone(self, waiter: W) -> bool:
        """Whether it would get all the way to running beside the present holders, if nobody else were waiting."""
        return self.fits(waiter)

    def pass_through(self, waiter: W, now: float) -> None:
        """Admits a job that ends at once, and so neither takes room nor evicts anyone."""
        self.admit(waiter, now)
        self.release(waiter.job)

    def pass_all_through(self, stays: Stays) -> Iterable[Hashable]:
        """Where their order cannot matter, passes all that fit through in one step. Returns their keys."""
        return ()

    def release_all_but(self, stays: Stays) -> bool:
        """Ends every holder that can end, and returns whether there was any."""
        leaving = [job for job in self.holders() if not stays(job)]
        for job in leaving:
            self.release(job)
        return bool(leaving)

    def order_matters(self, stays: Stays) -> bool:
        """False once the order of the remaining starts cannot change who starts, which ends the waves early."""
        return True
