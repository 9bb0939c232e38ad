"""The scheduler's configuration, which says how the queues share the cluster."""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.model.store import Store
from ktop.systems.config_map import parse_config, trimmed_config
from ktop.systems.volcano.names import GROUP, ROOT
from ktop.systems.volcano.policy import (
    DEFAULT_OVERCOMMIT,
    EvictionRules,
    NodeGroupRules,
    Policy,
    QueuePlugin,
    SchedulerAction,
    Scoring,
    Tiers,
)
from ktop.systems.volcano.queue import QUEUES, VolcanoQueue

_MAX_OVERCOMMIT = 1e6
_VOTE_ON_PREEMPT = ("priority", "gang", "conformance", "drf")
_VOTE_ON_RECLAIM = ("gang", "conformance", "proportion", "capacity")
_VOTE_ON_ENQUEUE = ("overcommit", "proportion", "capacity", "resourcequota")
_PLAYED_ACTIONS: tuple[SchedulerAction, ...] = ("enqueue", "allocate", "preempt", "reclaim")


class Arguments(Wire):
    overcommit_factor: float = field(default=DEFAULT_OVERCOMMIT, name="overcommit-factor")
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
    enabled_allocatable: bool = True
    enable_job_ready: bool = True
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


class Config(Record):
    meta: Meta
    policy: Policy


def _queue_plugin(plugins: Mapping[str, Plugin]) -> QueuePlugin:
    if "capacity" in plugins:
        return "capacity"
    return "proportion" if "proportion" in plugins else ""


def _overcommit_factor(plugin: Plugin) -> float:
    if plugin.arguments and 1 <= plugin.arguments.overcommit_factor < _MAX_OVERCOMMIT:
        return plugin.arguments.overcommit_factor
    return DEFAULT_OVERCOMMIT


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
    queue_plugin = plugins.get("capacity") or plugins.get("proportion")
    job_order = _tiers_with(config, ("priority", "gang", "drf"), lambda plugin: plugin.enable_job_order)
    # Each of these either permits or rejects, so the first tier that has one decides.
    voters = next(iter(_tiers_with(config, _VOTE_ON_ENQUEUE, lambda plugin: plugin.enable_job_enqueued)), ())
    return Policy(
        queue_plugin=_queue_plugin(plugins),
        hierarchical="capacity" in plugins and plugins["capacity"].enable_hierarchy,
        enqueues="enqueue" in actions,
        limits_enqueue=queue_plugin is not None and queue_plugin.name in voters,
        limits_allocate=queue_plugin is not None and queue_plugin.enabled_allocatable,
        keeps_gangs_whole="gang" in plugins and plugins["gang"].enable_job_ready,
        overcommit=_overcommit_factor(plugins["overcommit"]) if "overcommit" in voters else None,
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


def gang_size(store: Store, min_member: int) -> int:
    """How many of a PodGroup's pods must be placed together."""
    configs = store.all(CONFIGS)
    return min_member if not configs or any(each.policy.keeps_gangs_whole for each in configs) else min(1, min_member)


def _hierarchy_would_matter(queue: VolcanoQueue) -> bool:
    if queue.meta.name == ROOT:
        return bool(queue.capability)
    return queue.parent != ROOT
