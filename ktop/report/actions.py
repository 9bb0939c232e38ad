"""What a user is asked before ktop changes anything."""

from collections import Counter
from collections.abc import Sequence

from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.system import Action
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.names import job_title, queue_title
from ktop.report.text import Line, cell


def confirmation(
    picture: Picture, action: Action, choice: str, jobs: Sequence[Job], queue: Queue | None, effects: str
) -> tuple[str, list[Line]]:
    """The dialog's title and its paragraphs. `effects` says what a what-if finds that it does to other jobs."""
    if queue:
        subject = queue_title(queue.key)
        members = (picture.jobs[uid].job for uid in queue.jobs.uids)
        jobs = [job for job in members if job.state != "finished"]
    elif len(jobs) == 1:
        subject = job_title(jobs[0])
    else:
        subject = f"{len(jobs)} jobs of {jobs[0].namespace}/{jobs[0].family.name}"
    verb = action.name.capitalize()
    question = f"{verb} of {subject} to {choice}?" if choice else f"{verb} {subject}?"
    paragraphs = [
        cell(question, "strong"),
        cell(_whose(jobs)),
        cell(action.consequence, "warn"),
        cell(effects, "accent"),
    ]
    return f"Confirm in {picture.origin.label}", paragraphs


def _whose(jobs: Sequence[Job]) -> str:
    if not jobs:
        return "It has no jobs now."
    owners = Counter(job.user or f"namespace {job.namespace}" for job in jobs)
    names = units.first_few((name for name, _ in owners.most_common()), most=5)
    states = Counter(job.state for job in jobs)
    counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    return f"This is the work of {names} ({counts})."
