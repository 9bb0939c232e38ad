"""Judges the Workflows that wait for a mutex or a semaphore."""

from collections import defaultdict
from collections.abc import Sequence

from ktop.kube.owner import PARALLELISM, AwaitedLock
from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding, worst
from ktop.model.job import Job
from ktop.model.system import Context
from ktop.systems.workflows import wording

NAME = "workflows"


class LockJudge:
    def __init__(self, jobs: Sequence[Job], context: Context) -> None:
        self._context = context
        self._waiters = [job for job in jobs if job.waits and job.locks.awaited]
        self._holders: defaultdict[str, list[Job]] = defaultdict(list)
        """By lock, with one entry for each place that a job has in it."""
        for job in jobs:
            for name in job.locks.held:
                self._holders[name].append(job)
        self._held_for_good = self._locks_held_for_good()
        self._findings: dict[AwaitedLock, Finding] = {}

    def findings(self) -> dict[str, Finding]:
        findings = {}
        for job in self._waiters:
            if finding := worst(map(self._finding, job.locks.awaited)):
                findings[job.uid] = finding.apart_from(job.uid)
        return findings

    def _locks_held_for_good(self) -> set[str]:
        """Starts from every lock whose holders are all in sight, and frees those of which one holder can go on.

        What is left includes the locks of Workflows that wait for each other.
        """
        awaited = {lock for job in self._waiters for lock in job.locks.awaited}
        full = {lock.name for lock in awaited if lock.size and len(self._holders[lock.name]) >= lock.size}
        while freed := {name for name in full if any(self._can_go_on(job, full) for job in self._holders[name])}:
            full -= freed
        return full

    def _can_go_on(self, holder: Job, held_for_good: set[str]) -> bool:
        if holder.time_limit:
            return True
        if holder.suspended or self._context.stays(holder):
            return False
        # With a lock that it both holds and awaits, its own steps are taking turns.
        lacking = {lock.name for lock in holder.locks.awaited}.difference(holder.locks.held)
        return holder.state != "waiting" or lacking.isdisjoint(held_for_good)

    def _finding(self, lock: AwaitedLock) -> Finding:
        if lock not in self._findings:
            self._findings[lock] = self._worked_out(lock)
        return self._findings[lock]

    def _worked_out(self, lock: AwaitedLock) -> Finding:
        if lock.name == PARALLELISM:
            return Finding("starts", wording.Postponed(), system=NAME)
        holders = {job.uid: job.name for job in self._holders[lock.name]}
        if not holders:
            # The holder may be in another namespace or cluster, or Argo may have lost track of the lock.
            reason = wording.WaitsForLock(lock.name, lock.holders)
            return Finding("unknown", reason, system=NAME, evidence="reported", doubt=CannotRead(wording.LOCK_HOLDER))
        is_held_for_good = lock.name in self._held_for_good
        return Finding(
            verdict="stuck" if is_held_for_good else "starts",
            reason=wording.WaitsForLock(lock.name, tuple(holders.values()), is_held_for_good),
            system=NAME,
            blockers=tuple(holders),
        )
