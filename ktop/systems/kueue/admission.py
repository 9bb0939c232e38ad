"""What a job's Workloads, or else its labels, say about its admission."""

from collections.abc import Sequence

from ktop.kube.meta import Condition, Ref, shared
from ktop.kube.owner import Ending, PodSet
from ktop.kube.references import Reference
from ktop.kube.selectors import TOLERATE_ALL, Toleration
from ktop.model.job import DRAFT, AdmissionStatus, Reservation
from ktop.model.store import Store
from ktop.model.system import JobObjects
from ktop.systems.kueue import wording
from ktop.systems.kueue.checks import any_dispatches, any_provisions_nodes, checks_ahead
from ktop.systems.kueue.departures import timed_pods
from ktop.systems.kueue.devices import device_names
from ktop.systems.kueue.drafts import default_queue
from ktop.systems.kueue.names import GROUP, IS_GROUP_WORKLOAD, NAME, PRIORITY_CLASS, QUEUE_NAME
from ktop.systems.kueue.objects import FLAVORS, WORKLOAD_PRIORITY_CLASSES
from ktop.systems.kueue.tree import cluster_queue_behind, cluster_queue_of
from ktop.systems.kueue.workload import WORKLOADS, Workload, workloads_among


def admission_status(store: Store, objects: JobObjects) -> AdmissionStatus | None:
    if workloads := workloads_among(objects.system_objects):
        return _from_workloads(store, objects, workloads)
    return _from_labels(store, objects)


def pod_group_ref(uid: str, name: str) -> Ref:
    return Ref(uid=uid, group=GROUP, kind="PodGroup", name=name, is_pod_group=True)


def _from_workloads(store: Store, objects: JobObjects, workloads: Sequence[Workload]) -> AdmissionStatus:
    unfinished = [workload for workload in workloads if workload.stage != "finished"]
    waiting = [workload for workload in unfinished if workload.stage != "admitted"]
    # One Workload speaks for the job, and one that waits has the most to say.
    workload = next(iter(waiting or unfinished), workloads[-1])
    is_group_without_pods = bool(workload.meta.tag(IS_GROUP_WORKLOAD)) and not objects.pods and not objects.owner
    checks = _checks_of(store, workload)
    return AdmissionStatus(
        system=NAME,
        queue=workload.local_queue,
        queued=bool(waiting),
        admitted=max(each.reserved_at for each in workloads),
        message=workload.message,
        is_refused=bool(workload.message_text),
        eviction=workload.eviction,
        ending=None if unfinished else _ending(workload),
        deadline=workload.time_left,
        pod_sets=_pod_sets_unknown_to_owner(objects, workload),
        tolerations=_flavor_tolerations(store) if waiting else (),
        provisions_nodes=any_provisions_nodes(store, checks),
        runs_elsewhere=any_dispatches(store, checks),
        timed_pods=tuple(uid for each in unfinished for uid in timed_pods(each, objects.pods)),
        flavors=_flavors_given(workloads),
        reserved=_reserved(workloads),
        worker_cluster=workload.worker_cluster,
        device_names=device_names(store, workload),
        conditions=workload.conditions + _checks_as_conditions(workload),
        priority=workload.priority,
        priority_class=workload.priority_class,
        alias=pod_group_ref(objects.meta.uid, workload.meta.name) if is_group_without_pods else None,
    )


def _from_labels(store: Store, objects: JobObjects) -> AdmissionStatus | None:
    """For a job that has no Workload yet, or whose Workload cannot be read."""
    meta = objects.meta
    is_draft = meta.uid.startswith(DRAFT)
    queue = meta.tag(QUEUE_NAME)
    if is_draft and not queue:
        queue = default_queue(store, meta.namespace)
    if not queue or store.states[WORKLOADS].phase == "absent":
        return None
    is_gated = any(gate.startswith(GROUP) for pod in objects.pods for gate in pod.gates)
    is_suspended = objects.owner is not None and objects.owner.suspended
    # Kueue's webhook would suspend a draft as it is created.
    if not (is_gated or is_suspended or is_draft):
        return AdmissionStatus(NAME, queue)
    # Kueue creates no Workload while the class is missing. One that already exists no longer needs the class.
    priority_class = meta.labels.get(PRIORITY_CLASS)
    lacks_workload = is_draft or store.knows(WORKLOADS, meta.namespace)
    shapes = (pod_set.shape for pod_set in objects.owner.pod_sets) if objects.owner else ()
    checks = checks_ahead(store, cluster_queue_behind(store, meta.namespace, queue), shapes)
    return AdmissionStatus(
        system=NAME,
        queue=queue,
        queued=True,
        tolerations=_flavor_tolerations(store),
        provisions_nodes=any_provisions_nodes(store, checks),
        references=(Reference(WORKLOAD_PRIORITY_CLASSES, priority_class),) if priority_class and lacks_workload else (),
    )


def _flavors_given(workloads: Sequence[Workload]) -> tuple[tuple[str, str], ...]:
    given = {(key.resource, key.flavor) for workload in workloads for key, _ in workload.usage if key.flavor}
    return shared(tuple(sorted(given)))


def _reserved(workloads: Sequence[Workload]) -> tuple[Reservation, ...]:
    usage = (each for workload in workloads if workload.holds_quota for each in workload.usage)
    return shared(tuple(Reservation(key.resource, key.flavor, amount) for key, amount in usage))


def _checks_of(store: Store, workload: Workload) -> list[str]:
    """Until a Workload has its flavors, its status lists only the checks that apply to all of them."""
    names = [check.name for check in workload.admission_checks]
    if workload.holds_quota:
        return names
    shapes = (pod_set.shape for pod_set in workload.pod_sets)
    return names + checks_ahead(store, cluster_queue_of(store, workload), shapes)


def _pod_sets_unknown_to_owner(objects: JobObjects, workload: Workload) -> tuple[PodSet, ...]:
    if objects.owner and objects.owner.pod_sets:
        return ()
    return tuple(PodSet(pod_set.name, pod_set.shape, pod_set.count) for pod_set in workload.pod_sets)


def _checks_as_conditions(workload: Workload) -> tuple[Condition, ...]:
    return tuple(
        Condition(type=wording.admission_check_label(check.name), status=check.state, message=check.message)
        for check in workload.admission_checks
    )


def _ending(workload: Workload) -> Ending | None:
    finished = workload.condition("Finished")
    if not finished:
        return None
    return Ending("failed" if finished.reason.startswith("Failed") else "succeeded", finished.time)


def _flavor_tolerations(store: Store) -> tuple[Toleration, ...]:
    """Admission adds the tolerations of the chosen flavor, which may turn out to be any of them."""
    if not store.knows(FLAVORS):
        return TOLERATE_ALL
    flavors = [flavor for flavor in store.all(FLAVORS) if flavor.pool.tolerations]
    flavors.sort(key=lambda flavor: flavor.meta.name)
    return tuple(toleration for flavor in flavors for toleration in flavor.pool.tolerations)
