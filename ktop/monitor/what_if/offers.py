"""The changes that the screen offers for a job, a queue or a node, and those that an action amounts to."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.kubectl import written_quantity
from ktop.kube.node import Node
from ktop.model.editor import QuotaLine
from ktop.model.job import Job
from ktop.model.priority import priority_of
from ktop.model.queues import Queue
from ktop.model.system import Action
from ktop.monitor.monitor import Monitor
from ktop.monitor.what_if import changes
from ktop.monitor.what_if.amounts import MOST_PODS, count_in, quantity_in
from ktop.monitor.what_if.changes import Change, job_name
from ktop.monitor.what_if.nodes import MOST_ADDED_NODES
from ktop.monitor.what_if.queues import quota_change, quota_lines, write_to_resume


class OpenOffer(NamedTuple):
    """A change that still needs a number or a name."""

    needs: Literal["pods", "queue", "priority", "quota", "nodes"]
    suggestions: Sequence[str]
    make: Callable[[str], Change]
    """Raises KtopError for a text that makes no sense. It may be called on any thread."""
    line: QuotaLine | None = None


Offer = Change | OpenOffer
Subject = Job | Queue | Node


def offers_for(monitor: Monitor, subject: Subject) -> Iterator[Offer]:
    if isinstance(subject, Job):
        return _for_job(monitor, subject.uid)
    if isinstance(subject, Queue):
        return _for_queue(monitor, subject)
    return _for_node(subject)


def _for_job(monitor: Monitor, uid: str) -> Iterator[Offer]:
    job = monitor.jobs.get(uid)
    if not job or job.state == "finished":
        return
    name, store = job_name(job, monitor.jobs.values()), monitor.store
    finding = monitor.views[uid].finding
    if finding and finding.cause == "deactivated":
        yield changes.ResumeJob(name)
    yield changes.Stop(name)

    pods = job.pod_count
    counts = [str(count) for count in dict.fromkeys((pods // 2, pods - 1, pods * 2)) if count > 0]
    yield OpenOffer("pods", counts, lambda text: changes.SetPods(name, count_in(text, "That", MOST_PODS)))

    own_queues = {admission.queue for admission in job.admissions}
    queues = {queue for system in monitor.systems for queue in system.editor.queues_for(store, job) or ()}
    if others := sorted(queues - own_queues):
        yield OpenOffer("queue", others, partial(changes.Move, name))

    kinds = [*filter(None, (system.editor.priority_classes(job) for system in monitor.systems)), PRIORITY_CLASSES]
    classes = {each.meta.name for kind in kinds for each in store.all(kind)} - {priority_of(job).name}
    # Kubernetes keeps the classes with this prefix for its own pods.
    if classes := {each for each in classes if not each.startswith("system-")}:
        yield OpenOffer("priority", sorted(classes), partial(changes.SetPriority, name))


def _for_queue(monitor: Monitor, queue: Queue) -> Iterator[Offer]:
    if write_to_resume(monitor, queue):
        yield changes.ResumeQueue(queue.key)
    # A queue that has no quota of its own stands for the one that it leads to.
    key = queue.parent if queue.is_local and queue.parent else queue.key
    for line in quota_lines(monitor):
        if (line.kind.name, line.namespace, line.name) == (key.kind, key.namespace, key.name):
            as_it_is = quota_change(monitor, line, line.amount or 0)
            yield OpenOffer("quota", _larger_amounts(line), partial(_with_amount, as_it_is), line)


def _larger_amounts(line: QuotaLine) -> list[str]:
    return [written_quantity(line.resource, line.amount * 2)] if line.amount else []


def _with_amount(change: changes.SetQuota, text: str) -> Change:
    return changes.SetQuota(change.line._replace(amount=quantity_in(text, "The quota")), change.was, change.needs_kind)


def _for_node(node: Node) -> Iterator[Offer]:
    name = node.meta.name
    if node.outage == "cordoned":
        yield changes.Uncordon(name)
    yield changes.Drain(name)
    yield OpenOffer(
        "nodes", ["1", "2", "4"], lambda text: changes.AddNodes(name, count_in(text, "That", MOST_ADDED_NODES))
    )


def changes_for_action(action: Action, choice: str, jobs: Sequence[Job]) -> list[Change]:
    """To the other jobs, one that is suspended is as good as gone."""
    names = [changes.JobName(job.uid, job.namespace, job.name) for job in jobs]
    if names and action.name in ("delete", "suspend"):
        return [changes.Stop(name) for name in names]
    if names and action.name == "resume":
        return [changes.ResumeJob(name) for name in names]
    return [changes.Perform(write) for write in action.writes(choice)]
