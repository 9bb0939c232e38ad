"""The scheduler's configuration, which says how the queues share the cluster."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.model.store import Store
from ktop.systems.config_map import parse_config, trimmed_config
from ktop.systems.volcano.names import GROUP, ROOT
from ktop.systems.volcano.queue import QUEUES, VolcanoQueue

_DEFAULT_OVERCOMMIT = 1.2
_MAX_OVERCOMMIT = 1e6
_MODELLED_PLUGINS = {
    "priority", "gang", "conformance", "drf", "predicates", "overcommit", "proportion", "capacity", "resourcequota",
    "nodegroup",
}  # fmt: skip
# These score nodes or choose victims, or act only on jobs that ask for them.
_HARMLESS_PLUGINS = {
    "nodeorder", "binpack", "task-topology", "resource-strategy-fit", "pdb", "cdp", "rescheduling",
    "deviceshare", "network-topology-aware",
}  # fmt: skip
_VOTE_ON_PREEMPT = ("priority", "gang", "conformance", "drf")
_VOTE_ON_RECLAIM = ("gang", "conformance", "proportion", "capacity")
_UNMODELLED_VOTERS = frozenset({"pdb", "cdp"})

QueuePlugin = Literal["capacity", "proportion", ""]
EvictingAction = Literal["preempt", "reclaim"]
SchedulerAction = Literal["enqueue", "allocate"] | EvictingAction
Tiers = tuple[tuple[str, ...], ...]
"""The names of the plugins that have a say in something, for each tier that has any."""
_PLAYED_ACTIONS: tuple[SchedulerAction, ...] = ("enqueue", "allocate", "preempt", "reclaim")


class Arguments(Wire):
    overcommit_factor: float = field(default=_DEFAULT_OVERCOMMIT, name="overcommit-factor")
    strict: bool = True
    ancestor_reclaim_level: int = 0
    least_requested: int = field(default=1, name="leastrequested.weight")
    most_requested: int = field(default=0, name="mostrequested.weight")
    balanced_resource: int = field(default=1, name="balancedresource.weight")
    binpack: int = field(default=1, name="binpack.weight")


class Plugin(Wire):
    name: str = ""
    enable_hierarchy: bool = False
    enable_job_enqueued: bool = True
    enable_job_order: bool = True
    enable_queue_order: bool = True
    enable_job_starving: bool = True
    enable_preemptable: bool = True
    enable_reclaimable: bool = True
    enable_preemptive: bool = True
    enable_predicate: bool = True
    arguments: Arguments | None = None


class Tier(Wire):
    plugins: tuple[Plugin, ...] | None = None


class Configuration(Wire):
    actions: str = ""
    tiers: tuple[Tier, ...] | None = None
    keeps_plugin_options: bool = False
    """ktop sets this in the copy that it records. Release 1.0.0 recorded too few options to tell who is evicted."""


class ConfigData(Wire):
    text: str = field(default="", name="volcano-scheduler.conf")


class ConfigMapObject(Object):
    data: ConfigData = field(default_factory=ConfigData)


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
    overcommit: float | None = _DEFAULT_OVERCOMMIT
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


class Config(Record):
    meta: Meta
    policy: Policy


def _queue_plugin(plugins: Mapping[str, Plugin]) -> QueuePlugin:
    if "capacity" in plugins:
        return "capacity"
    return "proportion" if "proportion" in plugins else ""


def _overcommit_factor(plugin: Plugin | None) -> float | None:
    if not plugin or not plugin.enable_job_enqueued:
        return None
    if plugin.arguments and 1 <= plugin.arguments.overcommit_factor < _MAX_OVERCOMMIT:
        return plugin.arguments.overcommit_factor
    return _DEFAULT_OVERCOMMIT


def _arguments(plugin: Plugin | None) -> Arguments:
    return plugin.arguments if plugin and plugin.arguments else Arguments()


def _played_actions(configured: Sequence[str]) -> tuple[SchedulerAction, ...]:
    """Without the enqueue action, allocate lets every PodGroup in, which is played as an enqueue with no test."""
    names = [name for name in ("enqueue", "allocate") if name not in configured] + list(configured)
    return tuple(action for name in names for action in _PLAYED_ACTIONS if action == name)


def _tiers_with(config: Configuration, names: Collection[str], is_enabled: Callable[[Plugin], bool]) -> Tiers:
    tiers = (
        tuple(plugin.name for plugin in tier.plugins or () if plugin.name in names and is_enabled(plugin))
        for tier in config.tiers or ()
    )
    return tuple(tier for tier in tiers if tier)


def _eviction_rules(config: Configuration, queue_plugin: Plugin | None) -> EvictionRules:
    starving = _tiers_with(config, ("priority", "gang"), lambda plugin: plugin.enable_job_starving)
    return EvictionRules(
        preempt=_tiers_with(config, _VOTE_ON_PREEMPT, lambda plugin: plugin.enable_preemptable),
        reclaim=_tiers_with(config, _VOTE_ON_RECLAIM, lambda plugin: plugin.enable_reclaimable),
        starving=starving[0] if starving else (),
        only_for_deserved=queue_plugin is not None and queue_plugin.enable_preemptive,
        ancestor_levels=max(0, _arguments(queue_plugin).ancestor_reclaim_level),
    )


def _node_group_rules(plugin: Plugin | None) -> NodeGroupRules | None:
    if not plugin or not plugin.enable_predicate:
        return None
    return NodeGroupRules(strict=_arguments(plugin).strict, inherited=plugin.enable_hierarchy)


def _scoring(plugins: Mapping[str, Plugin]) -> Scoring:
    binpack = _arguments(plugins["binpack"]).binpack if "binpack" in plugins else 0
    if "nodeorder" not in plugins:
        return Scoring(least_requested=0, balanced=0, binpack=binpack)
    weights = _arguments(plugins["nodeorder"])
    return Scoring(
        least_requested=weights.least_requested,
        most_requested=weights.most_requested,
        balanced=weights.balanced_resource,
        binpack=binpack,
    )


def _policy_of(config: Configuration, lacks_options: bool) -> Policy:
    plugins = {plugin.name: plugin for tier in config.tiers or () for plugin in tier.plugins or ()}
    actions = [action.strip() for action in config.actions.split(",")]
    queue_plugin = plugins.get(_queue_plugin(plugins)) if _queue_plugin(plugins) else None
    job_order = _tiers_with(config, ("priority", "gang", "drf"), lambda plugin: plugin.enable_job_order)
    return Policy(
        queue_plugin=_queue_plugin(plugins),
        hierarchical="capacity" in plugins and plugins["capacity"].enable_hierarchy,
        enqueues="enqueue" in actions,
        overcommit=_overcommit_factor(plugins.get("overcommit")),
        actions=_played_actions(actions),
        evicts_whole_gangs="gangpreempt" in actions or "gangreclaim" in actions,
        job_order=tuple(name for tier in job_order for name in tier),
        orders_queues=queue_plugin is not None and queue_plugin.enable_queue_order,
        eviction=_eviction_rules(config, queue_plugin),
        node_groups=None if lacks_options else _node_group_rules(plugins.get("nodegroup")),
        scoring=_scoring(plugins),
        lacks_options=lacks_options,
        plugins=frozenset(plugins),
    )


def _read_config(wire: ConfigMapObject, meta: Meta) -> Config | None:
    if not wire.data.text:
        return None
    config = parse_config(wire.data.text, Configuration)
    is_from_a_recording = wire.data.text == trimmed_config(config)
    lacks_options = is_from_a_recording and not config.keeps_plugin_options
    config.keeps_plugin_options = not lacks_options
    # The wire object is what gets recorded.
    wire.data.text = trimmed_config(config)
    return Config(meta, _policy_of(config, lacks_options))


CONFIGS = Kind(
    group="",
    name="ConfigMap",
    plural="configmaps",
    wire=ConfigMapObject,
    read=_read_config,
    gives="which plugin Volcano uses (without it, only verdicts that hold under either)",
    home="volcano-system",
    only_with=GROUP,
)


def possible_policies(store: Store) -> list[Policy]:
    """The one in force, or else each that might be."""
    if configured := {config.policy for config in store.all(CONFIGS)}:
        return sorted(configured, key=repr)
    possible = [Policy("proportion"), Policy("capacity")]
    if any(_hierarchy_would_matter(queue) for queue in store.all(QUEUES)):
        possible.append(Policy("capacity", hierarchical=True))
    return possible


def _hierarchy_would_matter(queue: VolcanoQueue) -> bool:
    if queue.meta.name == ROOT:
        return bool(queue.capability)
    return queue.parent != ROOT
