"""What can be done to Volcano's jobs and queues. Each is a Command that its controllers carry out."""

from collections.abc import Iterator

from ktop.kube.requests import Address, Write, address_of
from ktop.model.job import Job
from ktop.model.queues import Queue
from ktop.model.system import Action
from ktop.systems.volcano.objects import JOBS


def _command(name: str, consequence: str, action: str, subject: Address) -> Action:
    api_version, kind = (
        ("batch.volcano.sh/v1alpha1", "Job") if subject.namespace else ("scheduling.volcano.sh/v1beta1", "Queue")
    )
    target = {"apiVersion": api_version, "kind": kind, "name": subject.name, "uid": subject.uid}
    body = {
        "apiVersion": "bus.volcano.sh/v1alpha1",
        "kind": "Command",
        "metadata": {"generateName": f"{subject.name}-{action.lower()}-", "ownerReferences": [target]},
        "action": action,
        "target": target,
    }
    write = Write("create", subject, body, Address("bus.volcano.sh", "commands", subject.namespace or "default"))
    return Action(name, consequence, lambda _: [write])


def job_actions(job: Job) -> Iterator[Action]:
    if job.members.kind is not JOBS or not job.members.owner or job.state == "finished":
        return
    subject = address_of(JOBS, job.members.owner.meta)
    if job.suspended:
        consequence = "It starts afresh, at the back of the line. This counts as a retry: at maxRetry the job fails."
        yield _command("resume", consequence, "ResumeJob", subject)
    else:
        consequence = (
            "Volcano aborts it: its pods are deleted, their unsaved work is lost, and it loses its place in line."
        )
        yield _command("suspend", consequence, "AbortJob", subject)


def queue_actions(queue: Queue) -> Iterator[Action]:
    if queue.is_whole_cluster or not queue.address:
        return
    if queue.state:
        yield _command(
            "open", "It starts jobs again. This fails while its parent is closed.", "OpenQueue", queue.address
        )
    else:
        consequence = "It and its child queues start nothing more and reject new jobs. Running jobs go on."
        yield _command("close", consequence, "CloseQueue", queue.address)
