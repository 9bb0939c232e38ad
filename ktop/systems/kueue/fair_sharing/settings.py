"""The two sections of Kueue's configuration that are about fair sharing."""

from collections.abc import Mapping

from ktop.kube.durations import seconds_in
from ktop.kube.meta import Record, Wire

FINAL_SHARE = "LessThanOrEqualToFinalShare"
INITIAL_SHARE = "LessThanInitialShare"
DEFAULT_STRATEGIES = (FINAL_SHARE, INITIAL_SHARE)
OTHER_STRATEGIES = ((FINAL_SHARE,), (INITIAL_SHARE,))
"""Kueue refuses to start with any list but these and the default."""

_DEFAULT_SAMPLING_INTERVAL = 5 * 60
_MAX_RESOURCE_WEIGHT = 1e100


class FairSharingSection(Wire):
    enable: bool | None = None  # Only v1beta1 has this.
    preemption_strategies: tuple[str, ...] = ()


class AdmissionFairSharingSection(Wire):
    usage_half_life_time: str | int | None = None
    usage_sampling_interval: str | int | None = None
    resource_weights: dict[str, float] = {}


class PastUseRules(Record):
    """How a LocalQueue's past use is measured."""

    half_life: float = 0
    """With 0, past use never changes."""
    sampling_interval: float = _DEFAULT_SAMPLING_INTERVAL
    resource_weights: Mapping[str, float] = {}
    """A resource that is not named weighs 1 for each core, byte or device."""


class FairSharingRules(Record):
    strategies: tuple[str, ...] = ()
    """Empty if fair sharing between ClusterQueues is off."""
    past_use: PastUseRules | None = None
    """None if admission fair sharing is off."""
    is_assumed: bool = True
    """The strategies and the rules for past use were not read."""


def read_rules(
    api_version: str, between_queues: FairSharingSection | None, admission: AdmissionFairSharingSection | None
) -> FairSharingRules:
    strategies: tuple[str, ...] = ()
    is_on_unless_disabled = not api_version.endswith("/v1beta1")
    if between_queues and (between_queues.enable or (between_queues.enable is None and is_on_unless_disabled)):
        strategies = between_queues.preemption_strategies or DEFAULT_STRATEGIES
    past_use = None
    if admission:
        if not all(abs(weight) < _MAX_RESOURCE_WEIGHT for weight in admission.resource_weights.values()):
            raise ValueError("a resource weight is out of range")
        past_use = PastUseRules(
            half_life=seconds_in(admission.usage_half_life_time) or 0,
            sampling_interval=seconds_in(admission.usage_sampling_interval) or _DEFAULT_SAMPLING_INTERVAL,
            resource_weights=admission.resource_weights,
        )
    return FairSharingRules(strategies=strategies, past_use=past_use, is_assumed=False)


def rules_in_old_recording(between_queues: FairSharingSection | None) -> FairSharingRules:
    """Release 1.0.0 recorded only whether fair sharing is on, and left `enable` out when it was."""
    is_on = between_queues is not None and between_queues.enable is not False
    return FairSharingRules(strategies=DEFAULT_STRATEGIES if is_on else ())
