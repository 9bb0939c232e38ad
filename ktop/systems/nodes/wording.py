"""The nodes' own words. What is said about their room is in `report`, since any system may find that out."""

from typing import ClassVar

from ktop.kube.shape import SchedulingRule
from ktop.model.reasons import Cause, SystemReason
from ktop.model.wording import Phrase, Wording

WORDING = Wording(
    title="Nodes", actor="the scheduler", passed="started", message=lambda job: job.scale_up or job.unschedulable
)
ADDED_TOLERATIONS = Phrase("whether admission gives its pods the tolerations that it gives others")
SHARED_DEVICES = Phrase("shared devices")
OTHER_NAMESPACES = Phrase("other namespaces' pods")
OTHER_PODS_MOVING = Phrase("when and where the pods that its rules count come and go")
VOLUME_BINDING = Phrase("whether a volume is provided")
_REFUSALS = {
    SchedulingRule.VOLUMES: "its volumes could not be used there",
    SchedulingRule.POD_AFFINITY: "of the pods that it must join or avoid",
    SchedulingRule.TOPOLOGY_SPREAD: "its pods must be spread evenly",
    SchedulingRule.HOST_PORTS: "a port that it needs was in use",
    SchedulingRule.RESOURCE_CLAIMS: "they had too few free devices of the kind that it needs",
}


def other_scheduler(name: str) -> Phrase:
    return Phrase(f"the scheduler {name}")


def whether_counted(resource: str) -> Phrase:
    return Phrase(f"whether its scheduler counts {resource}")


def who_goes_first(service: str) -> Phrase:
    return Phrase(f"whether the waiting service {service} takes the freed room first")


class Unanswered(SystemReason):
    """A scheduler that ktop does not model has said nothing, as some do while a pod waits in their own queues."""

    cause: ClassVar[Cause] = "unmodelled"
    scheduler: str = ""

    def brief(self, queue: str) -> str:
        return f"no answer from {self.scheduler}"

    def explanation(self, queue: str) -> str:
        return f"Its pods are left to {self.scheduler}, which has neither placed nor refused them."


class RefusedByRules(SystemReason):
    """The scheduler's message, where ktop cannot read what it takes to work that out afresh."""

    cause: ClassVar[Cause] = "nodes"
    rules: tuple[SchedulingRule, ...]

    def brief(self, queue: str) -> str:
        return "no node takes it"

    def explanation(self, queue: str) -> str:
        because = ", or because ".join(_REFUSALS[rule] for rule in self.rules)
        return f"When last tried, no node took its pods. Some were ruled out because {because}."


class ClaimHasNoVolume(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    cause_detail: ClassVar[str | None] = "unbound-claim"
    claim: str

    def brief(self, queue: str) -> str:
        return f"claim {self.claim} has no volume"

    def explanation(self, queue: str) -> str:
        return f"Its volume claim {self.claim} has no volume yet, and no node takes its pod until it has one."


class VolumeIsBeingMade(SystemReason):
    cause: ClassVar[Cause] = "starting"
    claim: str

    def brief(self, queue: str) -> str:
        return "its volume is being made"

    def explanation(self, queue: str) -> str:
        return f"The scheduler has chosen a node, and waits for the volume of the claim {self.claim} to be made."


class ClaimIsBeingDeleted(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "missing-reference"
    stops_its_pods: ClassVar[bool] = True
    claim: str

    def brief(self, queue: str) -> str:
        return f"claim {self.claim} is being deleted"

    def explanation(self, queue: str) -> str:
        return f"Its volume claim {self.claim} is being deleted, and no node takes its pod until that is made again."


class NodeIsStarting(SystemReason):
    cause: ClassVar[Cause] = "scaling"
    node: str

    def brief(self, queue: str) -> str:
        return "a node is starting"

    def explanation(self, queue: str) -> str:
        return f"The node {self.node} has just joined, and has room for it once it has finished starting."


class PoolCanGrow(SystemReason):
    cause: ClassVar[Cause] = "scaling"
    pool: str

    def brief(self, queue: str) -> str:
        return "a node can be added"

    def explanation(self, queue: str) -> str:
        return f"No node takes it today, but Karpenter's NodePool {self.pool} suits it and is within its limits."


class AutoscalerAtLimit(SystemReason):
    cause: ClassVar[Cause] = "nodes"

    def brief(self, queue: str) -> str:
        return "autoscaler is at its limit"

    def explanation(self, queue: str) -> str:
        return "No node takes it. The autoscaler is at its limit, and nothing that counts towards that limit will end."
