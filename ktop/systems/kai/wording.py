"""All of the English that is particular to KAI."""

from collections.abc import Iterator
from typing import ClassVar

from ktop.kube.quantity import is_unlimited
from ktop.model.queues import Setting
from ktop.model.reasons import Cause, QueueMissing, SystemReason
from ktop.model.wording import Phrase, Wording
from ktop.systems.kai.evictions import EvictingAction
from ktop.systems.kai.ledger import Lack
from ktop.systems.kai.names import GPU, MIN_MEMBER_ANNOTATION
from ktop.systems.kai.priority import NON_PREEMPTIBLE_FROM, Priority
from ktop.systems.kai.quantities import RESOURCES, Quantities
from ktop.systems.kai.queue import SPEC_KEYS, KaiQueue

WORDING = Wording(
    title="KAI",
    passed="started",
    preemptions={
        "was preempted by higher priority workload": "a job of higher priority in its queue needed the room",
        "was preempted by workload": "another queue took back its share",
        "(resource consolidation)": "it was moved to make room for a larger job",
    },
)

# Why a job waits

HAS_CHILD_QUEUES = Phrase("it has child queues, and KAI passes over a job in such a queue without a word")
CIRCULAR_PARENTS = Phrase("its parents form a circle")
NO_SCHEDULER = Phrase("its node pool has no SchedulingShard, and so no scheduler")
A_SHARED_GPU = Phrase("a GPU with room for its fraction")
ITS_TIME_TO_EVICT = Phrase("a preemption delay or another job's minimum runtime to pass")
ITS_TURN_TO_EVICT = Phrase("other jobs to end, after which KAI evicts a service for it")
ITS_PODS = Phrase("its pods to be created")
_EVICTIONS: dict[EvictingAction, Phrase] = {
    "consolidation": Phrase("KAI restarts their pods on other nodes, to bring the free room together."),
    "reclaim": Phrase("Their queue holds more than its share, and KAI takes that back."),
    "preempt": Phrase("They are in the same queue, with a lower priority."),
}


def why_it_evicts(action: EvictingAction) -> Phrase:
    return _EVICTIONS[action]


def _why_not_preemptible(priority: Priority) -> str:
    if priority.value >= NON_PREEMPTIBLE_FROM and not priority.is_guessed:
        return f"a priority of {NON_PREEMPTIBLE_FROM} or more makes it non-preemptible"
    return "it is non-preemptible"


def about_the_ceiling(lack: Lack, priority: Priority) -> Phrase | None:
    """An aside on why a queue can hold less than its users may think."""
    shortage = lack.shortage
    asides = []
    if lack.bound == "quota":
        asides.append(f"{_why_not_preemptible(priority)}, so it may not go over quota")
    if shortage.amount == shortage.need:
        asides.append(f"a {lack.bound} that is left out is 0, and only -1 is unlimited")
    elif shortage.resource == "memory":
        asides.append("KAI's queues count memory in millions of bytes")
    elif shortage.resource == "cpu":
        asides.append("KAI's queues count CPU in thousandths of a core")
    return Phrase("; ".join(asides)) if asides else None


def about_the_shortfall(lack: Lack, priority: Priority) -> Phrase:
    queue = lack.shortage.where
    if lack.bound == "limit":
        return Phrase(f"The limit of {queue} holds even while nodes are idle.")
    return Phrase(f"It may not borrow, since {_why_not_preemptible(priority)}: such jobs share the quota of {queue}.")


def _pool_in_words(pool: str) -> str:
    return f"node pool {pool}" if pool else "the default node pool"


class QueueInAnotherPool(SystemReason, QueueMissing, kw_only=True):
    cause: ClassVar[Cause] = "queue-missing"
    cause_detail: ClassVar[str | None] = "node-pool"
    pool: str
    its_pool: str

    def brief(self, queue: str) -> str:
        return f"{queue} is in another node pool"

    def explanation(self, queue: str) -> str:
        return (
            f"Queue {queue} is in {_pool_in_words(self.its_pool)}, and KAI looks for it only in "
            f"{_pool_in_words(self.pool)}. The label kai.scheduler/node-pool must be the same on both."
        )


class QueueUnknownToKai(SystemReason, QueueMissing, kw_only=True):
    cause: ClassVar[Cause] = "queue-missing"

    def brief(self, queue: str) -> str:
        return f"KAI finds no queue {queue}"

    def explanation(self, queue: str) -> str:
        return f"KAI finds no queue `{queue}`: it does not exist, is in another node pool, or has lost its parent."


class MoreThanAnyCard(SystemReason):
    cause: ClassVar[Cause] = "nodes"

    def brief(self, queue: str) -> str:
        return "gpu-memory exceeds every card"

    def explanation(self, queue: str) -> str:
        return "Its gpu-memory, which is in MiB, is more than any node's card has. Ask for less, or for whole GPUs."


class TooFewPods(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "too-few-pods"
    needed: int
    pods: int
    has_run: bool = False

    def brief(self, queue: str) -> str:
        return f"gang of {self.needed}, but runs {self.pods}"

    def explanation(self, queue: str) -> str:
        if self.has_run:
            return (
                f"KAI starts no pod until {self.needed} exist, without those that have succeeded, and it has only "
                f"{self.pods} left to run. Lower its annotation {MIN_MEMBER_ANNOTATION}."
            )
        return f"KAI starts none of its pods until {self.needed} exist, and it runs only {self.pods} at a time."


class NoNodesForGroup(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    pods: int

    def brief(self, queue: str) -> str:
        return f"no nodes for a group of {self.pods}"

    def explanation(self, queue: str) -> str:
        return f"KAI places a group of {self.pods} of its pods at once, and the nodes will not have room for that."


# What a verdict may depend on

KAI_QUEUES = Phrase("KAI Queues")
OTHER_NAMESPACES = Phrase("other namespaces")
CONFIGURATION = Phrase("KAI's configuration")
PAST_USE = Phrase("how past use changes KAI's fair shares")
PACKING_OF_FRACTIONS = Phrase("how fractions are packed onto GPUs")
SIZE_OF_THE_CARD = Phrase("which GPUs it gets, and so what KAI counts it as")
SHARED_POD_GROUP = Phrase("the other jobs in its PodGroup")
FLAT_FAIRNESS = Phrase("which queues count without full-hierarchy-fairness")
MORE_PODS = Phrase("whether its owner creates enough pods for its gang")
TOPOLOGY = Phrase("the topology that it requires")
SO_MANY_EVICTIONS = Phrase("evictions among this many pods")
POD_RULES_AFTER_EVICTION = Phrase("whether its pods' rules allow the nodes that evictions free")


# What a Queue's fields mean


def queue_settings(queue: KaiQueue, fair_share: Quantities | None) -> Iterator[Setting]:
    spec = queue.spec
    if spec.display_name:
        yield Setting("displayName", spec.display_name, "KAI's messages call it this.")
    if queue.pool:
        yield Setting("node pool", queue.pool, "It shares only that pool's nodes, and takes only its jobs.")
    if queue.parent:
        yield Setting("parentQueue", queue.parent, "Its limit and quota bind here too.")
    yield from _amounts("quota", queue.quota, "Its own, and all that non-preemptible jobs may hold. Left out, it is 0.")
    yield from _amounts("limit", queue.limit, "The most it can hold. Left out, it is 0.")
    if fair_share:
        yield from _amounts("fair share", fair_share, "Computed from present demand. It may evict to get this much.")
    weights = ", ".join(f"{weight:g} for {key}" for key, weight in zip(SPEC_KEYS, queue.weights, strict=True))
    yield Setting("overQuotaWeight", weights, "Its part of what the quotas leave over.")
    yield Setting("priority", str(spec.priority), "Higher queues get what is left over first.")
    if spec.preempt_min_runtime:
        yield Setting("preemptMinRuntime", spec.preempt_min_runtime, "How long a job is safe from its own queue.")
    if spec.reclaim_min_runtime:
        yield Setting("reclaimMinRuntime", spec.reclaim_min_runtime, "How long a job is safe from other queues.")


def _amounts(field: str, amounts: Quantities, meaning: str) -> Iterator[Setting]:
    for resource, amount in zip(RESOURCES, amounts, strict=True):
        if is_unlimited(amount):
            yield Setting(field, f"unlimited {'GPU' if resource == GPU else resource}", "Written as -1.")
        else:
            yield Setting(field=field, value="", meaning=meaning, amount=(resource, amount))
