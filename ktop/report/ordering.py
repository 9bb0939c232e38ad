"""The orders in which jobs can be listed."""

from collections.abc import Callable
from typing import Any

from ktop.kube.quantity import extended_total
from ktop.model.findings import SEVERITY
from ktop.model.job import Job
from ktop.model.priority import priority_of
from ktop.monitor.picture import JobView

SortKey = tuple[Any, ...]
_STAGES = {"waiting": 0, "partial": 1, "in trouble": 2, "running": 3, "finished": 4}


def is_in_trouble(job: Job) -> bool:
    """A finished job's trouble only says why it failed."""
    return bool(job.trouble) and job.state != "finished"


def by_position(view: JobView) -> SortKey:
    """Waiting jobs come first, each queue's in its own order. Finished jobs come last, with the latest on top."""
    job = view.job
    stage = _STAGES["in trouble" if job.trouble and job.state == "running" else job.state]
    if job.state == "finished":
        return stage, -job.since, job.name
    queue = view.queue.title if view.queue and job.waits else ""
    return stage, queue, view.position or 0, job.since, job.name


def _urgency(view: JobView) -> int:
    if is_in_trouble(view.job):
        return len(SEVERITY)
    return SEVERITY[view.finding.verdict] if view.finding else -1


def by_outlook(view: JobView) -> SortKey:
    return -_urgency(view), by_position(view)


def _by_size(view: JobView) -> SortKey:
    requests = view.job.requests
    return -extended_total(requests), -requests.get("cpu", 0), view.job.name


def _by_priority(view: JobView) -> SortKey:
    value = priority_of(view.job).value
    return view.job.state == "finished", value is None, -(value or 0), by_position(view)


SORTS: dict[str, Callable[[JobView], SortKey]] = {
    "position": by_position,
    "name": lambda view: (view.job.name, view.job.namespace),
    "age": lambda view: (view.job.since, view.job.name),
    "outlook": by_outlook,
    "user": lambda view: (not view.job.user, view.job.user, by_position(view)),
    "size": _by_size,
    "priority": _by_priority,
}
