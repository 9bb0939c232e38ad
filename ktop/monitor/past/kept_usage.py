"""Usage from the records of jobs, counted as from a recording: only for the times that were watched."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from ktop.kube.kind import FORBIDDEN, KindState
from ktop.model.queues import QueueKey
from ktop.monitor.coverage import Coverage
from ktop.monitor.past.watching import Period, watched
from ktop.monitor.usage import JobUsage, Reserved, Usage, is_gpu
from ktop.sources.history.entries import Span
from ktop.sources.history.job_record import JobRecord
from ktop.sources.history.stretches import clipped, totals

_NOT_WATCHED = "not watched"


def usage_of_records(name: str, records: Iterable[JobRecord], spans: Sequence[Span], period: Period, by: str) -> Usage:
    """A period that starts at 0 starts when watching did."""
    since, until = period
    within = [span._replace(start=max(since, span.start), end=min(until, span.end)) for span in spans]
    within = [span for span in within if span.start < span.end]
    start = since or min((span.start for span in within), default=until)

    @cache
    def periods_in(namespace: str) -> list[Period]:
        return watched((span for span in within if span.saw_pods), namespace)

    jobs = [
        _job_usage(record, periods_in(record.namespace), (start, until), by)
        for record in records
        if within and record.submitted <= until and (record.finished or record.last_seen) >= start
    ]
    return Usage(name, _coverage(within, start, until), jobs)


def _coverage(spans: Sequence[Span], start: float, end: float) -> Coverage:
    coverage = Coverage()
    waiting = sorted(spans, key=lambda span: span.start, reverse=True)
    active: list[Span] = []
    for began, ended in pairwise(sorted({start, end, *(time for span in spans for time in (span.start, span.end))})):
        while waiting and waiting[-1].start <= began:
            active.append(waiting.pop())
        active = [span for span in active if span.end > began]
        if active:
            coverage.add(began, ended, _pods_state(active), was_recorded=True)
        else:
            coverage.add_gap(began, ended, _NOT_WATCHED)
    return coverage


def _pods_state(spans: Sequence[Span]) -> KindState:
    scopes = [span.namespaces for span in spans if span.saw_pods]
    if not scopes:
        return FORBIDDEN
    if None in scopes:
        return KindState("synced")
    return KindState("synced", namespaces=tuple(sorted({name for scope in scopes for name in scope or ()})))


def _job_usage(record: JobRecord, seen: Sequence[Period], period: Period, by: str) -> JobUsage:
    start, end = period
    seconds = totals(clipped(record.held, seen))
    gpu_use = totals(clipped(record.gpu_use, seen))
    # Only GPUs that count in GPU-hours count as measured, so that the two can be compared.
    reserved_gpus = sum(amount for resource, amount in seconds.items() if is_gpu(resource))
    measured = min(reserved_gpus, gpu_use.get("measured", 0))
    busy = measured * gpu_use["busy"] / gpu_use["measured"] if measured else 0
    queue = record.request.queue
    return JobUsage(
        namespace=record.namespace,
        user=record.user,
        queue=QueueKey(*queue).title if queue else "",
        part="+".join({"flavor": record.flavors, "model": record.models}.get(by, ())),
        labels=record.request.labels,
        reserved=Reserved(seconds, measured_gpu_seconds=measured, busy_gpu_seconds=busy),
        failed=record.fate == "failed" and record.finished <= end,
        wait=max(0, record.started - record.submitted) if start <= record.started <= end else None,
        was_active=True,
    )
