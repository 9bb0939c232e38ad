"""What the scheduler's configuration means for the queues, the order of jobs, evictions and the choice of nodes."""

from typing import Literal

from ktop.kube.meta import Record

DEFAULT_OVERCOMMIT = 1.2
_MODELLED_PLUGINS = {
    "priority", "gang", "conformance", "drf", "predicates", "overcommit", "proportion", "capacity", "resourcequota",
    "nodegroup",
}  # fmt: skip
# These score nodes or choose victims, or act only on jobs that ask for them.
_HARMLESS_PLUGINS = {
    "nodeorder", "binpack", "task-topology", "resource-strategy-fit", "pdb", "cdp", "rescheduling",
    "deviceshare", "network-topology-aware",
}  # fmt: skip
_UNMODELLED_VOTERS = frozenset({"pdb", "cdp"})

QueuePlugin = Literal["capacity", "proportion", ""]
EvictingAction = Literal["preempt", "reclaim"]
SchedulerAction = Literal["enqueue", "allocate"] | EvictingAction
Tiers = tuple[tuple[str, ...], ...]
"""The names of the plugins that have a say in something, for each tier that has any."""


class EvictionRules(Record):
    preempt: Tiers = ()
    reclaim: Tiers = ()
    starving: tuple[str, ...] = ()
    """The plugins that must agree that a gang needs more pods before anything is evicted for it."""
    only_for_deserved: bool = True
    """A queue reclaims only what it deserves."""
    ancestor_levels: int = 0
    """How many levels above a queue count in what it deserves, for reclaim."""


class NodeGroupRules(Record):
    strict: bool
    """Even a queue that names no node groups is kept off the nodes that are in none."""
    inherited: bool


class Scoring(Record):
    """The weight of each way to rate a node."""

    least_requested: int = 1
    most_requested: int = 0
    balanced: int = 1
    binpack: int = 1


class Policy(Record):
    """What a configuration means for the queues. The defaults are those of a stock installation."""

    queue_plugin: QueuePlugin
    """The plugin that enforces the queues' limits. If there is none, they limit nothing."""
    hierarchical: bool = False
    enqueues: bool = True
    """Whether the enqueue action runs. Without it, no PodGroup's minResources is tested."""
    limits_enqueue: bool = True
    """Whether the queue plugin has a say in enqueue."""
    limits_allocate: bool = True
    keeps_gangs_whole: bool = True
    """If not, minMember means nothing, and each pod is placed by itself."""
    overcommit: float | None = DEFAULT_OVERCOMMIT
    """How many times the cluster's size may be enqueued, or None if there is no such limit."""
    actions: tuple[SchedulerAction, ...] = ("enqueue", "allocate")
    """Those that are played, in the order in which they run."""
    evicts_whole_gangs: bool = False
    """The gangpreempt or gangreclaim action runs. Neither is played."""
    job_order: tuple[str, ...] = ("priority", "gang", "drf")
    orders_queues: bool = True
    eviction: EvictionRules = EvictionRules()
    node_groups: NodeGroupRules | None = None
    scoring: Scoring = Scoring()
    lacks_options: bool = False
    """It comes from a recording that left out the options of its plugins."""
    plugins: frozenset[str] = frozenset({"priority", "gang", "drf"})

    @property
    def evicting_actions(self) -> list[EvictingAction]:
        return [action for action in self.actions if action == "preempt" or action == "reclaim"]

    @property
    def evicts(self) -> bool:
        return self.evicts_whole_gangs or bool(self.evicting_actions)

    @property
    def unmodelled_voters(self) -> list[str]:
        """Plugins that may protect a pod from eviction, by rules that ktop does not follow."""
        return sorted(self.plugins & _UNMODELLED_VOTERS)

    @property
    def unknown_plugins(self) -> list[str]:
        return sorted(self.plugins - _MODELLED_PLUGINS - _HARMLESS_PLUGINS)
