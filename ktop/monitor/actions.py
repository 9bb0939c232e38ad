"""What can be done to a job, a family or a queue."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ktop.kube.pod import PODS
from ktop.kube.requests import Write, address_of
from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.store import Store
from ktop.model.system import Action, System


def _kubernetes_actions(job: Job) -> Iterator[Action]:
    """Those that need no queueing system."""
    kind, owner = job.members.kind, job.members.owner
    if kind and owner:
        subjects = [address_of(kind, owner.meta)]
    else:
        subjects = [address_of(PODS, pod.meta) for pod in job.members.pods if not pod.meta.owner]
    if kind and owner and kind.suspend_field and job.state != "finished":
        patch: Any = not job.suspended
        for name in reversed(kind.suspend_field):
            patch = {name: patch}
        writes = [Write("patch", subjects[0], patch)]
        if job.suspended:
            yield Action("resume", "Its pods are created afresh, as soon as there is room.", lambda _: writes)
        else:
            yield Action(
                "suspend",
                "Its running pods are deleted and their unsaved work is lost. It can be resumed.",
                lambda _: writes,
            )
    if subjects:
        consequence = "It is removed for good, with its pods and their logs. Running work is lost."
        yield Action("delete", consequence, lambda _: [Write("delete", subject) for subject in subjects])


def _of_job(systems: Sequence[System], store: Store, job: Job) -> dict[str, Action]:
    actions = {action.name: action for system in systems for action in system.job_actions(store, job)}
    queue_decides = job.queued or "suspend" in actions or "resume" in actions
    for action in _kubernetes_actions(job):
        if action.name == "delete" or not queue_decides:
            actions[action.name] = action
    return actions


def job_actions(systems: Sequence[System], store: Store, jobs: Sequence[Job]) -> list[tuple[Action, list[Job]]]:
    """Each with the jobs that it applies to."""
    actions: defaultdict[str, list[Action]] = defaultdict(list)
    subjects: defaultdict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        for name, action in _of_job(systems, store, job).items():
            actions[name].append(action)
            subjects[name].append(job)
    return [(_together(actions[name]), subjects[name]) for name in actions]


def _together(actions: Sequence[Action]) -> Action:
    return actions[0]._replace(writes=lambda choice: [write for action in actions for write in action.writes(choice)])


def queue_actions(systems: Sequence[System], queue: Queue) -> list[Action]:
    return [action for system in systems if system.name == queue.key.system for action in system.queue_actions(queue)]
