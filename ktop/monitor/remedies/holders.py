"""What a holder can do: stop jobs."""

from collections.abc import Iterable, Iterator

from ktop.kube.quantity import Amounts
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.remedies.cover import Holder, cheapest_cover
from ktop.monitor.remedies.node_room import NodeRoom, is_about_nodes
from ktop.monitor.remedies.quota_room import Shortages, candidates_for_room, holders_of
from ktop.monitor.what_if.changes import Stop

_MOST_AHEAD = 3


def holders_candidates(case: Case) -> Iterator[Candidate]:
    if case.finding.verdict in ("never", "blocked"):
        return
    if in_line := _in_its_way_in_line(case):
        yield Candidate(_stops(case, in_line))
    yield from candidates_for_room(case, _stops_that_free)
    if is_about_nodes(case) and (uids := NodeRoom(case).jobs_to_stop() or _largest_holder(case)):
        yield Candidate(_stops(case, uids))


def _stops(case: Case, uids: Iterable[str]) -> tuple[Stop, ...]:
    return tuple(Stop(case.name_of(uid)) for uid in uids)


def _in_its_way_in_line(case: Case) -> list[str]:
    """The first of its blockers, or the few jobs ahead of one that has room."""
    finding, view, views = case.finding, case.view, case.trial.views
    if finding.blockers:
        return [uid for uid in finding.blockers[:1] if uid in views and case.costs.may_stop(views[uid].job)]
    queue = case.trial.queues.get(view.queue) if view.queue else None
    if finding.cause != "behind" or finding.shortfall or not queue or not 1 < (view.position or 0) <= _MOST_AHEAD + 1:
        return []
    return [uid for uid in queue.jobs.uids if 0 < (views[uid].position or 0) < (view.position or 0)]


def _stops_that_free(case: Case, shortages: Shortages) -> tuple[Stop, ...]:
    """To start at all, a job needs only those stopped that would never leave."""
    lacking: Amounts = {shortage.resource: shortage.amount for shortage in shortages}
    holders = []
    for view in holders_of(case):
        if case.costs.may_stop(view.job) and (case.must_start_now or case.stays(view)):
            held = {each.resource: case.editor.amount_held(case.store, case.job, view.job, each) for each in shortages}
            if any(held.values()):
                holders.append(Holder(case.costs.of(view), view.job.uid, held))
    return _stops(case, (holder.uid for holder in cheapest_cover(holders, lacking) or ()))


def _largest_holder(case: Case) -> list[str]:
    """Where something other than room keeps it off, such as a port in use, the finding knows who is in the way."""
    holders, views = case.finding.holders, case.trial.views
    holdings = holders.largest if case.must_start_now else holders.staying
    return [each.uid for each in holdings if each.uid in views and case.costs.may_stop(views[each.uid].job)][:1]
