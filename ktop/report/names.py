"""What jobs, queues and systems are called in a sentence."""

from ktop.model.job import Job
from ktop.model.queues import QueueKey
from ktop.model.wording import Wording
from ktop.monitor.picture import Picture

_OWN_CONTROLLER = Wording(title="its controller", passed="started")
"""It stands in when no system has a say over the job."""


def name_of(picture: Picture, uid: str, beside: Job | None = None) -> str:
    """The namespace is left out if it is that of the job `beside`."""
    view = picture.jobs.get(uid)
    if not view:
        return "a job that has gone"
    job = view.job
    name = job.family.name if job.draft else job.name
    if beside and beside.namespace == job.namespace:
        return name
    return f"{job.namespace}/{name}"


def job_title(job: Job) -> str:
    return f"{job.ref.kind} {job.namespace}/{job.name}"


def queue_title(key: QueueKey) -> str:
    return f"{key.kind} {key.title}"


def _wording_of(picture: Picture, system: str | None) -> Wording:
    return picture.wording[system] if system else _OWN_CONTROLLER


def actor_of(picture: Picture, system: str | None) -> str:
    """Who must act for a job to get past this system."""
    wording = _wording_of(picture, system)
    return wording.actor or wording.title


def actor_for_several(picture: Picture, system: str | None) -> str:
    """Who must act for several jobs to get past this system."""
    actor = actor_of(picture, system)
    return "their controller" if actor == _OWN_CONTROLLER.title else actor


def verb_of(picture: Picture, system: str | None) -> str:
    """What the system has done to a job that got past it, such as "admitted"."""
    return _wording_of(picture, system).passed
