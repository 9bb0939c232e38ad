"""Kueue's English for devices that pods get through claims."""

from typing import ClassVar, Literal

from ktop.model.reasons import Cause, SystemReason
from ktop.model.wording import Phrase

DEVICE_CHARGE = Phrase("what Kueue charges for the devices that it claims")
MATCHING_DEVICES = Phrase("whether such devices are added")
NEXT_LOOK_AT_CLAIMS = Phrase("Kueue could not read its claim template, and will try again")

Unsupported = Literal["alternatives", "admin-access", "all-devices"]
_UNSUPPORTED = {
    "alternatives": "lists alternatives (firstAvailable)",
    "admin-access": "asks for administrative access (adminAccess)",
    "all-devices": "asks for all of a node's devices (allocationMode: All)",
}


class NamesAClaim(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"

    def brief(self, queue: str) -> str:
        return "Kueue takes no named claim"

    def explanation(self, queue: str) -> str:
        return (
            "Its pods name an existing resource claim, and Kueue admits no such job. "
            "Give them a claim template (resourceClaimTemplateName) instead."
        )


class ClassHasNoQuota(SystemReason):
    cause: ClassVar[Cause] = "resource-not-covered"
    device_class: str

    def brief(self, queue: str) -> str:
        return f"no quota for {self.device_class}"

    def explanation(self, queue: str) -> str:
        return (
            f"It claims {self.device_class} devices, which Kueue is not set up to count, so no queue admits it. "
            "An administrator can add that class to deviceClassMappings in Kueue's configuration."
        )


class UnsupportedClaim(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"
    feature: Unsupported

    def brief(self, queue: str) -> str:
        return "Kueue cannot count its claim"

    def explanation(self, queue: str) -> str:
        return (
            f"Its claim template {_UNSUPPORTED[self.feature]}, and Kueue admits no such job. "
            "Ask for an exact number of devices of one class instead."
        )


class ClaimsAreOff(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"

    def brief(self, queue: str) -> str:
        return "Kueue takes no device claims"

    def explanation(self, queue: str) -> str:
        return "Its pods claim devices, and this Kueue is set up to admit no job that does."


class TooFewDevicesMatch(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    device_class: str
    matching: int
    asked: int

    def brief(self, queue: str) -> str:
        return "too few suitable devices"

    def explanation(self, queue: str) -> str:
        return (
            f"Each pod claims {self.asked} {self.device_class} devices of a certain kind. When Kueue last looked, "
            f"the whole cluster had {self.matching}, so it keeps the job out of the line."
        )
