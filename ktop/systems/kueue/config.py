"""The parts of Kueue's configuration that change its arithmetic."""

from collections.abc import Mapping

from msgspec import UNSET, UnsetType, field

from ktop.kube.durations import seconds_in
from ktop.kube.kind import Kind, Whereabouts
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts
from ktop.model.store import Store
from ktop.systems.config_map import parse_config, trimmed_config
from ktop.systems.kueue.fair_sharing.settings import (
    AdmissionFairSharingSection,
    FairSharingRules,
    FairSharingSection,
    read_rules,
    rules_in_old_recording,
)
from ktop.systems.kueue.names import GROUP, NAME

_CONFIG_GROUP = f"config.{GROUP}"


class Transformation(Wire):
    input: str = ""
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Written] = {}


class DeviceSource(Wire):
    """Only that there is one is of use."""


class DeviceClassMapping(Wire):
    name: str = ""
    device_class_names: tuple[str, ...] = ()
    sources: tuple[DeviceSource, ...] = ()


class ResourceRules(Wire):
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    quota_check_strategy: str = ""


class Requeuing(Wire):
    timestamp: str = "Eviction"


class WaitForPodsReady(Wire):
    enable: bool | None = None  # Only v1beta1 has this.
    timeout: str | None = None
    recovery_timeout: str | int | None = None
    block_admission: bool | None = None
    requeuing_strategy: Requeuing = field(default_factory=Requeuing)


class FeatureGates(Wire):
    disables_pods_ready: bool = field(default=False, name="DisableWaitForPodsReady")
    places_by_topology: bool | None = field(default=None, name="TopologyAwareScheduling")


class Configuration(Wire):
    api_version: str = ""
    feature_gates: FeatureGates | None = None
    resources: ResourceRules = field(default_factory=ResourceRules)
    fair_sharing: FairSharingSection | None = None
    admission_fair_sharing: AdmissionFairSharingSection | UnsetType | None = UNSET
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


class PodsReadyRules(Record):
    """A setting is None if the configuration does not state it, since the defaults differ between releases."""

    is_enabled: bool | None = None
    timeout: float | None = None
    recovery_timeout: float | None = None
    """0 means that a Workload may take for ever to recover."""
    blocks_admission: bool = False


class Config(Record):
    meta: Meta
    is_assumed: bool = False
    """No configuration was found, so these are Kueue's defaults."""
    pods_ready: PodsReadyRules = PodsReadyRules()
    excluded_prefixes: tuple[str, ...] = ()
    transformations: tuple[ResourceTransformation, ...] = ()
    device_class_names: Mapping[str, str] = {}
    """By device class, the resource under which its devices are charged."""
    charged_by_capacity: frozenset[str] = frozenset()
    """Those of these resources that count some capacity of the devices, such as their memory, and not their number."""
    ignores_undeclared: bool = False
    """A Workload may ask for resources that its ClusterQueue does not cover."""
    fair_sharing: FairSharingRules = FairSharingRules()
    places_by_topology: bool | None = None
    """None if it does not say, and may be from a release before 0.14, where that is off by default."""
    requeues_by_creation: bool = False
    """A Workload whose pods were not ready in time keeps its old place in line."""


_DEFAULT_CONFIG = Config(Meta(namespace="", name="", uid=""), is_assumed=True)


def config_in(store: Store) -> Config:
    """An upgrade may leave an older ConfigMap behind, so the newest one counts."""
    return max(store.all(CONFIGS), key=lambda config: (config.meta.created, config.meta.name), default=_DEFAULT_CONFIG)


def _read_pods_ready(config: Configuration) -> PodsReadyRules:
    wire = config.wait_for_pods_ready
    is_enabled = wire.enable
    if config.feature_gates and config.feature_gates.disables_pods_ready:
        is_enabled = False
    elif config.api_version.endswith("/v1beta1"):
        is_enabled = bool(wire.enable)
    elif is_enabled is None and (wire.timeout or wire.block_admission):
        is_enabled = True
    # In v1beta1, enabling the feature also blocks admission unless that is turned off.
    blocks_admission = wire.enable if wire.block_admission is None else wire.block_admission
    return PodsReadyRules(
        is_enabled=is_enabled,
        timeout=seconds_in(wire.timeout) or None,
        recovery_timeout=seconds_in(wire.recovery_timeout),
        blocks_admission=bool(is_enabled and blocks_admission),
    )


def _read_fair_sharing(config: Configuration, text: str) -> FairSharingRules:
    if config.admission_fair_sharing is UNSET:
        if text == trimmed_config(config):
            return rules_in_old_recording(config.fair_sharing)
        # It is recorded as null, which tells a section that is absent from one that an old recording left out.
        config.admission_fair_sharing = None
    return read_rules(config.api_version, config.fair_sharing, config.admission_fair_sharing)


def _places_by_topology(config: Configuration) -> bool | None:
    if config.feature_gates and config.feature_gates.places_by_topology is not None:
        return config.feature_gates.places_by_topology
    return True if config.api_version.endswith("/v1beta2") else None


def _read_transformation(wire: Transformation) -> ResourceTransformation:
    return ResourceTransformation(
        input=wire.input,
        multiply_by=wire.multiply_by,
        replaces_input=wire.strategy == "Replace",
        outputs=parse_amounts(wire.outputs),
    )


def _read_config(wire: ConfigMapObject, meta: Meta) -> Config | None:
    # Other controllers, such as JobSet's, keep their own configuration under the same key.
    is_named_for_kueue = NAME in meta.namespace or NAME in meta.name
    if not wire.data.text or not (is_named_for_kueue or _CONFIG_GROUP in wire.data.text):
        return None
    config = parse_config(wire.data.text, Configuration)
    if config.api_version and not config.api_version.startswith(_CONFIG_GROUP):
        return None
    fair_sharing = _read_fair_sharing(config, wire.data.text)
    # The wire object is what gets recorded, and a recording should hold only the settings that ktop reads.
    wire.data.text = trimmed_config(config)
    mappings = config.resources.device_class_mappings
    return Config(
        meta=meta,
        pods_ready=_read_pods_ready(config),
        excluded_prefixes=config.resources.exclude_resource_prefixes,
        transformations=tuple(_read_transformation(each) for each in config.resources.transformations),
        device_class_names={name: each.name for each in mappings for name in each.device_class_names},
        charged_by_capacity=frozenset(each.name for each in mappings if each.sources),
        ignores_undeclared=config.resources.quota_check_strategy == "IgnoreUndeclared",
        fair_sharing=fair_sharing,
        places_by_topology=_places_by_topology(config),
        requeues_by_creation=config.wait_for_pods_ready.requeuing_strategy.timestamp == "Creation",
    )


CONFIGS = Kind(
    group="",
    name="ConfigMap",
    plural="configmaps",
    wire=ConfigMapObject,
    read=_read_config,
    home="kueue-system",
    whereabouts=Whereabouts(
        label_selector="app.kubernetes.io/name=kueue",
        name_part="manager-config",
        usual_name="kueue-manager-config",
        other_homes=("openshift-kueue-operator",),
    ),
    only_with=GROUP,
    gives="Kueue's configuration (without it, the default is assumed)",
)
