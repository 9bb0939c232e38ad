"""How many jobs run and wait in a queue, including those that only its status tells of."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ktop.model.job import Job
from ktop.model.queues import QueueJobs
from ktop.model.store import Store
from ktop.systems.kueue.objects import ReportedStatus
from ktop.systems.kueue.workload import WORKLOADS, workloads_among


class UnseenWorkloads(NamedTuple):
    """How many a queue has that ktop cannot read. A count is None if nothing tells it."""

    admitted: int | None = 0
    pending: int | None = 0


def unseen_workloads(
    store: Store, status: ReportedStatus, jobs: Iterable[Job], namespace: str | None = None
) -> UnseenWorkloads:
    is_readable = store.knows(WORKLOADS, namespace)
    if is_readable and not store.states[WORKLOADS].assumed:
        return UnseenWorkloads()
    admitted = pending = 0
    for job in jobs:
        if workloads := workloads_among(job.system_objects):
            admitted += sum(1 for workload in workloads if workload.counts_as_admitted)
            pending += sum(1 for workload in workloads if workload.counts_as_pending)
        elif job.state != "finished" and not store.knows(WORKLOADS, job.namespace):
            # The job is in sight although its Workload is not, and must not be counted twice.
            if job.queued:
                pending += 1
            else:
                admitted += 1
    return UnseenWorkloads(
        admitted=_beyond_those_seen(status.admitted, admitted, is_readable),
        pending=_beyond_those_seen(status.pending, pending, is_readable),
    )


def _beyond_those_seen(reported: int | None, seen: int, is_readable: bool) -> int | None:
    if reported is None:
        return 0 if is_readable else None
    return max(0, reported - seen)


def with_unseen(jobs: QueueJobs, unseen: Iterable[UnseenWorkloads]) -> QueueJobs:
    for more in unseen:
        jobs = replace(jobs, running=_sum(jobs.running, more.admitted), waiting=_sum(jobs.waiting, more.pending))
    return jobs


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
