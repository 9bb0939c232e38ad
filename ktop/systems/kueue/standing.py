"""What keeps a workload back before any arithmetic, and what can be said when the arithmetic is out of reach."""

from ktop.model.findings import Cause, Finding, Holders, missing_queue
from ktop.model.store import Store
from ktop.systems.kueue.messages import Reported, parse_message
from ktop.systems.kueue.objects import CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, ClusterQueue, LocalQueue
from ktop.systems.kueue.workload import Workload

GATE = "kueue"
_FOR_GOOD = ("namespace-not-allowed", "resource-not-covered", "invalid-request")


def local_obstacle(store: Store, namespace: str, name: str) -> Finding | None:
    local = store.get(LOCAL_QUEUES, name, namespace)
    if not local:
        others = (queue.meta.name for queue in store.find(LOCAL_QUEUES, "namespace", namespace))
        return missing_queue(GATE, name, others) if store.knows(LOCAL_QUEUES, namespace) else None
    if local.stop_policy:
        return Finding("blocked", "queue-stopped", GATE, f"{namespace}/{name}", "held")
    if store.get(CLUSTER_QUEUES, local.parent):
        return None
    inactive = local.status.inactive
    if store.knows(CLUSTER_QUEUES) or (inactive and inactive.reason == "ClusterQueueDoesNotExist"):
        return Finding("blocked", "queue-missing", GATE, local.parent, f"{namespace}/{name}")
    return (
        Finding("blocked", "queue-inactive", GATE, local.parent, inactive.message, evidence="reported")
        if inactive
        else None
    )


def queue_obstacle(store: Store, queue: ClusterQueue, in_a_loop: bool) -> Finding | None:
    name = queue.meta.name
    if queue.stop_policy:
        return Finding("blocked", "queue-stopped", GATE, name, "held")
    absent = [f for group in queue.groups for f in group.flavors if not store.get(FLAVORS, f) and store.knows(FLAVORS)]
    inactive = queue.status.inactive
    if absent or in_a_loop or (inactive and inactive.reason != "Stopped"):
        why = (
            inactive.message
            if inactive
            else f"flavor {absent[0]} does not exist"
            if absent
            else "its cohorts form a loop"
        )
        return Finding("blocked", "queue-inactive", GATE, name, why)
    return None


def own_obstacle(workload: Workload, queue: str) -> Finding | None:
    if workload.stage == "deactivated":
        why = workload.eviction.text if workload.eviction and "due to" in workload.eviction.text else ""
        return Finding("blocked", "deactivated", GATE, queue, why)
    if workload.stage == "checking":
        checks = [
            c.type.removeprefix("check ")
            for c in workload.conditions
            if c.type.startswith("check ") and c.status != "Ready"
        ]
        return Finding("unknown", "admission-check", GATE, queue, ", ".join(checks))
    if workload.stage == "held":
        return Finding("unknown", "admission-check", GATE, queue, parse_message(_text(workload)).detail)
    if workload.stage == "stopping":
        return Finding("starts", "backoff", GATE, queue, "its old pods are stopping")
    return None


def _text(workload: Workload) -> str:
    return workload.message.text if workload.message else ""


def _refuses_every_flavor(said: Reported, workload: Workload, local: LocalQueue | None) -> bool:
    """A message may leave flavors out, and quotes the full size of a job that can shrink."""
    sets = workload.pod_sets
    exact = all(pods.least == pods.count for pods in sets) and (
        len(sets) == 1 or "previously considered" in _text(workload)
    )
    refused = said.ineligible | (said.too_small if exact else frozenset())
    by_resource: dict[str, set[str]] = {}
    for flavor, resource in (local.status.reserved or ()) if local else ():
        by_resource.setdefault(resource, set()).add(flavor)
    return any(flavors <= refused for flavors in by_resource.values())


def reported_finding(workload: Workload, local: LocalQueue | None, lacking: str, holders: Holders) -> Finding:
    said = parse_message(_text(workload))
    subject = local.parent if local else workload.queue
    if not said.cause:
        return Finding("unknown", "unreadable", GATE, subject, lacking=lacking, holders=holders)
    if said.cause in _FOR_GOOD or (
        said.cause in ("exceeds-quota", "no-flavor") and _refuses_every_flavor(said, workload, local)
    ):
        detail = ", ".join(sorted(said.ineligible)) if said.cause == "no-flavor" else said.detail
        return Finding("never", said.cause, GATE, subject, detail, excess=said.excess, evidence="reported")
    cause: Cause = "unreadable" if said.cause in ("exceeds-quota", "no-flavor") else said.cause
    return Finding(
        "unknown",
        cause,
        GATE,
        subject,
        said.detail,
        said.shortfall,
        said.excess,
        holders,
        evidence="reported",
        lacking=lacking,
    )
