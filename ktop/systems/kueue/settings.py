"""What each field of a Kueue queue means."""

from collections.abc import Iterator, Mapping

from ktop.model.queues import Setting
from ktop.systems.kueue.objects import ClusterQueue, Cohort, LocalQueue, Quota, Slot

_WHOM = {
    "Never": "nobody",
    "Any": "any job",
    "LowerPriority": "jobs of lower priority",
    "LowerOrNewerEqualPriority": "jobs of lower priority, and newer ones of equal priority",
}
_STOPPED = {"Hold": "Admits nothing; running jobs go on.", "HoldAndDrain": "Admits nothing, and evicts running jobs."}


def _common(stop_policy: str, weight: str) -> Iterator[Setting]:
    if stop_policy:
        yield Setting("stopPolicy", stop_policy, _STOPPED.get(stop_policy, ""))
    if weight:
        yield Setting("fairSharing.weight", weight, "Its share of idle quota, where fair sharing is on.")


def _limits(quotas: Mapping[Slot, Quota]) -> Iterator[Setting]:
    for (flavor, resource), quota in quotas.items():
        if quota.borrowing_limit is not None:
            yield Setting("borrowingLimit", flavor, "The most it may borrow.", amount=(resource, quota.borrowing_limit))
        if quota.lending_limit is not None:
            yield Setting("lendingLimit", flavor, "The most it lends.", amount=(resource, quota.lending_limit))


def of_cohort(cohort: Cohort | None) -> tuple[Setting, ...]:
    return (*_common("", cohort.weight), *_limits(cohort.quotas)) if cohort else ()


def of_local_queue(queue: LocalQueue) -> tuple[Setting, ...]:
    return (
        Setting("clusterQueue", queue.parent, "Whose quota its jobs use."),
        *_common(queue.stop_policy, queue.weight),
    )


def of_cluster_queue(queue: ClusterQueue) -> tuple[Setting, ...]:
    return (*_policies(queue), *_common(queue.stop_policy, queue.weight), *_limits(queue.quotas))


def _policies(queue: ClusterQueue) -> Iterator[Setting]:
    alone, preemption = not queue.parent, queue.preemption
    if queue.parent:
        yield Setting("cohort", queue.parent, "It lends idle quota to this cohort, and borrows from it.")
    if queue.strict:
        yield Setting(
            "queueingStrategy", "StrictFIFO", "Nobody overtakes: a first job that does not fit stops the line."
        )
    else:
        yield Setting("queueingStrategy", "BestEffortFIFO", "Smaller jobs may overtake one that does not fit.")
    allowed = "none" if queue.namespaces is None else ", ".join(map(str, queue.namespaces)) or "all"
    yield Setting("namespaceSelector", allowed, "The namespaces that may submit.")
    within, reclaim, borrow = (
        preemption.within_cluster_queue,
        preemption.reclaim_within_cohort,
        preemption.borrow_within_cohort,
    )
    yield Setting("withinClusterQueue", within, f"A waiting job may preempt {_WHOM.get(within, within)} here.")
    yield Setting(
        "reclaimWithinCohort", reclaim, f"To get lent quota back it may preempt {_WHOM.get(reclaim, reclaim)}.", alone
    )
    threshold = "" if borrow.max_priority_threshold is None else f", up to priority {borrow.max_priority_threshold}"
    yield Setting(
        "borrowWithinCohort",
        borrow.policy,
        f"To borrow it may preempt {_WHOM.get(borrow.policy, '')}{threshold}.",
        alone,
    )
    one_flavor = all(len(group.flavors) < 2 for group in queue.groups)
    for name, value, act in (
        ("whenCanBorrow", queue.fungibility.when_can_borrow, "borrows"),
        ("whenCanPreempt", queue.fungibility.when_can_preempt, "preempts"),
    ):
        meaning = (
            f"It tries the other flavors before it {act}."
            if value == "TryNextFlavor"
            else f"It {act} before it tries the next flavor."
        )
        yield Setting(name, value, meaning, one_flavor)
    if queue.checks:
        yield Setting("admissionChecks", ", ".join(queue.checks), "Controllers that must agree before a job starts.")
    if queue.orders_by_usage:
        yield Setting("admissionMode", "UsageBased", "LocalQueues that have used less go first.")
