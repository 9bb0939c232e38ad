"""What can be done to Kueue's jobs and queues."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ktop.kube.pod import PODS
from ktop.kube.requests import Address, Write, address_of
from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.store import Store
from ktop.model.system import Action
from ktop.systems.kueue import wording
from ktop.systems.kueue.objects import COHORTS, WORKLOAD_PRIORITY_CLASSES
from ktop.systems.kueue.obstacles import HELD
from ktop.systems.kueue.workload import WORKLOADS, current_workloads

_PRIORITY_STEP = 100


def job_actions(store: Store, job: Job) -> Iterator[Action]:
    """Kueue undoes a change to the job's own `suspend`, so these act on its Workloads."""
    workloads = [workload for workload in current_workloads(job) if workload.stage != "finished"]
    if not workloads:
        return
    addresses = [address_of(WORKLOADS, workload.meta) for workload in workloads]
    if all(workload.stage == "deactivated" for workload in workloads):
        yield Action("resume", wording.RESUME_JOB, lambda _: _patches(addresses, {"active": True}))
    else:
        consequence = wording.SUSPEND_PLAIN_PODS if _is_plain_pods(job) else wording.SUSPEND_JOB
        yield Action("suspend", consequence, lambda _: _patches(addresses, {"active": False}))
    priority = workloads[0].priority
    yield Action(
        name="change priority",
        consequence=wording.change_priority(priority),
        writes=lambda choice: _patches(addresses, {"priority": wording.priority_in(choice)}),
        choices=_priority_choices(store, priority),
    )


def queue_actions(queue: Queue) -> Iterator[Action]:
    address = queue.address
    if not address or queue.key.kind == COHORTS.name:
        return
    if queue.state == HELD:
        yield Action("resume", wording.RESUME_QUEUE, lambda _: _patches([address], {"stopPolicy": "None"}))
    else:
        yield Action("hold", wording.HOLD_QUEUE, lambda _: _patches([address], {"stopPolicy": "Hold"}))


def _is_plain_pods(job: Job) -> bool:
    return job.ref.is_pod_group or (job.ref.group, job.ref.kind) == (PODS.group, PODS.name)


def _priority_choices(store: Store, present: int) -> list[str]:
    """Every class, a step up, a step down and zero, with the highest first."""
    class_names = {each.value: each.meta.name for each in store.all(WORKLOAD_PRIORITY_CLASSES)}
    values = {*class_names, present + _PRIORITY_STEP, present - _PRIORITY_STEP, 0} - {present}
    return [wording.priority_choice(value, class_names.get(value, "")) for value in sorted(values, reverse=True)]


def _patches(addresses: Sequence[Address], spec: Mapping[str, Any]) -> list[Write]:
    return [Write("patch", address, {"spec": spec}) for address in addresses]
