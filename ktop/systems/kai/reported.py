"""What follows from KAI's refusals alone, for a user who may not read its queues."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ktop.kube.quantity import ONE, UNLIMITED, is_unlimited
from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.queues import Meter, Queue, count_jobs, uncounted
from ktop.model.reasons import ExceedsQuota, NoNode, QuotaInUse, Unreadable
from ktop.systems.kai import wording
from ktop.systems.kai.gang_builder import JobGang
from ktop.systems.kai.ledger import Bound, Lack, lacks, largest
from ktop.systems.kai.names import GPU, NAME
from ktop.systems.kai.pod_group import NO_SUCH_QUEUE, OVER_LIMIT, OVER_QUOTA, QueueFigures, Refusal
from ktop.systems.kai.quantities import RESOURCES, Quantities
from ktop.systems.kai.queue_rows import queue_key

_DOUBT = CannotRead(wording.KAI_QUEUES)


def standing_refusal(waiter: JobGang) -> Refusal | None:
    """KAI stops updating it once a pod of the group is placed, or none is left to place."""
    is_tried = waiter.gang.pending and not waiter.gang.tasks and waiter.job.has_unplaced_pods
    return waiter.group.refusal if is_tried else None


def _used(figures: QueueFigures, bound: Bound) -> Quantities:
    return figures.allocated if bound == "limit" else figures.non_preemptible


def _most(refusal: Refusal, figures: QueueFigures, bound: Bound) -> Quantities:
    """No GPUs and unlimited GPUs are both written as 0. That is 0 only if nothing else can have caused the refusal."""
    most = figures.limit if bound == "limit" else figures.quota
    is_the_cause = (OVER_LIMIT if bound == "limit" else OVER_QUOTA) in refusal.reasons
    others = lacks(figures.asked._replace(gpu=0), most.plus(_used(figures, bound), -1), bound, figures.queue)
    if most.gpu or (is_the_cause and not any(others)):
        return most
    return most._replace(gpu=UNLIMITED)


def _bounds(is_preemptible: bool) -> tuple[Bound, ...]:
    return ("limit",) if is_preemptible else ("limit", "quota")


def proved_excess(refusal: Refusal | None, need: Quantities, is_preemptible: bool) -> list[Lack]:
    """What such a gang would lack even in the empty queue, according to a refusal from that queue."""
    if not refusal or not (figures := refusal.figures):
        return []
    excess: list[Lack] = []
    for bound in _bounds(is_preemptible):
        most = _most(refusal, figures, bound)
        # Above 1 the figure has lost its fraction, so only a whole GPU more is surely too much.
        may_fit = most.gpu >= ONE and need.gpu < most.gpu + ONE
        excess += lacks(need._replace(gpu=0) if may_fit else need, most, bound, figures.queue)
    return largest(excess)


def too_big(waiter: JobGang, excess: Sequence[Lack]) -> Finding:
    note = wording.about_the_ceiling(excess[0], waiter.gang.priority)
    reason = ExceedsQuota(tuple(lack.shortage for lack in excess), note)
    return Finding("never", reason, NAME, excess[0].shortage.where)


class Reported:
    def __init__(self, job_gangs: Sequence[JobGang]) -> None:
        self._job_gangs = job_gangs
        self._holders: dict[tuple[str, Bound, str], Holders] = {}

    @cached_property
    def _latest_refusals(self) -> dict[str, Refusal]:
        """By the queue that the refused job is in."""
        refused = [(each.gang.queue, standing_refusal(each)) for each in self._job_gangs]
        with_figures = [(queue, refusal) for queue, refusal in refused if refusal and refusal.figures]
        return dict(sorted(with_figures, key=lambda pair: pair[1].time))

    def finding(self, waiter: JobGang) -> Finding:
        """A job that has not been refused itself, such as a draft, is held against the refusal of another."""
        gang, own = waiter.gang, standing_refusal(waiter)
        if own and NO_SUCH_QUEUE in own.reasons:
            return Finding("blocked", wording.QueueUnknownToKai(), NAME, gang.queue, evidence="reported")
        if own and not own.figures:
            return Finding("unknown", NoNode(), NAME, gang.queue, evidence="reported", doubt=_DOUBT)
        refusal = own or self._latest_refusals.get(gang.queue)
        if not refusal or not (figures := refusal.figures):
            return Finding("unknown", Unreadable(), NAME, gang.queue, doubt=_DOUBT)
        # KAI's own figure is the better one, unless it has lost a fraction that ktop knows.
        has_plain_fractions = waiter.shares_gpus and not waiter.is_sized_by_card
        need = figures.asked if own and not has_plain_fractions else gang.need
        is_preemptible = figures.is_preemptible if own else gang.priority.is_preemptible or gang.priority.is_guessed
        if excess := proved_excess(refusal, need, is_preemptible):
            return too_big(waiter, excess)

        lacking: list[Lack] = []
        for bound in _bounds(is_preemptible):
            room = _most(refusal, figures, bound).plus(_used(figures, bound), -1)
            lacking += lacks(need, room, bound, figures.queue)
        if not (lacking := largest(lacking)):
            # If it was refused all the same, the fractions that the figures have lost make the difference.
            reason = QuotaInUse(resources=(GPU,)) if own else Unreadable()
            return Finding("unknown", reason, NAME, gang.queue, evidence="reported", doubt=_DOUBT)
        return Finding(
            verdict="unknown",
            reason=QuotaInUse(note=wording.about_the_shortfall(lacking[0], gang.priority)),
            system=NAME,
            queue=gang.queue,
            shortfall=tuple(lack.shortage for lack in lacking),
            holders=self._visible_holders(gang.queue, figures, lacking[0]),
            evidence="reported",
            doubt=_DOUBT,
        )

    def _visible_holders(self, queue: str, figures: QueueFigures, lack: Lack) -> Holders:
        resource = lack.shortage.resource
        key = queue, lack.bound, resource
        if key not in self._holders:
            holdings = [
                Holding(each.job.uid, resource, each.gang.held.of(resource), each.job.stays())
                for each in self._job_gangs
                if each.gang.queue == queue and (lack.bound == "limit" or not each.gang.priority.is_preemptible)
            ]
            unseen = sum(holding.amount for holding in holdings) < _used(figures, lack.bound).of(resource)
            self._holders[key] = rank_holders(holdings, unseen)
        return self._holders[key]

    def queue_rows(self) -> list[Queue]:
        """One for each queue that a refusal gives the figures of."""
        rows = {}
        for refusal in self._latest_refusals.values():
            if figures := refusal.figures:
                jobs = {each.job.uid: each.job for each in self._job_gangs if each.gang.queue == figures.queue}
                rows[figures.queue] = Queue(
                    key=queue_key(figures.queue),
                    parent=None,
                    meters=tuple(_meters(refusal, figures)),
                    jobs=uncounted(count_jobs(jobs.values())),
                )
        return list(rows.values())


def _meters(refusal: Refusal, figures: QueueFigures) -> Iterable[Meter]:
    quotas, limits = _most(refusal, figures, "quota"), _most(refusal, figures, "limit")
    for resource, used, quota, limit in zip(RESOURCES, figures.allocated, quotas, limits, strict=True):
        yield Meter(
            resource=resource,
            flavor=None,
            used=used,
            quota=None if is_unlimited(quota) else quota,
            ceiling=None if is_unlimited(limit) else limit,
        )
