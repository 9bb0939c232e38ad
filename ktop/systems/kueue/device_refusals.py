"""Kueue keeps a Workload out of its line if it cannot count the devices that it claims, and says why."""

import re

from ktop.kube.references import reported_missing
from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding
from ktop.model.reasons import Backoff, Reason, Rejected, Unmodelled
from ktop.systems.kueue import device_wording as wording
from ktop.systems.kueue.names import NAME

_UNMAPPED = re.compile(r"DeviceClass ([\w.-]{1,253}) is not mapped")
_TOO_FEW = re.compile(r"in DeviceClass ([\w.-]{1,253}): (\d{1,19}) device\(s\) match in the cluster but (\d{1,19}) ")
_LASTING: dict[str, Reason] = {
    "does not support use of resource claims": wording.NamesAClaim(),
    "feature gate is not enabled": wording.ClaimsAreOff(),
    "FirstAvailable device selection is not supported": wording.UnsupportedClaim("alternatives"),
    "AdminAccess is not supported": wording.UnsupportedClaim("admin-access"),
    "AllocationMode 'All' is not supported": wording.UnsupportedClaim("all-devices"),
}


def refused_for_its_devices(message: str, queue: str) -> Finding:
    if reason := _lasting_reason(message):
        return Finding("never", reason, NAME, queue, evidence="reported")
    if any(reported_missing(message)):
        # Whether the template is still missing is judged with the job's other references.
        return Finding("starts", Backoff(why=wording.NEXT_LOOK_AT_CLAIMS), NAME, queue, evidence="reported")
    if found := _TOO_FEW.search(message):
        too_few = wording.TooFewDevicesMatch(found[1], matching=int(found[2]), asked=int(found[3]))
        return Finding("unknown", too_few, NAME, queue, doubt=NotModelled(wording.MATCHING_DEVICES))
    return Finding("unknown", Unmodelled(), NAME, queue, doubt=NotModelled(wording.DEVICE_CHARGE))


def _lasting_reason(message: str) -> Reason | None:
    # Kueue tries again after what it calls an internal error.
    if "Internal error" in message:
        return None
    if found := _UNMAPPED.search(message):
        return wording.ClassHasNoQuota(found[1])
    for phrase, reason in _LASTING.items():
        if phrase in message:
            return reason
    # A selector that fails on one device may pass once that device is gone.
    return Rejected(message) if "Invalid value" in message and "CEL evaluation failed" not in message else None
