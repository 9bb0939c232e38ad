"""All of the English that is particular to Volcano."""

from collections.abc import Iterable, Iterator

from ktop.kube.quantity import Amounts
from ktop.model.queues import Setting
from ktop.model.wording import Phrase, Wording
from ktop.systems.volcano.config import Policy
from ktop.systems.volcano.queue import Affinity, NodeGroups, QueueSpec, QueueStatus, VolcanoQueue

WORDING = Wording(title="Volcano", preemptions={"reclaim": "another queue took back its share"})

# Why a job waits

SET_BY_NODES = Phrase("the nodes and other queues' guarantees set this ceiling")
NO_POD_GROUP = Phrase("it has no PodGroup")
BROKEN_PARENT = Phrase("it has a missing or circular parent, which halts every queue")
JOB_IN_PARENT_QUEUE = Phrase("it has child queues, yet holds a job, which halts every queue")

# What a verdict may depend on

VOLCANO_QUEUES = Phrase("Volcano Queues")
OTHER_NAMESPACES = Phrase("other namespaces")
CONFIGURATION = Phrase("Volcano's configuration")
PREEMPTION_AND_RECLAIM = Phrase("Volcano's preemption and reclaim")
NETWORK_TOPOLOGY = Phrase("network topology")
NODE_GROUPS = Phrase("node groups")
SHARED_DEVICES = Phrase("shared devices")


def plugins(names: Iterable[str]) -> Phrase:
    return Phrase(f"the plugin {', '.join(names)}")


# What an action leads to

RESUMING_A_JOB = Phrase("It starts afresh, at the back of the line. This counts as a retry: at maxRetry the job fails.")
SUSPENDING_A_JOB = Phrase(
    "Volcano aborts it: its pods are deleted, their unsaved work is lost, and it loses its place in line."
)
OPENING_A_QUEUE = Phrase("It starts jobs again. This fails while its parent is closed.")
CLOSING_A_QUEUE = Phrase("It and its child queues start nothing more and reject new jobs. Running jobs go on.")


# What a Queue's fields mean


def queue_settings(queue: VolcanoQueue, policy: Policy | None) -> Iterator[Setting]:
    """If the policy is unknown, a field is marked as ignored only when every policy ignores it."""
    yield Setting("scheduler plugin", _queue_plugin_name(policy), "The arithmetic in force.")
    yield Setting("state", queue.status.state, "Only an Open queue starts jobs.")
    yield from _share_settings(queue, policy)
    if queue.parent:
        is_flat = policy is not None and not policy.hierarchical
        yield Setting("parent", queue.parent, "Its limits bind here too, under hierarchy.", ignored=is_flat)
    yield from _precedence_settings(queue.spec, policy)
    if queue.spec.affinity:
        yield from _affinity_settings(queue.spec.affinity, policy)
    yield from _forwarding_settings(queue.spec)
    yield from _disused_status_settings(queue.status)


def _queue_plugin_name(policy: Policy | None) -> str:
    if policy is None:
        return "unknown"
    return policy.queue_plugin or "none"


def _share_settings(queue: VolcanoQueue, policy: Policy | None) -> Iterator[Setting]:
    def ignored_without(*queue_plugins: str) -> bool:
        return policy is not None and policy.queue_plugin not in queue_plugins

    yield Setting(
        field="weight",
        value=str(queue.spec.weight),
        meaning="Its share of a full cluster, under proportion.",
        ignored=ignored_without("proportion"),
    )
    yield from _amount_settings(
        field="capability",
        amounts=queue.capability,
        meaning="The most it can hold.",
        ignored=ignored_without("proportion", "capacity"),
    )
    yield from _amount_settings(
        field="deserved",
        amounts=queue.deserved,
        meaning="Its own share, under capacity. Not a limit.",
        ignored=ignored_without("capacity"),
    )
    yield from _amount_settings(
        field="guarantee",
        amounts=queue.guarantee,
        meaning="Kept from other queues even while idle.",
        ignored=ignored_without("proportion", "capacity"),
    )


def _amount_settings(field: str, amounts: Amounts, meaning: str, ignored: bool) -> Iterator[Setting]:
    for resource, amount in amounts.items():
        yield Setting(field=field, value="", meaning=meaning, ignored=ignored, amount=(resource, amount))


def _precedence_settings(spec: QueueSpec, policy: Policy | None) -> Iterator[Setting]:
    yield Setting("priority", str(spec.priority), "Higher queues are served first.")
    never_evicts = policy is not None and not policy.evicts
    if spec.reclaimable:
        meaning = "Other queues may evict its pods to get their share back."
        yield Setting("reclaimable", "true", meaning, ignored=never_evicts)
    else:
        yield Setting("reclaimable", "false", "Its pods are safe from reclaim.", ignored=never_evicts)
    if spec.dequeue_strategy:
        meaning = "Smaller jobs overtake, whatever this says."
        yield Setting("dequeueStrategy", spec.dequeue_strategy, meaning, ignored=True)


def _affinity_settings(affinity: Affinity, policy: Policy | None) -> Iterator[Setting]:
    ignored = policy is not None and "nodegroup" not in policy.plugins
    if used := affinity.node_group_affinity:
        yield Setting("nodeGroupAffinity", _node_groups(used), "Node groups that its pods use.", ignored)
    if avoided := affinity.node_group_anti_affinity:
        yield Setting("nodeGroupAntiAffinity", _node_groups(avoided), "Node groups that its pods avoid.", ignored)


def _node_groups(groups: NodeGroups) -> str:
    preferred = [f"{name} (preferred)" for name in groups.preferred_during_scheduling_ignored_during_execution]
    return ", ".join([*groups.required_during_scheduling_ignored_during_execution, *preferred])


def _forwarding_settings(spec: QueueSpec) -> Iterator[Setting]:
    for cluster in spec.extend_clusters:
        value = f"{cluster.name} (weight {cluster.weight})"
        yield Setting("extendClusters", value, "Where jobs may be forwarded.", ignored=True)
    if spec.type:
        yield Setting("type", spec.type, "For forwarding between clusters.", ignored=True)


def _disused_status_settings(status: QueueStatus) -> Iterator[Setting]:
    counts = {
        "pending": status.pending,
        "inqueue": status.inqueue,
        "running": status.running,
        "unknown": status.unknown,
        "completed": status.completed,
    }
    if any(counts.values()):
        value = ", ".join(f"{count} {phase}" for phase, count in counts.items() if count)
        yield Setting("status counts", value, "Frozen since Volcano 1.11; ktop counts PodGroups.", ignored=True)
    if reserved := [*status.reservation.nodes, *status.reservation.resource]:
        yield Setting("reservation", ", ".join(reserved), "Never acted on.", ignored=True)
