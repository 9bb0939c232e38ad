"""What can be done to Kueue's jobs and queues."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ktop.kube.requests import Address, Write, address_of
from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.store import Store
from ktop.model.system import Action
from ktop.systems.kueue.judge import workloads_of
from ktop.systems.kueue.objects import PRIORITIES
from ktop.systems.kueue.workload import WORKLOADS


def _patches(subjects: Sequence[Address], spec: Mapping[str, Any]) -> list[Write]:
    return [Write("patch", subject, {"spec": spec}) for subject in subjects]


def job_actions(store: Store, job: Job) -> Iterator[Action]:
    """Kueue undoes a change to the job's own `suspend`, so these act on its Workloads."""
    if not (workloads := [workload for workload in workloads_of(job) if workload.stage != "finished"]):
        return
    subjects = [address_of(WORKLOADS, workload.meta) for workload in workloads]
    if all(workload.stage == "deactivated" for workload in workloads):
        consequence = "It rejoins the line, at the place that its priority and age give it."
        yield Action("resume", consequence, lambda _: _patches(subjects, {"active": True}))
    else:
        bare = job.ref.kind in ("Pod", "PodGroup")
        consequence = "It leaves the line. Running pods are deleted and their unsaved work is lost"
        consequence += "; plain pods do not come back." if bare else "; they start afresh when it is resumed."
        yield Action("suspend", consequence, lambda _: _patches(subjects, {"active": False}))
    now = workloads[0].priority
    levels = {now + 100: "", now - 100: "", 0: ""} | {c.value: c.meta.name for c in store.all(PRIORITIES)}
    yield Action(
        "change priority",
        (
            f"Its priority is {now}. A higher one moves it up the line and "
            "may preempt others; a lower one may get it preempted."
        ),
        lambda choice: _patches(subjects, {"priority": int(choice.split()[0])}),
        [f"{value} {name}".strip() for value, name in sorted(levels.items(), reverse=True) if value != now],
    )


def queue_actions(queue: Queue) -> Iterator[Action]:
    if queue.key.kind == "Cohort" or not (address := queue.address):
        return
    if queue.state == "held":
        yield Action("resume", "It admits jobs again.", lambda _: _patches([address], {"stopPolicy": "None"}))
    else:
        consequence = "It admits nothing more. Running jobs go on; those still in an admission check lose their quota."
        yield Action("hold", consequence, lambda _: _patches([address], {"stopPolicy": "Hold"}))
