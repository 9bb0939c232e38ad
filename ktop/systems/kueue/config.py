"""The parts of Kueue's configuration that change its arithmetic."""

from msgspec import field

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.model.store import Store
from ktop.systems.config_map import parse_config, trimmed_config
from ktop.systems.kueue.names import GROUP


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


class ResourceTransformation(Record):
    """Charges a request for one resource as amounts of others."""

    input: str
    multiply_by: str
    replaces_input: bool
    outputs: Amounts
    """For each unit of the input."""


class Config(Record):
    meta: Meta
    excluded_prefixes: tuple[str, ...] = ()
    transformations: tuple[ResourceTransformation, ...] = ()
    ignores_undeclared: bool = False
    """A Workload may ask for resources that its ClusterQueue does not cover."""
    fair_sharing: bool = False
    requeues_by_creation: bool = False
    """A Workload whose pods were not ready in time keeps its old place in line."""


_DEFAULT_CONFIG = Config(Meta(namespace="", name="", uid=""))


def config_in(store: Store) -> Config:
    return next(iter(store.all(CONFIGS)), _DEFAULT_CONFIG)


def _read_transformation(wire: Transformation) -> ResourceTransformation:
    return ResourceTransformation(
        input=wire.input,
        multiply_by=wire.multiply_by,
        replaces_input=wire.strategy == "Replace",
        outputs=parse_amounts(wire.outputs),
    )


def _read_config(wire: ConfigMapObject, meta: Meta) -> Config | None:
    if not wire.data.text:
        return None
    config = parse_config(wire.data.text, Configuration)
    # The wire object is what gets recorded, and a recording should hold only the settings that ktop reads.
    wire.data.text = trimmed_config(config)
    return Config(
        meta=meta,
        excluded_prefixes=config.resources.exclude_resource_prefixes,
        transformations=tuple(_read_transformation(each) for each in config.resources.transformations),
        ignores_undeclared=config.resources.quota_check_strategy == "IgnoreUndeclared",
        fair_sharing=bool(config.fair_sharing and config.fair_sharing.enable),
        requeues_by_creation=config.wait_for_pods_ready.requeuing_strategy.timestamp == "Creation",
    )


CONFIGS = Kind(
    group="",
    name="ConfigMap",
    plural="configmaps",
    wire=ConfigMapObject,
    read=_read_config,
    home="kueue-system",
    only_with=GROUP,
    gives="Kueue's configuration (without it, the default is assumed)",
)
