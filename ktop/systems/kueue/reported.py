"""What can be said from Kueue's own messages, when ktop cannot read enough to do the arithmetic."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.model import reasons
from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.systems.kueue import wording
from ktop.systems.kueue.messages import ParsedMessage, parse_message
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.objects import CLUSTER_QUEUES, LOCAL_QUEUES, FlavorResource, LocalQueue
from ktop.systems.kueue.shortages import keys_of
from ktop.systems.kueue.snapshot import Snapshot
from ktop.systems.kueue.topology.wording import NoFlavorForTopology, ReportedNoDomain
from ktop.systems.kueue.workload import Workload

_PERMANENT_CAUSES = ("namespace-not-allowed", "resource-not-covered", "invalid-request")
_CAUSES_ABOUT_A_QUEUE = ("queue-missing", "queue-stopped", "queue-inactive")
_CAUSES_BY_FLAVOR = ("exceeds-quota", "no-flavor")
"""These are permanent only if they hold for every flavor."""


class ReportedFindings:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._ranked: dict[tuple[str, frozenset[FlavorResource]], Holders] = {}

    def finding(self, workload: Workload, unreadable_kind: Kind[Any] | None = None) -> Finding:
        """Without an `unreadable_kind`, it is one of the Workload's queues that cannot be read."""
        local = self._snapshot.store.get(LOCAL_QUEUES, workload.local_queue, workload.meta.namespace)
        queue = local.cluster_queue if local else workload.local_queue
        message = parse_message(workload.message_text)
        if local and self._is_outdated(message, workload, local):
            message = ParsedMessage()
        if _is_permanent(message, workload, local):
            return reported_never(message, queue)
        if local and (excess := _excess_in_its_only_flavor(message, workload, local)):
            return reported_never(replace(message, excess=excess), queue)
        if message.cause in _CAUSES_ABOUT_A_QUEUE:
            queue = message.detail
        if unreadable_kind is None:
            unreadable_kind = CLUSTER_QUEUES if local else LOCAL_QUEUES
        return Finding(
            verdict="unknown",
            reason=_passing_reason(message, workload),
            system=NAME,
            queue=queue,
            shortfall=message.shortfall,
            holders=self._holders(local.cluster_queue, message) if local else Holders(unseen=True),
            evidence="reported" if message.cause else "computed",
            doubt=CannotRead(unreadable_kind),
        )

    def _is_outdated(self, message: ParsedMessage, workload: Workload, local: LocalQueue) -> bool:
        """Behind a StrictFIFO head, a Workload is not tried again when its queue, flavor or namespace changes."""
        reserved = local.status.reserved or {}
        if message.cause == "resource-not-covered":
            return any(key.resource == message.detail for key in reserved)
        passed = {key for key, ceiling in message.ceilings if reserved.get(key, 0) > ceiling}
        is_about_namespace = message.cause == "namespace-not-allowed"
        if not (workload.message and (passed or message.ineligible or is_about_namespace)):
            return False
        # A rule may also have been tightened under its holders, so only a later one proves it.
        holders = (each.workload for each in self._snapshot.reservations[local.cluster_queue])
        later = (holder for holder in holders if holder.reserved_at > workload.message.time)
        if is_about_namespace:
            return any(holder.meta.namespace == workload.meta.namespace for holder in later)
        return any(
            any(key in passed and amount for key, amount in holder.usage)
            or not message.ineligible.isdisjoint(_flavors_of_pods_like(workload, holder))
            for holder in later
        )

    def _holders(self, cluster_queue: str, message: ParsedMessage) -> Holders:
        """Those in sight that hold what the message says is short, or that hold anything if it does not say."""
        short = keys_of(message.shortfall)
        if (cluster_queue, short) not in self._ranked:
            holdings = [
                Holding(each.job.uid, key.resource, amount, stays=self._snapshot.context.stays(each.job))
                for each in self._snapshot.reservations[cluster_queue]
                for key, amount in each.workload.usage
                if key in short or not short
            ]
            self._ranked[cluster_queue, short] = rank_holders(holdings, unseen=True)
        return self._ranked[cluster_queue, short]


def _flavors_of_pods_like(workload: Workload, holder: Workload) -> set[str]:
    """Those that the holder got for pods with the selectors and tolerations of all the Workload's."""
    alike = (
        held
        for held in holder.pod_sets
        if all(each.shape.constraints == held.shape.constraints for each in workload.pod_sets)
    )
    return {key.flavor for held in alike for key, _ in held.assigned or ()}


def reported_never(message: ParsedMessage, queue: str) -> Finding:
    return Finding(verdict="never", reason=_reason_in(message), system=NAME, queue=queue, evidence="reported")


def reported_no_domain(workload: Workload) -> ReportedNoDomain | None:
    """If Kueue last refused the Workload because a topology had no room for it."""
    message = parse_message(workload.message_text)
    if message.cause != "nodes" or not message.no_room:
        return None
    requests = [each.topology for each in workload.pod_sets if message.no_room.pod_set in ("", each.name)]
    return ReportedNoDomain(message.no_room, level=requests[0].required if requests and requests[0] else "")


def _passing_reason(message: ParsedMessage, workload: Workload) -> reasons.Reason:
    """For a message that does not prove that the Workload never fits."""
    if message.cause not in _CAUSES_BY_FLAVOR:
        return reported_no_domain(workload) or _reason_in(message)
    if message.topology_refusals:
        return NoFlavorForTopology(message.topology_refusals, tuple(sorted(message.ineligible)), is_reported=True)
    return reasons.Unreadable()


def _is_permanent(message: ParsedMessage, workload: Workload, local: LocalQueue | None) -> bool:
    if message.cause in _CAUSES_BY_FLAVOR:
        return local is not None and _refuses_every_flavor(message, workload, local)
    return message.cause in _PERMANENT_CAUSES


def _excess_in_its_only_flavor(
    message: ParsedMessage, workload: Workload, local: LocalQueue
) -> tuple[reasons.Shortage, ...]:
    """Where a resource has one flavor, all the pod sets must fit in that together."""
    can_shrink = any(pod_set.min_count < pod_set.count for pod_set in workload.pod_sets)
    if message.cause != "exceeds-quota" or not message.counts_earlier_pod_sets or can_shrink:
        return ()
    keys = local.status.reserved or {}
    return tuple(
        each
        for each in message.excess_together
        if [key.flavor for key in keys if key.resource == each.resource] == [each.flavor]
    )


def _refuses_every_flavor(message: ParsedMessage, workload: Workload, local: LocalQueue) -> bool:
    """A message may leave flavors out, so it is compared with those that the LocalQueue's status lists."""
    # A message quotes the full size of a job that can shrink, and an old one may add several pod sets together.
    has_fixed_size = all(pod_set.min_count == pod_set.count for pod_set in workload.pod_sets)
    is_about_one_pod_set = len(workload.pod_sets) == 1 or message.counts_earlier_pod_sets
    refused = message.ineligible
    if has_fixed_size and is_about_one_pod_set:
        refused |= message.too_small
    flavors_by_resource = defaultdict[str, set[str]](set)
    for flavor, resource in local.status.reserved or {}:
        flavors_by_resource[resource].add(flavor)
    return any(flavors <= refused for flavors in flavors_by_resource.values())


@lru_cache(maxsize=2048)
def _reason_in(message: ParsedMessage) -> reasons.Reason:
    detail = message.detail
    by_cause: dict[reasons.Cause | None, reasons.Reason] = {
        "quota": reasons.QuotaInUse(),
        "behind": reasons.Behind(wording.OTHER_PODS_READY if message.waits_for_pods_ready else None),
        "preempting": reasons.Preempting(),
        "exceeds-quota": reasons.ExceedsQuota(excess=message.excess),
        "no-flavor": reasons.NoFlavor(tuple((flavor, None) for flavor in sorted(message.ineligible))),
        "resource-not-covered": reasons.ResourceNotCovered(detail),
        "namespace-not-allowed": reasons.NamespaceNotAllowed(),
        "invalid-request": reasons.Rejected(detail),
        "queue-missing": reasons.QueueMissing(),
        "queue-stopped": reasons.QueueStopped(),
        "queue-inactive": reasons.QueueInactive(why=wording.REPORTED_INACTIVE),
        "admission-check": reasons.AdmissionCheck((detail,) if detail else ()),
    }
    return by_cause.get(message.cause, reasons.Unreadable())
