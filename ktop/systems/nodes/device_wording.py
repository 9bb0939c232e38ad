"""The nodes' words for devices that pods get through claims."""

from typing import ClassVar

from ktop.model.reasons import Cause, SystemReason


class LacksDevices(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    classes: tuple[str, ...]
    pods: int
    fitting: int
    when_empty: bool
    shared_claim: str
    """One that its pods name, and that has no devices yet."""
    tainted: int
    """How many of the devices that would do are tainted."""

    @property
    def is_lack_of_room(self) -> bool:
        return not self.when_empty

    def brief(self, queue: str) -> str:
        if self.fitting:
            return f"devices for {self.fitting} of its {self.pods} pods"
        return "too few suitable devices" if self.when_empty else "no suitable device free"

    def explanation(self, queue: str) -> str:
        devices = f"{' and '.join(self.classes)} devices of the kind that it claims"
        if not self.when_empty:
            devices = f"free {devices}"
        if self.fitting:
            text = f"The nodes it may use have {devices} for {self.fitting} of the {self.pods} pods it needs together."
        else:
            text = f"No node that it may use has both room for a pod and enough {devices}."
        if self.shared_claim and self.pods > 1:
            text += f" Its pods share the claim {self.shared_claim}, so all of them must be on one node."
        if self.tainted and not self.when_empty:
            text += f" Their driver has marked {self.tainted} of those devices as out of service."
        return text


class ClaimIsOnAFullNode(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    claim: str
    node: str

    @property
    def is_lack_of_room(self) -> bool:
        return True

    def brief(self, queue: str) -> str:
        return f"its devices are on {self.node}"

    def explanation(self, queue: str) -> str:
        return (
            f"Its claim {self.claim} is in use on {self.node}. While it is, its pods can run only there, "
            "and that node does not take them."
        )
