"""What a user is asked before ktop changes anything."""

from collections import Counter
from collections.abc import Sequence

from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.system import Action
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.text import Line


def _whose(jobs: Sequence[Job]) -> str:
    owners = Counter(job.user or f"namespace {job.namespace}" for job in jobs)
    states = Counter(job.state for job in jobs)
    counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    return f"This is the work of {units.listed((name for name, _ in owners.most_common(5)), len(owners))} ({counts})."


def confirmation(
    picture: Picture, action: Action, choice: str, jobs: Sequence[Job], queue: Queue | None
) -> tuple[str, list[Line]]:
    if queue:
        subject = f"{queue.key.kind} {queue.key.title}"
        jobs = [job for uid in queue.jobs.uids if (job := picture.jobs[uid].job).state != "finished"]
    elif len(jobs) == 1:
        subject = f"{jobs[0].ref.kind} {jobs[0].namespace}/{jobs[0].name}"
    else:
        subject = f"{len(jobs)} jobs of {jobs[0].namespace}/{jobs[0].family.name}"
    question = f"{action.name.capitalize()}{' of' if choice else ''} {subject}{f' to {choice}' if choice else ''}?"
    whose = _whose(jobs) if jobs else "It has no jobs now."
    return f"Confirm in {picture.origin.label}", [[(question, "strong")], [(whose, "")], [(action.consequence, "warn")]]
