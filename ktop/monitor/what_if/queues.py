"""Finds the queues and quotas that a user names, and applies the changes to them."""

from collections.abc import Iterable, Mapping

from ktop.kube.errors import KtopError
from ktop.kube.kubectl import Kubectl, kubectl_for
from ktop.kube.quantity import ONE, is_extended
from ktop.kube.requests import Write
from ktop.model.editor import QuotaLine
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.actions import queue_actions
from ktop.monitor.monitor import Monitor
from ktop.monitor.what_if.changes import Perform, ResumeQueue, SetQuota
from ktop.monitor.what_if.mistakes import no_such
from ktop.monitor.what_if.patching import apply_patch, document_for
from ktop.monitor.what_if.trial import Trial


def quota_lines(monitor: Monitor) -> list[QuotaLine]:
    return [line for system in monitor.systems for line in system.editor.quota_lines(monitor.store)]


def _spellings(line: QuotaLine) -> list[str]:
    """The flavor may be left out, and the kind put in front."""
    plain = [line.queue, line._replace(flavor="").queue]
    return [*plain, *(f"{line.kind.name.lower()}/{name}" for name in plain)]


def quota_named(monitor: Monitor, queue: str, resource: str) -> QuotaLine:
    lines = quota_lines(monitor)
    if not (of_queue := [line for line in lines if queue in _spellings(line)]):
        _refuse_a_pool(monitor.queues, lines, queue)
        raise no_such(f"quota {queue}", queue, (name for line in lines for name in _spellings(line)[:2]))
    if not (found := [line for line in of_queue if line.resource == resource]):
        resources = {line.resource for line in of_queue}
        meant = [name for name in sorted(resources) if name.endswith((f"/{resource}", f".{resource}"))]
        raise no_such(f"quota of {resource} in {queue}", meant[0] if meant else resource, resources)
    if len(found) > 1:
        has_one_kind = len({line.kind for line in found}) == 1
        choices = [_spellings(line)[0 if has_one_kind else 2] for line in found]
        raise KtopError(f"{queue} has several quotas of {resource}. Say which: {' or '.join(choices)}.")
    return found[0]


def _refuse_a_pool(queues: Mapping[QueueKey, Queue], lines: Iterable[QuotaLine], name: str) -> None:
    """A cohort exists as soon as a queue names it, but only an object can be given a quota."""
    with_quota = {line.name for line in lines}
    for pool in queues_named(queues, name, "") or queues_named(queues, name.rpartition("/")[0], ""):
        members = sorted(key.name for key, queue in queues.items() if queue.parent == pool.key)
        if pool.key.name not in with_quota and (members := [each for each in members if each in with_quota]):
            raise KtopError(
                f"{pool.key.kind} {pool.key.name} has no object that ktop can read, and so no quota of its own to "
                f"change. Change that of a queue in it, such as {' or '.join(members[:3])}."
            )


def quota_change(monitor: Monitor, line: QuotaLine, amount: int) -> SetQuota:
    """`line` has the present amount."""
    namesakes = (other for other in quota_lines(monitor) if other.kind is not line.kind)
    needs_kind = any(other.resource == line.resource and line.queue in _spellings(other) for other in namesakes)
    return SetQuota(line._replace(amount=amount), was=line.amount, needs_kind=needs_kind)


def set_quota(trial: Trial, change: SetQuota) -> list[Kubectl]:
    line, amount = change.line, change.line.amount or 0
    is_counted = is_extended(line.resource) or line.resource.startswith(("count/", "pods"))
    if amount < 0 or (is_counted and amount % ONE):
        allowed = "a whole number, 0 or more" if is_counted else "0 or more"
        raise KtopError(f"A quota of {line.resource} must be {allowed}.")
    editor = next(system.editor for system in trial.systems if line.kind in system.kinds)
    if not (record := trial.store.get(line.kind, line.name, line.namespace)):
        raise KtopError(f"{line.kind.name} {line.name} no longer exists.")
    patch = editor.quota_patch(trial.store, line, document_for(trial, line.kind, record))
    return apply_patch(trial, line.kind, record, patch)


def write_to_resume(monitor: Monitor, queue: Queue) -> Write | None:
    """None unless someone has stopped the queue."""
    actions = (action for action in queue_actions(monitor.systems, queue) if action.name in ("resume", "open"))
    return next((action.writes("")[0] for action in actions), None)


def queues_named(queues: Mapping[QueueKey, Queue], name: str, namespace: str) -> list[Queue]:
    found = [queue for key, queue in queues.items() if name in (key.title, f"{key.kind.lower()}/{key.title}")]
    return found or [queue for key, queue in queues.items() if key.name == name and namespace in ("", key.namespace)]


def resume_queue(trial: Trial, change: ResumeQueue) -> list[Kubectl]:
    trial.settle(trial.now)  # An earlier change may have stopped it.
    queue = trial.queues.get(change.queue)
    if not (write := queue and write_to_resume(trial, queue)):
        raise KtopError(f"Queue {change.queue.title} is not stopped, so there is nothing to resume.")
    return perform(trial, Perform(write))


def perform(trial: Trial, change: Perform) -> list[Kubectl]:
    write, subject = change.write, change.write.subject
    if write.verb == "patch":
        kind = next(kind for kind in trial.store.kinds if (kind.group, kind.plural) == (subject.group, subject.plural))
        if not (record := trial.store.get(kind, subject.name, subject.namespace)):
            raise KtopError(f"{kind.name} {subject.name} no longer exists.")
        apply_patch(trial, kind, record, dict(write.body))
    else:
        for system in trial.systems:
            trial.put_all(list(system.editor.commanded(trial.store, write)))
    return [kubectl_for(write)]
