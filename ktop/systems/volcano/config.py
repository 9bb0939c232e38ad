"""The scheduler's configuration, which says how the queues share the cluster."""

from collections.abc import Mapping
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
}  # fmt: skip
# These score nodes or choose victims, or act only on jobs that ask for them.
_HARMLESS_PLUGINS = {
    "nodeorder", "binpack", "task-topology", "resource-strategy-fit", "pdb", "cdp", "rescheduling", "nodegroup",
    "deviceshare", "network-topology-aware",
}  # fmt: skip

QueuePlugin = Literal["capacity", "proportion", ""]


class Arguments(Wire):
    overcommit_factor: float = field(default=_DEFAULT_OVERCOMMIT, name="overcommit-factor")


class Plugin(Wire):
    name: str = ""
    enable_hierarchy: bool = False
    enable_job_enqueued: bool = True
    arguments: Arguments | None = None


class Tier(Wire):
    plugins: tuple[Plugin, ...] | None = None


class Configuration(Wire):
    actions: str = ""
    tiers: tuple[Tier, ...] | None = None


class ConfigData(Wire):
    text: str = field(default="", name="volcano-scheduler.conf")


class ConfigMapObject(Object):
    data: ConfigData = field(default_factory=ConfigData)


class Policy(Record):
    """What a configuration means for the queues. The defaults are those of a stock installation."""

    queue_plugin: QueuePlugin
    """The plugin that enforces the queues' limits. If there is none, they limit nothing."""
    hierarchical: bool = False
    enqueues: bool = True
    """Whether the enqueue action runs. Without it, no PodGroup's minResources is tested."""
    overcommit: float | None = _DEFAULT_OVERCOMMIT
    """How many times the cluster's size may be enqueued, or None if there is no such limit."""
    evicts: bool = False
    plugins: frozenset[str] = frozenset({"priority", "gang", "drf"})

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


def _policy_of(config: Configuration) -> Policy:
    plugins = {plugin.name: plugin for tier in config.tiers or () for plugin in tier.plugins or ()}
    actions = {action.strip() for action in config.actions.split(",")}
    return Policy(
        queue_plugin=_queue_plugin(plugins),
        hierarchical="capacity" in plugins and plugins["capacity"].enable_hierarchy,
        enqueues="enqueue" in actions,
        overcommit=_overcommit_factor(plugins.get("overcommit")),
        evicts=any(action.endswith(("preempt", "reclaim")) for action in actions),
        plugins=frozenset(plugins),
    )


def _read_config(wire: ConfigMapObject, meta: Meta) -> Config | None:
    if not wire.data.text:
        return None
    config = parse_config(wire.data.text, Configuration)
    # The wire object is what gets recorded.
    wire.data.text = trimmed_config(config)
    return Config(meta, _policy_of(config))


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
