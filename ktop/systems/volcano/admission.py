"""What a job's PodGroups and events say about how far Volcano has taken it."""

from ktop.kube.meta import Message
from ktop.kube.owner import Ending, PodSet
from ktop.kube.pod import PODS
from ktop.kube.shape import shape_asking
from ktop.model.job import AdmissionStatus, Eviction
from ktop.model.store import Store
from ktop.model.system import JobObjects
from ktop.systems.volcano.config import gang_size
from ktop.systems.volcano.messages import is_preemption, parse_message
from ktop.systems.volcano.names import NAME
from ktop.systems.volcano.pod_group import PodGroup, pod_groups_of, priority_of
from ktop.systems.volcano.wording import WORDING


def admission_status(store: Store, objects: JobObjects) -> AdmissionStatus | None:
    groups = pod_groups_of(store, objects.system_objects, objects.pods)
    if not groups:
        return _status_without_pod_group(store, objects)
    group = groups[-1]
    message = _message(objects, group)
    has_ended = group.phase == "Completed" and not objects.pods
    # A PodGroup that was made by hand runs with the pods of the jobs that name it, and wants none of its own.
    is_bare = not (group.meta.owner or objects.pods) and store.has_seen(PODS, group.meta.namespace)
    runs_others = is_bare and group.phase == "Running"
    return AdmissionStatus(
        system=NAME,
        queue=group.queue,
        queued=group.phase == "Pending",
        admitted=group.meta.created if runs_others else 0,
        running=group.phase == "Running",
        message=message,
        is_refused=message is not None and parse_message(message.text).cause is not None,
        eviction=_eviction(objects),
        ending=Ending("succeeded", 0) if has_ended else None,
        pod_sets=() if runs_others else _guessed_pod_sets(objects, group),
        gang=gang_size(store, group.min_member) if len(groups) == 1 else 0,
        gang_roles=group.min_task_member,
        conditions=group.conditions,
        priority=priority_of(store, group.priority_class),
        priority_class=group.priority_class,
    )


def _status_without_pod_group(store: Store, objects: JobObjects) -> AdmissionStatus | None:
    """A Volcano Job names its queue itself, so it counts even if its PodGroup is missing or cannot be read."""
    owner = objects.owner
    if not owner or not owner.queue:
        return None
    is_queued = not (owner.active or owner.suspended or objects.pods)
    return AdmissionStatus(
        system=NAME,
        queue=owner.queue,
        queued=is_queued,
        gang=gang_size(store, owner.gang),
        priority=priority_of(store, owner.priority_class),
        priority_class=owner.priority_class,
    )


def _message(objects: JobObjects, group: PodGroup) -> Message | None:
    """A PodGroup's conditions are never cleared and its events outlive their cause, so its phase says which holds."""
    if group.phase == "Pending":
        refusals = [event for event in objects.events if event.reason == "Unschedulable" and not event.warning]
        if refusals:
            latest = max(refusals, key=lambda event: event.time)
            return Message(WORDING.title, latest.text, latest.time)
    condition = next((each for each in group.conditions if each.type == "Unschedulable"), None)
    if condition and any(pod.live and not pod.node for pod in objects.pods):
        return Message(WORDING.title, condition.message, condition.time)
    return None


def _eviction(objects: JobObjects) -> Eviction | None:
    evictions = [event for event in objects.events if event.reason == "Evict"]
    if not evictions:
        return None
    latest = max(evictions, key=lambda event: event.time)
    return Eviction(latest.time, "Evicted", latest.text, preempted=is_preemption(latest.text))


def _guessed_pod_sets(objects: JobObjects, group: PodGroup) -> tuple[PodSet, ...]:
    """With no pod or template to read, minResources is spread evenly, since real pods cannot all be smaller."""
    has_template = objects.owner is not None and bool(objects.owner.pod_sets)
    if objects.pods or has_template or not group.min_resources:
        return ()
    count = max(1, group.min_member)
    requests = {resource: amount // count for resource, amount in group.min_resources.items()}
    return (PodSet(name="", shape=shape_asking(requests, {}), count=count, minimum=count),)
