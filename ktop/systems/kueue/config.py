"""The parts of Kueue's configuration that change its arithmetic."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.systems.config_map import parse_config, trimmed_config
from ktop.systems.kueue.objects import GROUP


class Transformation(Wire):
    input: str = ""
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Written] = {}


class ResourceRules(Wire):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    quota_check_strategy: str = ""


class Switch(Wire):
    enable: bool = True


class Requeuing(Wire):
    timestamp: str = "Eviction"


class WaitForPodsReady(Wire):
    requeuing_strategy: Requeuing = field(default_factory=Requeuing)


class Configuration(Wire):
    resources: ResourceRules = field(default_factory=ResourceRules)
    fair_sharing: Switch | None = None
    wait_for_pods_ready: WaitForPodsReady = field(default_factory=WaitForPodsReady)


class ConfigData(Wire):
    text: str = field(default="", name="controller_manager_config.yaml")


class ConfigMapObject(Object):
    data: ConfigData = field(default_factory=ConfigData)


class Config(Record):
    meta: Meta
    excluded: tuple[str, ...] = ()
    transformations: tuple[tuple[Transformation, Amounts], ...] = ()
    ignores_undeclared: bool = False
    fair_sharing: bool = False
    requeues_by_creation: bool = False


DEFAULT_CONFIG = Config(Meta("", "", ""))


def _read_config(wire: ConfigMapObject, meta: Meta) -> Config | None:
    if not wire.data.text:
        return None
    config = parse_config(wire.data.text, Configuration)
    wire.data.text = trimmed_config(config)
    return Config(
        meta,
        config.resources.exclude_resource_prefixes,
        tuple((rule, parse_amounts(rule.outputs)) for rule in config.resources.transformations),
        config.resources.quota_check_strategy == "IgnoreUndeclared",
        bool(config.fair_sharing and config.fair_sharing.enable),
        config.wait_for_pods_ready.requeuing_strategy.timestamp == "Creation",
    )


CONFIGS = Kind(
    "", "ConfigMap", "configmaps", ConfigMapObject, _read_config, home="kueue-system", only_with=GROUP,
    gives="Kueue's configuration (without it, the default is assumed)",
)  # fmt: skip
