"""The scheduler's configuration: which arithmetic is in force."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.model.store import Store
from ktop.systems.config_map import parse_config, trimmed_config
from ktop.systems.volcano.objects import GROUP, QUEUES, ROOT

_STOCK_OVERCOMMIT = 1.2
_MODELLED = {
    "priority",
    "gang",
    "conformance",
    "drf",
    "predicates",
    "overcommit",
    "proportion",
    "capacity",
    "resourcequota",
}
# These score nodes or choose victims, or act only on jobs that ask for them.
_HARMLESS = {"nodeorder", "binpack", "task-topology", "resource-strategy-fit", "pdb", "cdp", "rescheduling",
             "nodegroup", "deviceshare", "network-topology-aware"}  # fmt: skip


class Arguments(Wire):
    overcommit_factor: float = field(default=_STOCK_OVERCOMMIT, name="overcommit-factor")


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
    sharing: str
    """proportion, capacity, or nothing when queues set no limit."""
    hierarchical: bool = False
    enqueues: bool = True
    overcommit: float | None = _STOCK_OVERCOMMIT
    evicts: bool = False
    plugins: frozenset[str] = frozenset({"priority", "gang", "drf"})

    @property
    def unknown_plugins(self) -> list[str]:
        return sorted(self.plugins - _MODELLED - _HARMLESS)


class Config(Record):
    meta: Meta
    policy: Policy


def _read(wire: ConfigMapObject, meta: Meta) -> Config | None:
    if not wire.data.text:
        return None
    config = parse_config(wire.data.text, Configuration)
    wire.data.text = trimmed_config(config)
    plugins = {plugin.name: plugin for tier in config.tiers or () for plugin in tier.plugins or ()}
    actions = {action.strip() for action in config.actions.split(",")}
    overcommit = plugins.get("overcommit")
    factor = overcommit.arguments.overcommit_factor if overcommit and overcommit.arguments else _STOCK_OVERCOMMIT
    policy = Policy(
        sharing=next((name for name in ("capacity", "proportion") if name in plugins), ""),
        hierarchical="capacity" in plugins and plugins["capacity"].enable_hierarchy,
        enqueues="enqueue" in actions,
        overcommit=(factor if 1 <= factor < 1e6 else _STOCK_OVERCOMMIT)
        if overcommit and overcommit.enable_job_enqueued
        else None,
        evicts=any(action.endswith(("preempt", "reclaim")) for action in actions),
        plugins=frozenset(plugins),
    )
    return Config(meta, policy)


CONFIGS = Kind(
    "", "ConfigMap", "configmaps", ConfigMapObject, _read, home="volcano-system", only_with=GROUP,
    gives="which plugin Volcano uses (without it, only verdicts that hold under either)",
)  # fmt: skip


def policies(store: Store) -> list[Policy]:
    """The one in force, or each that might be."""
    if found := {config.policy: None for config in store.all(CONFIGS)}:
        return sorted(found, key=repr)
    nested = any(
        queue.parent not in ("", ROOT) or (not queue.parent and queue.capability) for queue in store.all(QUEUES)
    )
    return [Policy("proportion"), Policy("capacity"), *([Policy("capacity", hierarchical=True)] if nested else [])]
