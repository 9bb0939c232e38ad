"""All of the English that is particular to Volcano."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from ktop.kube.quantity import Amounts
from ktop.model.queues import Setting
from ktop.model.reasons import Cause, Preempting, SystemReason
from ktop.model.wording import Phrase, Wording
from ktop.systems.volcano.policy import Policy
from ktop.systems.volcano.queue import Affinity, NodeGroups, QueueSpec, QueueStatus, VolcanoQueue

WORDING = Wording(title="Volcano", preemptions={"reclaim": "another queue took back its share"})

# Why a job waits

SET_BY_NODES = Phrase("the nodes and other queues' guarantees set this ceiling")
NO_POD_GROUP = Phrase("it has no PodGroup")
BROKEN_PARENT = Phrase("it has a missing or circular parent, which halts every queue")
JOB_IN_PARENT_QUEUE = Phrase("it has child queues, yet holds a job, which halts every queue")

_MOST_VICTIMS_NAMED = 3


class Victim(NamedTuple):
    job: str
    pods: int


def _eviction(victims: tuple[Victim, ...], reclaims: bool, queue: str) -> str:
    named = [f"{pods} {'pod' if pods == 1 else 'pods'} of {job}" for job, pods in victims[:_MOST_VICTIMS_NAMED]]
    if len(victims) > len(named):
        named.append("others")
    purpose = f"to give {queue} its share of the cluster" if reclaims else f"to make room for it in {queue}"
    return f"Volcano evicts {' and '.join(named)} {purpose}"


class Evicts(SystemReason, Preempting):
    cause: ClassVar[Cause] = "preempting"
    victims: tuple[Victim, ...]
    reclaims: bool

    def brief(self, queue: str) -> str:
        return "taking back its queue's share" if self.reclaims else "preempting others"

    def explanation(self, queue: str) -> str:
        return f"{_eviction(self.victims, self.reclaims, queue)}. It starts once that room is free."


class EvictsLater(SystemReason):
    cause: ClassVar[Cause] = "behind"
    victims: tuple[Victim, ...]
    reclaims: bool

    def brief(self, queue: str) -> str:
        return "waits its turn, then evicts"

    def explanation(self, queue: str) -> str:
        return f"Other jobs must end first. Then {_eviction(self.victims, self.reclaims, queue)}."


class BehindReservation(SystemReason):
    cause: ClassVar[Cause] = "behind"
    job: str

    def brief(self, queue: str) -> str:
        return f"behind {self.job}"

    def explanation(self, queue: str) -> str:
        return f"{self.job} is let into {queue} first and cannot run, but Volcano keeps room reserved for it."


class DevicesOutOfService(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    resource: str

    def brief(self, queue: str) -> str:
        return "devices are out of service"

    def explanation(self, queue: str) -> str:
        return (
            f"Volcano shares out only the {self.resource} that the nodes report as healthy, and that leaves too "
            f"little for it in {queue}. It would fit if the devices that are out of service came back."
        )


class TooFewPods(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "too-few-pods"
    stops_its_pods: ClassVar[bool] = True
    needed: int
    pods: int
    dependent_tasks: tuple[str, ...] = ()

    def brief(self, queue: str) -> str:
        return f"gang needs {self.needed} pods, has {self.pods}" if self.pods else "its PodGroup has no pods"

    def explanation(self, queue: str) -> str:
        rule = f"Volcano places none of its pods until {self.needed} exist, and it has {self.pods}."
        if self.dependent_tasks:
            return (
                f"{rule} With dependsOn, those of {' and '.join(self.dependent_tasks)} are created only once others "
                "run. Leave them out of minAvailable."
            )
        if not self.pods:
            return "No live pod names this PodGroup. Create its pods, or delete it."
        return f"{rule} Add pods, or lower its PodGroup's minMember."


class UsableNodes(NamedTuple):
    groups: tuple[str, ...]
    ungrouped: bool

    def words(self) -> str:
        if self.ungrouped:
            return "the nodes that are in no node group"
        return f"the node {'group' if len(self.groups) == 1 else 'groups'} {', '.join(self.groups)}"


class OutsideNodeGroups(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    cause_detail: ClassVar[str | None] = "node-groups"
    usable: UsableNodes
    nodes: int

    def brief(self, queue: str) -> str:
        return "fits no node of its queue"

    def explanation(self, queue: str) -> str:
        if not (self.usable.groups or self.usable.ungrouped):
            return f"Volcano runs a queue's jobs only in the node groups that it allows, and {queue} allows none."
        rule = f"Queue {queue} may use only {self.usable.words()}"
        if not self.nodes:
            return f"{rule}, and there is no such node."
        return f"{rule}. It would not fit there even if nothing else ran."


class NodeGroupsFull(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    cause_detail: ClassVar[str | None] = "node-groups"
    usable: UsableNodes

    @property
    def is_lack_of_room(self) -> bool:
        return True

    def brief(self, queue: str) -> str:
        return "its queue's nodes are full"

    def explanation(self, queue: str) -> str:
        return f"Queue {queue} may use only {self.usable.words()}, and there is no room for it there."


# What a verdict may depend on

VOLCANO_QUEUES = Phrase("Volcano Queues")
OTHER_NAMESPACES = Phrase("other namespaces")
CONFIGURATION = Phrase("Volcano's configuration")
EVICTION_OF_GANGS = Phrase("Volcano's eviction of whole gangs")
SO_MANY_EVICTIONS = Phrase("evictions among this many pods")
POD_RULES_AFTER_EVICTION = Phrase("whether its pods' rules allow the nodes that evictions free")
QUEUE_WITHOUT_NODE_GROUPS = Phrase("how this Volcano treats a queue that allows no node group")
NETWORK_TOPOLOGY = Phrase("network topology")
RETURN_OF_DEVICES = Phrase("when those devices come into service")
SHARED_POD_GROUP = Phrase("the other jobs in its PodGroup")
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
