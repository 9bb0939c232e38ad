"""The priority by which a job is ordered."""

from typing import NamedTuple

from ktop.model.job import Job


class Priority(NamedTuple):
    value: int | None
    """None if unknown."""
    name: str
    """Of its class, if it has one."""


def priority_of(job: Job) -> Priority:
    """That of its queueing system if it has one, since pods are ordered only once they are let through."""
    if job.admissions:
        admission = job.admissions[0]
        return Priority(admission.priority, admission.priority_class)
    shapes = [replicas.shape for replicas in job.replicas if not replicas.guessed]
    if not shapes:
        return Priority(None, "")
    highest = max(shapes, key=lambda shape: shape.priority or 0)
    is_unknown = highest.priority is None and bool(highest.priority_class)
    return Priority(None if is_unknown else highest.priority or 0, highest.priority_class)
