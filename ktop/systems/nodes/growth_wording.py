"""The nodes' words for those that are yet to come."""

from typing import ClassVar

from ktop.model.reasons import Cause, SystemReason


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
