"""How much more quota a job needs in order to start, counting what the jobs ahead of it would take."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from ktop.model.reasons import ExceedsQuota, Shortage
from ktop.monitor.picture import JobView
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.what_if.changes import Change

Shortages = Sequence[Shortage]
MakeRoom = Callable[[Case, Shortages], Sequence[Change]]
"""The changes that make up for the shortages, or none."""
_MOST_FLAVORS = 3
_MOST_STEPS = 100


def is_about_quota(case: Case) -> bool:
    return case.finding.cause in ("quota", "behind", "exceeds-quota")


def by_flavor(shortages: Iterable[Shortage]) -> list[list[Shortage]]:
    """Room in any one flavor may do. The flavor that comes closest is first."""
    flavors = defaultdict[str | None, list[Shortage]](list)
    for shortage in shortages:
        flavors[shortage.flavor].append(shortage)
    return sorted(flavors.values(), key=lambda each: max(one.amount / (one.need or 1) for one in each))[:_MOST_FLAVORS]


def holders_of(case: Case) -> list[JobView]:
    """A finding names only the largest holders, so all the jobs of their queues are taken, and of the job's own."""
    views, holders = case.trial.views, case.finding.holders
    uids = {holding.uid for holding in (*holders.largest, *holders.staying)}
    keys = {views[uid].queue for uid in uids if uid in views} | {case.view.queue}
    for key, queue in case.trial.queues.items():
        is_its_quota = key.namespace == case.job.namespace and key.system == case.finding.system and not queue.is_local
        if key in keys or is_its_quota:
            uids.update(queue.jobs.uids)
    return [views[uid] for uid in sorted(uids - {case.job.uid}) if uid in views]


def own_shortages(case: Case) -> Shortages:
    """What the job itself lacks: for good if it need only start at all, and otherwise now."""
    finding = case.finding
    if isinstance(finding.reason, ExceedsQuota):
        return finding.reason.excess
    if finding.verdict == "stuck" and not case.must_start_now:
        leaving = [holder.job for holder in holders_of(case) if not case.stays(holder)]
        lasting = []
        for shortage in finding.shortfall:
            freed = sum(case.editor.amount_held(case.store, case.job, holder, shortage) for holder in leaving)
            if shortage.amount > freed:
                lasting.append(replace(shortage, amount=shortage.amount - freed))
        if lasting:
            return lasting
    return finding.shortfall


def candidates_for_room(case: Case, make_room: MakeRoom) -> Iterator[Candidate]:
    if not is_about_quota(case):
        return
    ahead = _jobs_ahead(case)
    for shortages in by_flavor(own_shortages(case) or _shared_with_the_head(case, ahead)):
        needed = shortages
        if case.must_start_now:
            needed = [_past_those_that_fit(case, shortage, ahead) for shortage in shortages]
        if not any(shortage.amount > 0 for shortage in needed):
            needed = _with_room_for(case, shortages, ahead)
        yield from _candidate(case, make_room, shortages, needed)


def _candidate(case: Case, make_room: MakeRoom, own: Shortages, needed: Shortages) -> Iterator[Candidate]:
    if changes := make_room(case, [shortage for shortage in needed if shortage.amount > 0]):
        yield Candidate(tuple(changes), instead=partial(_with_more_room, case, make_room, own, needed))


def _with_more_room(
    case: Case, make_room: MakeRoom, own: Shortages, tried: Shortages, failed: Case
) -> Iterator[Candidate]:
    """Other jobs took the room, so they need some of their own."""
    lost_a_race = failed.world.starts.held_at.get(case.job.uid) == case.finding.system
    if failed.finding.verdict == "never" or not (lost_a_race or failed.finding.system == case.finding.system):
        return
    takers, ahead = _takers(case, failed), _jobs_ahead(case)
    if not case.must_start_now:
        choices = [[taker for taker in takers if case.stays(taker)]]
    elif any(taker.queue != case.view.queue for taker in takers) and any(view not in takers for view in ahead):
        choices = [_ahead_in_the_whole_tree(case), takers]
    else:
        choices = [takers, ahead]
    for others in choices:
        needed = _with_room_for(case, own, others)
        if any(new.amount > old.amount for new, old in zip(needed, tried, strict=True)):
            yield from _candidate(case, make_room, own, needed)
            return


def _takers(case: Case, failed: Case) -> list[JobView]:
    """The jobs that get the room which was made for this one."""
    starts = failed.world.starts
    uids = (starts.proved | starts.as_far_as_seen | starts.held_at.keys()) - case.world.starts.proved
    uids = (uids | set(failed.finding.blockers)) - {case.job.uid}
    return [case.trial.views[uid] for uid in sorted(uids) if uid in case.trial.views]


def _ahead_in_the_whole_tree(case: Case) -> list[JobView]:
    """Queues that share quota take turns, so each gets a job in for every one that is ahead in the job's own."""
    tops = case.queues_upwards(case.view.queue)[-1:]
    views = (case.trial.views[uid] for top in tops for uid in top.jobs.uids)
    position = case.view.position or 0
    return [view for view in views if 0 < (view.position or 0) < position and not view.needs_a_person]


def _jobs_ahead(case: Case) -> list[JobView]:
    """In order. Where there is no order, any other waiter may be first."""
    view, system = case.view, case.finding.system
    queue = case.trial.queues.get(view.queue) if view.queue else None
    others = (case.trial.views[uid] for uid in queue.jobs.uids if uid != view.job.uid) if queue else ()
    waiting = [other for other in others if other.finding and other.finding.verdict in ("starts", "stuck", "unknown")]
    if view.position and view.queue and view.queue.system == system:
        ahead = [other for other in waiting if other.position and other.position < view.position]
        return sorted(ahead, key=lambda other: other.position or 0)
    return [other for other in waiting if other.finding and other.finding.system == system]


def _wanted(case: Case, rival: JobView, shortage: Shortage) -> int:
    return case.editor.amount_wanted(case.store, case.job, rival.job, shortage)


def _shared_with_the_head(case: Case, ahead: Sequence[JobView]) -> list[Shortage]:
    """For a job that would fit, behind one that does not. The amounts are negative where it has room to spare."""
    shortfall = next((view.finding.shortfall for view in ahead if view.finding and view.finding.shortfall), ())
    shortages = []
    for shortage in shortfall:
        need, available = _wanted(case, case.view, shortage), (shortage.need or 0) - shortage.amount
        shortages.append(replace(shortage, amount=need - available, need=need))
    return shortages


def _with_room_for(case: Case, shortages: Shortages, rivals: Sequence[JobView]) -> list[Shortage]:
    return [
        replace(each, amount=each.amount + sum(_wanted(case, rival, each) for rival in rivals)) for each in shortages
    ]


def _past_those_that_fit(case: Case, shortage: Shortage, ahead: Sequence[JobView]) -> Shortage:
    """The least that leaves enough for the job, when each job ahead takes its share if that fits."""
    need = shortage.need or 0
    available, amount = need - shortage.amount, shortage.amount
    wanted = [_wanted(case, view, shortage) for view in ahead]
    for _ in range(_MOST_STEPS):
        room = available + amount
        for share in wanted:
            room -= share if share <= room else 0
        if room >= need:
            return replace(shortage, amount=amount)
        amount += need - room  # This is enough, unless it lets another of them in.
    return replace(shortage, amount=shortage.amount + sum(wanted))
