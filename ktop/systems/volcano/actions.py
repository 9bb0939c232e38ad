"""What can be done to Volcano's jobs and queues. Each action creates a Command, which its controllers carry out."""

from collections.abc import Iterator

from ktop.kube.requests import Address, Write, address_of
from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.system import Action
from ktop.systems.volcano import wording
from ktop.systems.volcano.names import BATCH_GROUP, BUS_GROUP, GROUP
from ktop.systems.volcano.vcjob import JOBS

_JOB_TYPE = {"apiVersion": f"{BATCH_GROUP}/v1alpha1", "kind": "Job"}
_QUEUE_TYPE = {"apiVersion": f"{GROUP}/v1beta1", "kind": "Queue"}


def job_actions(job: Job) -> Iterator[Action]:
    owner = job.members.owner
    if job.members.kind is not JOBS or not owner or job.state == "finished":
        return
    subject = address_of(JOBS, owner.meta)
    if job.suspended:
        yield Action("resume", wording.RESUMING_A_JOB, lambda _: [_command("ResumeJob", subject)])
    else:
        yield Action("suspend", wording.SUSPENDING_A_JOB, lambda _: [_command("AbortJob", subject)])


def queue_actions(queue: Queue) -> Iterator[Action]:
    subject = queue.address
    if queue.is_whole_cluster or not subject:
        return
    if queue.state:
        yield Action("open", wording.OPENING_A_QUEUE, lambda _: [_command("OpenQueue", subject)])
    else:
        yield Action("close", wording.CLOSING_A_QUEUE, lambda _: [_command("CloseQueue", subject)])


def _command(action: str, subject: Address) -> Write:
    subject_type = _JOB_TYPE if subject.group == BATCH_GROUP else _QUEUE_TYPE
    target = {**subject_type, "name": subject.name, "uid": subject.uid}
    body = {
        "apiVersion": f"{BUS_GROUP}/v1alpha1",
        "kind": "Command",
        "metadata": {"generateName": f"{subject.name}-{action.lower()}-", "ownerReferences": [target]},
        "action": action,
        "target": target,
    }
    # A Command needs a namespace even when it is about a Queue, which has none.
    commands = Address(BUS_GROUP, "commands", subject.namespace or "default")
    return Write("create", subject, body, through=commands)
