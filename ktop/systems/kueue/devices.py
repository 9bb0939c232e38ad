"""What Kueue charges for the devices of one pod, as in its pkg/dra.

Releases differ in that, and the configuration may be unread, so what Kueue did with other Workloads comes first.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ktop.kube.dra.claims import ClaimSpec
from ktop.kube.quantity import ONE, Amounts, add_to, beyond, is_extended
from ktop.kube.shape import Shape
from ktop.model.devices.classes import device_classes
from ktop.model.devices.shapes import with_templates
from ktop.model.reasons import Reason
from ktop.model.store import Store
from ktop.systems.kueue import device_wording as wording
from ktop.systems.kueue.config import Config, config_in
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.requests import adjusted, charged
from ktop.systems.kueue.workload import Workload

_NOT_CHARGED = ""
_NO_DEVICES = ("cpu", "memory", "ephemeral-storage", "pods")


class Source(NamedTuple):
    """One way in which a pod asks for devices."""

    way: Literal["template", "request", "named-claim"]
    name: str = ""
    """The class that a template claims, or the resource that a container requests."""


ChargedNames = Mapping[Source, str]
"""The resource under which Kueue counts each."""


class DeviceCharge(NamedTuple):
    amounts: Amounts = {}
    replaced: tuple[str, ...] = ()
    """The requests that the amounts stand for."""
    refusal: Reason | None = None
    is_unknown: bool = False

    def applied_to(self, requests: Amounts) -> dict[str, int]:
        result = {resource: amount for resource, amount in requests.items() if resource not in self.replaced}
        add_to(result, self.amounts)
        return result


def _specs(shape: Shape) -> list[ClaimSpec | None]:
    return [claim.spec for claim in shape.device_claims if not claim.name]


def _sources(store: Store, shape: Shape) -> Counter[Source]:
    """With how much one pod asks in each way. The shape has its templates filled in."""
    serving = device_classes(store).serving
    sources = Counter[Source]()
    for spec in filter(None, _specs(shape)):
        sources.update({Source("template", name): count * ONE for name, count in spec.least_taken.items()})
    for resource, amount in shape.stated_requests.items():
        if resource in serving and is_extended(resource):
            sources[Source("request", resource)] += amount
    return sources


def _configured_name(store: Store, config: Config, source: Source) -> str | None:
    if source.way == "template":
        return config.device_class_names.get(source.name)
    return config.device_class_names.get(device_classes(store).serving[source.name].meta.name, source.name)


def names_shown_by(store: Store, config: Config, namespace: str, pod_set: WorkloadPodSet) -> dict[Source, str]:
    """What follows from the figures that Kueue itself has worked out for these pods."""
    if pod_set.figures is None or not pod_set.count or not device_classes(store).are_asked_by(pod_set.shape):
        return {}
    if any(claim.name for claim in pod_set.shape.device_claims):
        return {Source("named-claim"): _NOT_CHARGED}
    plain = adjusted(store, namespace, pod_set.shape)
    shape = with_templates(store, namespace, plain)
    if not all(_specs(shape)):
        return {}
    sources = _sources(store, shape)
    names = {source: source.name for source in sources if source.way == "request" and source.name in pod_set.figures}
    others = {source: amount for source, amount in sources.items() if source not in names}
    gained = beyond(pod_set.figures, charged(plain, config))
    gained = {resource: amount for resource, amount in gained.items() if resource not in _NO_DEVICES}
    if not gained and not config.ignores_undeclared:
        return names | dict.fromkeys(others, _NOT_CHARGED)
    for source, amount in others.items():
        fitting = [name for name, more in gained.items() if more in (amount, sum(others.values()))]
        if (configured := _configured_name(store, config, source)) in fitting:
            names[source] = configured
        elif len(fitting) == 1:
            names[source] = fitting[0]
    return names


def device_charge(store: Store, config: Config, shown: ChargedNames, namespace: str, shape: Shape) -> DeviceCharge:
    """`shown` is what the figures of other Workloads have shown."""
    shape = with_templates(store, namespace, shape)
    claims_shown = {name for source, name in shown.items() if source.way != "request"}
    ignores_claims = claims_shown == {_NOT_CHARGED}
    if shape.device_claims and not ignores_claims:
        if not (claims_shown or config.device_class_names):
            return DeviceCharge(is_unknown=True)
        if refusal := _unsupported(shape):
            return DeviceCharge(refusal=refusal)
        if not all(_specs(shape)):
            return DeviceCharge(is_unknown=True)
    amounts: dict[str, int] = {}
    replaced = []
    for source, amount in _sources(store, shape).items():
        name = shown.get(source, _configured_name(store, config, source))
        keeps_its_name = source.way == "request" and name == source.name
        if keeps_its_name or name == _NOT_CHARGED or (source.way == "template" and ignores_claims):
            continue
        if name is None and not config.is_assumed:
            return DeviceCharge(refusal=wording.ClassHasNoQuota(source.name))
        if name is None or name in config.charged_by_capacity:
            return DeviceCharge(is_unknown=True)
        add_to(amounts, {name: amount})
        if source.way == "request":
            replaced.append(source.name)
    return DeviceCharge(amounts, replaced=tuple(replaced))


def _unsupported(shape: Shape) -> Reason | None:
    if any(claim.name for claim in shape.device_claims):
        return wording.NamesAClaim()
    for spec in filter(None, _specs(shape)):
        if spec.has_alternatives:
            return wording.UnsupportedClaim("alternatives")
        for request, *_ in spec.requests:
            if request.is_for_admin:
                return wording.UnsupportedClaim("admin-access")
            if request.takes_all:
                return wording.UnsupportedClaim("all-devices")
    return None


def device_names(store: Store, workload: Workload) -> tuple[tuple[str, str], ...]:
    """Kueue's name for each of a Workload's device resources, where it has another."""
    pod_sets = [each for each in workload.pod_sets if device_classes(store).are_asked_by(each.shape)]
    if not pod_sets:
        return ()
    config, namespace = config_in(store), workload.meta.namespace
    names = {}
    for pod_set in pod_sets:
        shown = names_shown_by(store, config, namespace, pod_set)
        for source in _sources(store, with_templates(store, namespace, adjusted(store, namespace, pod_set.shape))):
            resource = source.name if source.way == "request" else device_classes(store).resource_of(source.name)
            name = shown.get(source, _configured_name(store, config, source))
            if name and name != resource and name not in config.charged_by_capacity:
                names[resource] = name
    return tuple(names.items())
