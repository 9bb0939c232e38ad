"""All of Kueue's English: phrases in findings, what actions do, and what each setting of a queue means."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from ktop.model.queues import Setting
from ktop.model.reasons import Cause, QueueMissing, SystemReason
from ktop.model.wording import Phrase, Wording
from ktop.systems.kueue.names import MULTIKUEUE, PROVISIONING_REQUEST, QUEUE_NAME
from ktop.systems.kueue.objects import ClusterQueue, Cohort, FlavorResource, LocalQueue, Quota
from ktop.systems.kueue.queue_wire import CheckRule

_OVER_FAIR_SHARE = "its queue had more than its fair share"
WORDING = Wording(
    title="Kueue",
    preemptions={
        "prioritization in the ClusterQueue": "it had a lower priority in the same queue",
        "reclamation within the cohort while borrowing": "a job of higher priority borrowed the same quota",
        "reclamation within the cohort": "it ran on borrowed quota, and the owner took that back",
        "Fair Sharing": _OVER_FAIR_SHARE,
        "Fair sharing": _OVER_FAIR_SHARE,
        "fair sharing": _OVER_FAIR_SHARE,
    },
    preempting="Pending the preemption of",
)

# What a verdict may depend on

CONFIGURATION = Phrase("Kueue's configuration")
NAMESPACE_LABELS = Phrase("the namespace's labels")
TOPOLOGY = Phrase("topology-aware placement")
RECOVERY = Phrase("whether another job's pods recover")
ANOTHER_JOBS_CHECK = Phrase("that job's admission check")
FLAVOR_CHOICE = Phrase("which flavor has room first")
ADDED_TOLERATIONS = Phrase("tolerations that may be added to its pods")

# Why a job waits

OTHER_PODS_READY = Phrase("another job's pods to be ready")
AN_EVICTION = Phrase("Kueue to evict a job that holds its nodes")
REPORTED_INACTIVE = Phrase("Kueue says that it is stopped or misconfigured")
OLD_PODS_STOPPING = Phrase("its old pods are stopping")
COHORT_CYCLE = Phrase("its cohorts form a loop")
NO_WORKLOAD = Phrase("it has no Workload")


class NamesNoQueue(SystemReason, QueueMissing, kw_only=True):
    cause: ClassVar[Cause] = "queue-missing"

    def brief(self, queue: str) -> str:
        return "names no queue"

    def explanation(self, queue: str) -> str:
        return f"It names no queue, and Kueue holds such jobs back. Label it {QUEUE_NAME}={self.nearest or 'QUEUE'}."


class NoNodeInFlavor(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    flavors: tuple[str, ...]
    others_would_do: bool = False

    def brief(self, queue: str) -> str:
        return f"does not fit on {_either(self.flavors)} nodes"

    def explanation(self, queue: str) -> str:
        misfit = f"Its pods do not fit on the nodes of flavor {_either(self.flavors)}, even when those are empty"
        if self.others_would_do:
            return f"{misfit}, and Kueue picks a flavor by quota alone. A node selector can send it to another."
        return f"{misfit}, and {queue} can give it no other flavor."


class FlavorNodesTaken(SystemReason):
    cause: ClassVar[Cause] = "nodes"
    flavors: tuple[str, ...]

    def brief(self, queue: str) -> str:
        return f"no room on {_either(self.flavors)} nodes"

    def explanation(self, queue: str) -> str:
        return (
            f"The nodes of flavor {_either(self.flavors)} that could take its pods are out of service "
            f"or held by pods that never end, and {queue} can give it no other flavor."
        )


class IncompletePodGroup(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "too-few-pods"
    needed: int
    pods: int

    def brief(self, queue: str) -> str:
        return f"group needs {self.needed} pods, has {self.pods}"

    def explanation(self, queue: str) -> str:
        return (
            f"Kueue queues a pod group only once it has all the {self.needed} pods of its pod-group-total-count, "
            f"and it has {self.pods}."
        )


class QuotaInUseAsForWaiter(SystemReason):
    """The witness that a resource is not counted is itself waiting."""

    cause: ClassVar[Cause] = "quota"
    short: tuple[str, ...]
    witness: str
    uncounted: str

    def brief(self, queue: str) -> str:
        return f"waits for {', '.join(self.short)} quota"

    def explanation(self, queue: str) -> str:
        return (
            f"It waits for {', '.join(self.short)} quota in {queue}. Kueue left {self.uncounted} out of the request "
            f"of {self.witness}, so ktop does not count that."
        )


def _either(flavors: tuple[str, ...]) -> str:
    return " or ".join(flavors)


def no_workload_without(priority_class: str) -> Phrase:
    return Phrase(f"{NO_WORKLOAD}, as when priority class {priority_class} does not exist")


def flavor_missing(flavor: str) -> Phrase:
    return Phrase(f"flavor {flavor} does not exist")


def admission_check_label(name: str) -> Phrase:
    """For a list in which admission checks stand among conditions."""
    return Phrase(f"check {name}")


_CHECK_PURPOSES = {
    PROVISIONING_REQUEST: Phrase("asks the autoscaler for nodes"),
    MULTIKUEUE: Phrase("finds another cluster to run it"),
}


def check_purpose(controller: str) -> Phrase | None:
    if not controller:
        return None
    return _CHECK_PURPOSES.get(controller, Phrase(f"is answered by {controller}"))


def check_inactive(name: str, fault: str | None) -> Phrase:
    out_of_order = f"its check {name} is out of order"
    return Phrase(f"{out_of_order} ({fault.rstrip('.')})" if fault else out_of_order)


# What actions do

_SUSPEND = "It leaves the line. Running pods are deleted and their unsaved work is lost"
SUSPEND_JOB = Phrase(f"{_SUSPEND}; they start afresh when it is resumed.")
SUSPEND_PLAIN_PODS = Phrase(f"{_SUSPEND}; plain pods do not come back.")
RESUME_JOB = Phrase("It rejoins the line, at the place that its priority and age give it.")
HOLD_QUEUE = Phrase("It admits nothing more. Running jobs go on; those still in an admission check lose their quota.")
RESUME_QUEUE = Phrase("It admits jobs again.")


def change_priority(present: int) -> Phrase:
    return Phrase(
        f"Its priority is {present}. A higher one moves it up the line and may preempt others; "
        "a lower one may get it preempted."
    )


def priority_choice(value: int, class_name: str) -> Phrase:
    return Phrase(f"{value} {class_name}" if class_name else str(value))


def priority_in(choice: str) -> int:
    """Reads the value back. When several jobs are changed together, the choice may have been offered for another."""
    value, _, _class_name = choice.partition(" ")
    return int(value)


# What settings mean

_PREEMPTION_TARGETS = {
    "Never": "nobody",
    "Any": "any job",
    "LowerPriority": "jobs of lower priority",
    "LowerOrNewerEqualPriority": "jobs of lower priority, and newer ones of equal priority",
}
_STOP_POLICIES = {
    "Hold": "Admits nothing; running jobs go on.",
    "HoldAndDrain": "Admits nothing, and evicts running jobs.",
}


def cohort_settings(cohort: Cohort) -> tuple[Setting, ...]:
    return (*_weight(cohort.weight), *_limits(cohort.quotas))


def local_queue_settings(queue: LocalQueue) -> tuple[Setting, ...]:
    cluster_queue = Setting("clusterQueue", queue.cluster_queue, "Whose quota its jobs use.")
    return (cluster_queue, *_stop_policy(queue.stop_policy), *_weight(queue.weight))


def cluster_queue_settings(queue: ClusterQueue) -> tuple[Setting, ...]:
    return (
        *_queueing(queue),
        *_preemption(queue),
        *_fungibility(queue),
        *_admission(queue),
        *_stop_policy(queue.stop_policy),
        *_weight(queue.weight),
        *_limits(queue.quotas),
    )


def _queueing(queue: ClusterQueue) -> Iterator[Setting]:
    if queue.cohort:
        yield Setting("cohort", queue.cohort, "It lends idle quota to this cohort, and borrows from it.")
    if queue.is_strict_fifo:
        meaning = "Nobody overtakes: a first job that does not fit stops the line."
        yield Setting("queueingStrategy", "StrictFIFO", meaning)
    else:
        yield Setting("queueingStrategy", "BestEffortFIFO", "Smaller jobs may overtake one that does not fit.")
    if queue.namespace_selector is None:
        namespaces = "none"
    else:
        namespaces = ", ".join(str(requirement) for requirement in queue.namespace_selector) or "all"
    yield Setting("namespaceSelector", namespaces, "The namespaces that may submit.")


def _preemption(queue: ClusterQueue) -> Iterator[Setting]:
    within = queue.preemption.within_cluster_queue
    meaning = f"A waiting job may preempt {_PREEMPTION_TARGETS.get(within, within)} here."
    yield Setting("withinClusterQueue", within, meaning)

    reclaim = queue.preemption.reclaim_within_cohort
    meaning = f"To get lent quota back it may preempt {_PREEMPTION_TARGETS.get(reclaim, reclaim)}."
    yield Setting("reclaimWithinCohort", reclaim, meaning, ignored=not queue.cohort)

    borrow = queue.preemption.borrow_within_cohort
    targets = _PREEMPTION_TARGETS.get(borrow.policy, "")
    if borrow.max_priority_threshold is not None:
        targets += f", up to priority {borrow.max_priority_threshold}"
    yield Setting("borrowWithinCohort", borrow.policy, f"To borrow it may preempt {targets}.", ignored=not queue.cohort)


def _fungibility(queue: ClusterQueue) -> Iterator[Setting]:
    has_choice = any(len(group.flavors) > 1 for group in queue.resource_groups)
    borrow, preempt = queue.fungibility.when_can_borrow, queue.fungibility.when_can_preempt
    yield Setting("whenCanBorrow", borrow, _fungibility_meaning(borrow, "borrows"), ignored=not has_choice)
    yield Setting("whenCanPreempt", preempt, _fungibility_meaning(preempt, "preempts"), ignored=not has_choice)


def _fungibility_meaning(policy: str, verb: str) -> str:
    if policy == "TryNextFlavor":
        return f"It tries the other flavors before it {verb}."
    return f"It {verb} before it tries the next flavor."


def _admission(queue: ClusterQueue) -> Iterator[Setting]:
    if queue.admission_checks:
        checks = ", ".join(_check_rule(rule) for rule in queue.admission_checks)
        yield Setting("admissionChecks", checks, "Controllers that must agree before a job starts.")
    if queue.orders_by_usage:
        yield Setting("admissionMode", "UsageBased", "LocalQueues that have used less go first.")


def _check_rule(rule: CheckRule) -> str:
    return f"{rule.name} (on {_either(rule.on_flavors)})" if rule.on_flavors else rule.name


def _stop_policy(policy: str) -> Iterator[Setting]:
    if policy:
        yield Setting("stopPolicy", policy, _STOP_POLICIES.get(policy, ""))


def _weight(weight: float) -> Iterator[Setting]:
    if weight != 1:
        yield Setting("fairSharing.weight", f"{weight:g}", "Its share of idle quota, where fair sharing is on.")


def _limits(quotas: Mapping[FlavorResource, Quota]) -> Iterator[Setting]:
    for (flavor, resource), quota in quotas.items():
        if quota.borrowing_limit is not None:
            yield Setting("borrowingLimit", flavor, "The most it may borrow.", amount=(resource, quota.borrowing_limit))
        if quota.lending_limit is not None:
            yield Setting("lendingLimit", flavor, "The most it lends.", amount=(resource, quota.lending_limit))
