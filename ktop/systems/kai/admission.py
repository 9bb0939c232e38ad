"""What a job's PodGroups and events say about how far KAI has taken it."""

import re
from collections.abc import Sequence

from ktop.kube.meta import Message
from ktop.kube.quantity import Amounts
from ktop.model.job import AdmissionStatus, Eviction
from ktop.model.store import Store
from ktop.model.system import JobObjects
from ktop.systems.kai.fractions import fraction_in
from ktop.systems.kai.names import GPU, GROUP, GROUP_NAME_ANNOTATION, NAME
from ktop.systems.kai.pod_group import POD_GROUPS, PodGroup, is_outside_kai, pod_groups_of
from ktop.systems.kai.pools import in_pool
from ktop.systems.kai.priority import priority_of
from ktop.systems.kai.wording import WORDING

_PREEMPTOR = re.compile(r"was preempted by (?:higher priority )?workload ([^/\s]+)/(\S*[^\s.])")


def admission_status(store: Store, objects: JobObjects) -> AdmissionStatus | None:
    """KAI suspends nothing: the pods exist at once, and wait for it as for any scheduler."""
    groups = pod_groups_of(store, objects.system_objects, objects.pods)
    if not groups or (groups[-1].meta.owner and not (objects.owner or objects.pods)):
        return None  # A PodGroup holds nothing once its owner and its pods are gone.
    group = groups[-1]
    priority = priority_of(store, group, (pod.shape for pod in objects.pods))
    message = _message(objects, groups)
    # A PodGroup that was made by hand runs with the pods of the jobs that name it.
    runs_others = group.is_allocated and not (group.meta.owner or objects.pods)
    return AdmissionStatus(
        system=NAME,
        queue=group.queue,
        admitted=group.meta.created if runs_others else 0,
        reserves_quota=False,
        message=message,
        is_refused=message is not None,
        eviction=_eviction(store, objects),
        gang=group.min_member if len(groups) == 1 else 1,
        gang_roles=group.min_by_role,
        node_requirements=tuple(map(in_pool, _only_pool(objects, groups))),
        unstated_requests=_fractions(store, objects),
        priority=None if priority.is_guessed else priority.value,
        priority_class=group.priority_class,
    )


def _only_pool(objects: JobObjects, groups: Sequence[PodGroup]) -> set[str]:
    """That of its waiting pods. Empty unless they all have the same."""
    waiting = [pod for pod in objects.pods if pod.live and not pod.node]
    named = {pod.meta.annotations.get(GROUP_NAME_ANNOTATION) for pod in waiting}
    pools = {group.pool for group in groups if group.meta.name in named} or {groups[-1].pool}
    return set() if len(pools) > 1 or any(map(is_outside_kai, waiting)) else pools


def _message(objects: JobObjects, groups: Sequence[PodGroup]) -> Message | None:
    """KAI stops updating a group's refusal once one of its pods is placed, and older releases never clear it."""
    placed = [pod.node for pod in objects.pods if pod.live]
    refusals = [group.refusal for group in groups if group.refusal]
    if not refusals or all(placed) or (len(groups) == 1 and any(placed)):
        return None
    return Message(WORDING.title, refusals[-1].text, refusals[-1].time)


def _eviction(store: Store, objects: JobObjects) -> Eviction | None:
    about_groups = (event for event in objects.events if event.meta.owner and event.meta.owner.group == GROUP)
    latest = max((event for event in about_groups if event.reason == "Evict"), key=lambda e: e.time, default=None)
    if not latest:
        return None
    named = _PREEMPTOR.search(latest.text)
    preemptor = store.get(POD_GROUPS, name=named[2], namespace=named[1]) if named else None
    return Eviction(
        time=latest.time,
        reason="Evicted",
        text=latest.text,
        preempted="was preempted" in latest.text,
        by=preemptor.meta.uid if preemptor else "",
    )


def _fractions(store: Store, objects: JobObjects) -> Amounts:
    pods = [pod for pod in objects.pods if pod.live and not pod.meta.deleting]
    if pods:
        gpus = sum(fraction_in(store, pod.meta.annotations, pod.node).gpus for pod in pods)
    elif owner := objects.owner:
        each = fraction_in(store, owner.tags or owner.meta.annotations).gpus
        gpus = each * sum(pod_set.count for pod_set in owner.pod_sets)
    else:
        gpus = sum(fraction_in(store, pod.meta.annotations, pod.node).gpus for pod in objects.pods)
    return {GPU: gpus} if gpus else {}
