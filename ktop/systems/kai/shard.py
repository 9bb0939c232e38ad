"""A SchedulingShard, which configures the scheduler of one node pool."""

from msgspec import field

from ktop.kube.durations import seconds_in
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.model.store import Store
from ktop.systems.kai.names import OPERATOR_GROUP

# The flags and plugins that change who may evict whom.
_DECIDING_FLAGS = ("full-hierarchy-fairness", "restrict-node-scheduling", "nodepool-label-key")
_DECIDING_PLUGINS = ("proportion", "priority", "elastic", "sg-nodelocalgreedy", "sg-multinodegang")


class Switch(Wire):
    enabled: bool | None = None


class MinRuntime(Wire):
    preempt_min_runtime: str | None = None
    reclaim_min_runtime: str | None = None


class PlacementStrategy(Wire):
    gpu: str = ""
    cpu: str = ""


class UsageDatabase(Wire):
    client_type: str = ""


class ShardSpec(Wire):
    partition_label_value: str = ""
    args: dict[str, str] = {}
    actions: dict[str, Switch] = {}
    plugins: dict[str, Switch] = {}
    min_runtime: MinRuntime = field(default_factory=MinRuntime)
    placement_strategy: PlacementStrategy = field(default_factory=PlacementStrategy)
    usage_database: UsageDatabase | None = field(default=None, name="usageDBConfig")


class ShardObject(Object):
    spec: ShardSpec = field(default_factory=ShardSpec)


class Policy(Record, kw_only=True):
    """The defaults are KAI's."""

    disabled_actions: frozenset[str] = frozenset()
    preempt_min_runtime: float = 0
    reclaim_min_runtime: float = 0
    counts_past_use: bool = False
    ignores_parents: bool = False
    """Without full hierarchy fairness, KAI puts one queue of its own in the place of all the parents."""
    is_modelled: bool = True
    is_read: bool = True


class Shard(Record):
    meta: Meta
    pool: str
    policy: Policy


def _read_shard(wire: ShardObject, meta: Meta) -> Shard:
    spec = wire.spec
    # Any other flag may hold an address with a password, and the wire is what a recording stores.
    spec.args = {flag: value for flag, value in spec.args.items() if flag in _DECIDING_FLAGS}
    disabled = {name for name, action in spec.actions.items() if action.enabled is False}
    consolidates = spec.actions.get("consolidation", Switch()).enabled
    if "spread" in (spec.placement_strategy.gpu, spec.placement_strategy.cpu) and not consolidates:
        disabled.add("consolidation")
    lacks_a_plugin = any(spec.plugins.get(name, Switch()).enabled is False for name in _DECIDING_PLUGINS)
    policy = Policy(
        disabled_actions=frozenset(disabled),
        preempt_min_runtime=seconds_in(spec.min_runtime.preempt_min_runtime) or 0,
        reclaim_min_runtime=seconds_in(spec.min_runtime.reclaim_min_runtime) or 0,
        counts_past_use=spec.usage_database is not None,
        ignores_parents=spec.args.get("full-hierarchy-fairness", "").lower() == "false",
        is_modelled=not (spec.args or lacks_a_plugin),
    )
    return Shard(meta, spec.partition_label_value, policy)


def policy_of(store: Store, pool: str) -> Policy:
    """A scheduler that has no shard is taken to run with the defaults."""
    stated = (shard.policy for shard in store.all(SHARDS) if shard.pool == pool)
    return next(stated, Policy(is_read=store.knows(SHARDS)))


def lacks_a_shard(store: Store, pool: str) -> bool:
    """Where other pools have one, the operator is in use, and it starts a scheduler only for a shard."""
    shards = store.all(SHARDS)
    return bool(shards) and store.knows(SHARDS) and not any(shard.pool == pool for shard in shards)


SHARDS = Kind(
    group=OPERATOR_GROUP,
    name="SchedulingShard",
    plural="schedulingshards",
    wire=ShardObject,
    read=_read_shard,
    gives="whether KAI evicts, and whether past use counts in its fair shares",
    namespaced=False,
    optional=True,
    unknown_to_old_recordings=True,
)
