"""A queue's trend for the times when nothing watched, worked out from the jobs that are still there."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.monitor.past.watching import Period
from ktop.sources.history.trends import Sample, thinned

_TOLERANCE = 0.05


def trend_from_jobs(queue: Queue, jobs: Sequence[Job], now: float) -> list[Sample]:
    """Deleted jobs are missing from it. A figure is left unknown if these jobs do not even explain the present."""
    scales = _explained_scales(queue, jobs)
    knows_the_line = queue.jobs.waiting == sum(job.state == "waiting" for job in jobs)
    if not (scales or knows_the_line):
        return []
    joined_line = Counter[float]()
    taken: dict[str, Counter[float]] = {resource: Counter() for resource in scales}
    for job in jobs:
        start, end = _run_of(job)
        joined_line[job.created] += 1
        joined_line[min(start, end)] -= 1
        if start < end:
            for resource, changes in taken.items():
                changes[start] += job.requests.get(resource, 0)
                changes[end] -= job.requests.get(resource, 0)
    samples, waiting, used = [], 0, Counter[str]()
    for time in sorted({*joined_line, *(time for changes in taken.values() for time in changes)}):
        waiting += joined_line[time]
        for resource, changes in taken.items():
            used[resource] += changes[time]
        use = max((used[resource] / scale for resource, scale in scales.items()), default=None)
        if 0 < time < now:
            samples.append(Sample(time, use, waiting if knows_the_line else None))
    return thinned(samples, now)


def _run_of(job: Job) -> Period:
    """Either end is infinite if it has not come."""
    end = max(job.created, job.finished) if job.outcome else math.inf
    if job.started:
        return max(job.created, job.started), end
    return (job.since if job.state in ("partial", "running") else math.inf), end


def _explained_scales(queue: Queue, jobs: Sequence[Job]) -> dict[str, int]:
    """The quota of each resource, over all flavors, whose use is that of the running jobs."""
    scales, used = Counter[str](), Counter[str]()
    for meter in queue.meters:
        if meter.scale and meter.used is not None:
            scales[meter.resource] += meter.scale
            used[meter.resource] += meter.used
    running = [job for job in jobs if job.state in ("partial", "running")]
    requested = {resource for job in jobs for resource in job.requests}
    explained = {}
    for key, scale in scales.items():
        resource = key.removeprefix("requests.")
        held = sum(job.requests.get(resource, 0) for job in running)
        if resource in requested and abs(held - used[key]) <= _TOLERANCE * scale:
            explained[resource] = scale
    return explained


def patched(stored: Sequence[Sample], worked_out: Sequence[Sample], gaps: Sequence[Period]) -> tuple[Sample, ...]:
    """What was stored, with what was worked out in each gap. A sample must not hold across either end of a gap."""
    samples: list[Sample] = []
    watched_from = gaps[0][0] if gaps else -math.inf
    for start, end in [*gaps, (math.inf, math.inf)]:
        samples += _between(stored, watched_from, start)
        samples += _between(worked_out, start, end)
        watched_from = end
    first_known = next((index for index, each in enumerate(samples) if each[1:] != (None, None)), len(samples))
    return tuple(samples[first_known:])


def _between(samples: Sequence[Sample], start: float, end: float) -> list[Sample]:
    if start >= end:
        return []
    first = bisect_right(samples, start, key=lambda sample: sample.time)
    at_the_start = samples[first - 1]._replace(time=start) if first else Sample(start, None, None)
    return [at_the_start, *(sample for sample in samples[first:] if sample.time < end)]
