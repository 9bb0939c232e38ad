"""How many jobs run and wait in a queue, including those that only its status tells of."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ktop.model.job import Job
from ktop.model.queues import Line
from ktop.model.store import Store
from ktop.systems.kueue.objects import Standing
from ktop.systems.kueue.workload import WORKLOADS, Workload


class Unseen(NamedTuple):
    """Workloads that ktop cannot read. None when nothing says how many there are."""

    admitted: int | None = 0
    pending: int | None = 0


def unseen_workloads(store: Store, status: Standing, jobs: Iterable[Job], namespace: str | None = None) -> Unseen:
    is_readable = store.knows(WORKLOADS, namespace)
    if is_readable and not store.states[WORKLOADS].assumed:
        return Unseen()
    admitted = pending = 0
    for job in jobs:
        stages = [claim.stage for claim in job.claims if isinstance(claim, Workload)]
        if not stages and job.state != "finished" and not store.knows(WORKLOADS, job.namespace):
            stages = ["pending" if job.queued else "admitted"]
        admitted += sum(stage in ("admitted", "stopping") for stage in stages)
        pending += sum(stage in ("pending", "backoff") for stage in stages)

    def beyond(reported: int | None, seen: int) -> int | None:
        if reported is None:
            return 0 if is_readable else None
        return max(0, reported - seen)

    return Unseen(beyond(status.admitted, admitted), beyond(status.pending, pending))


def with_unseen(line: Line, unseen: Iterable[Unseen]) -> Line:
    for more in unseen:
        line = replace(line, running=_sum(line.running, more.admitted), waiting=_sum(line.waiting, more.pending))
    return line


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
