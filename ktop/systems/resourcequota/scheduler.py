"""A namespace played forward. Nobody is woken when quota is freed: the first controller to retry gets it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ktop.model.job import Job
from ktop.model.scheduler import Progress, Scheduler
from ktop.model.system import UNSEEN
from ktop.systems.resourcequota.charges import Charges, NamespaceCharges, outlasts_the_job
from ktop.systems.resourcequota.objects import POD_OBJECTS

JOB_LONGEST_PAUSE = 60
# A retry that is due at this very moment must not be passed over because of rounding.
_ROUNDING_SECONDS = 0.01


@dataclass(frozen=True)
class Retries:
    """When a controller tries again to create a refused pod."""

    since: float
    last_try: float
    longest_pause: float

    def next_try(self, after: float) -> float:
        """Each pause is twice the last, which makes it as long as the whole wait so far."""
        time = self.last_try
        while time < after and time - self.since + 1 < self.longest_pause:
            time += max(1, time - self.since + 1)
        full_pauses = max(0, -((time - after) // self.longest_pause))
        return time + full_pauses * self.longest_pause


@dataclass(frozen=True)
class PodCreation:
    """The pods that a job's controller must create for it to go on."""

    job: str
    need: Charges
    retries: Retries | None = None
    """None where it does not matter when they are tried."""
    rest: Charges = field(default_factory=dict)
    """What its other pods take as soon as these are in."""

    @property
    def key(self) -> str:
        return self.job


class QuotaScheduler(Scheduler[PodCreation]):
    def __init__(self, charges: NamespaceCharges, jobs: Mapping[str, Job], waiters: Iterable[PodCreation]) -> None:
        self.room = Counter(charges.hard)
        self.room.subtract(charges.used)
        self.waiting = {waiter.job: waiter for waiter in waiters}
        self.held = {**charges.held, UNSEEN: charges.unseen}
        self._examples = charges.held | {waiter.job: waiter.need for waiter in self.waiting.values()}
        self._jobs = jobs

    def order(self, now: float) -> Iterator[PodCreation]:
        def next_try(waiter: PodCreation) -> float:
            return waiter.retries.next_try(now - _ROUNDING_SECONDS) if waiter.retries else now

        self.next_attempt = None
        tries = sorted((next_try(waiter), job) for job, waiter in self.waiting.items() if self.fits(waiter))
        for time, job in tries:
            waiter = self.waiting[job]
            if time > now and self.fits(waiter):
                self.next_attempt = time
                return
            yield waiter

    def fits(self, waiter: PodCreation) -> bool:
        return all(amount <= self.room[limit] for limit, amount in waiter.need.items())

    def admit(self, waiter: PodCreation, now: float) -> Progress:
        del self.waiting[waiter.job]
        held = Counter(self.held.get(waiter.job, {}))
        for charges in (waiter.need, waiter.rest):
            self.room.subtract(charges)
            held.update(charges)
        self.held[waiter.job] = held
        return Progress.STARTED

    def holders(self) -> Collection[str]:
        return list(self.held)

    def release(self, job: str) -> None:
        known = self._jobs.get(job)
        for limit, amount in self.held.pop(job, {}).items():
            if not (known and outlasts_the_job(limit, known)):
                self.room[limit] += amount

    def release_part(self, job: str, charges: Charges) -> None:
        """Of a holder that stays. Its pods may still be counted as objects once they have ended."""
        for limit, amount in charges.items():
            if not limit.counts_objects:
                self.room[limit] += amount
                self.held[job] = {**self.held[job], limit: self.held[job][limit] - amount}

    def submit(self, uid: str, like: str, now: float) -> None:
        if need := self._examples.get(like):
            self.waiting[uid] = PodCreation(uid, need, Retries(now, now, JOB_LONGEST_PAUSE))


class TimedQuotaScheduler(QuotaScheduler):
    """For estimates. A finished pod counts until it is cleaned up, and ktop does not know when that will be."""

    def release(self, job: str) -> None:
        held = self.held.get(job, {})
        self.held[job] = {limit: amount for limit, amount in held.items() if limit.key != POD_OBJECTS}
        super().release(job)
