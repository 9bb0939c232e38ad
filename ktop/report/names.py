"""What jobs and systems are called in a sentence."""

from ktop.model.job import Job
from ktop.monitor.picture import Picture

OWN_CONTROLLER = "its controller"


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


def actor_of(picture: Picture, system: str | None) -> str:
    """Who must act for a job to get past this system."""
    if not system:
        return OWN_CONTROLLER
    wording = picture.wording[system]
    return wording.actor or wording.title
