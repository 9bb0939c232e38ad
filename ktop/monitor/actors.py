"""When each controller and scheduler last did something for anyone. One that is at work is not down."""

from collections.abc import Iterator
from typing import NamedTuple

from ktop.kube.unschedulable import is_about_nodes
from ktop.model.job import Job
from ktop.model.placement import NODES_SYSTEM

_CONTROLLER = "controller"


class Actor(NamedTuple):
    role: str
    """The name of a system, or `controller` for whatever creates a job's pods."""
    name: str = ""
    """Which scheduler, or the controller of which kind."""


def actor_for(job: Job, system: str | None) -> Actor:
    """Who must act next for a job that nothing holds back at this system."""
    if system and job.admission(system):
        return Actor(system)
    if system == NODES_SYSTEM:
        return Actor(NODES_SYSTEM, job.live[0].shape.scheduler if job.live else "")
    return Actor(_CONTROLLER, f"{job.ref.kind}.{job.ref.group}")


def refused_at(job: Job, actor: Actor) -> float:
    """When it last turned the job down, or 0. A refused pod does not count: ktop takes its figures instead."""
    if admission := job.admission(actor.role):
        return admission.message.time if admission.message and admission.is_refused else 0
    if actor.role == NODES_SYSTEM and job.unschedulable and is_about_nodes(job.unschedulable.text):
        return job.unschedulable.time
    return 0


def actions_for(job: Job) -> Iterator[tuple[Actor, float]]:
    for admission in job.admissions:
        yield Actor(admission.system), max(admission.admitted, admission.message.time if admission.message else 0)
    if job.members.pods:
        newest = job.members.pods[-1]
        yield actor_for(job, None), newest.meta.created
        refused = newest.unschedulable.time if newest.unschedulable else 0
        yield Actor(NODES_SYSTEM, newest.shape.scheduler), max(newest.placed, refused)
