"""What an admin can do: raise a quota, resume a queue, and add nodes or bring them back."""

from collections.abc import Iterator

from ktop.kube.quantity import ONE, is_extended, round_up
from ktop.model.reasons import QueueStopped
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.remedies.node_room import NodeRoom, is_about_nodes
from ktop.monitor.remedies.patches import proposed_patches
from ktop.monitor.remedies.quota_room import Shortages, candidates_for_room, is_about_quota, own_shortages
from ktop.monitor.what_if.changes import AddNodes, ResumeQueue, SetQuota, Uncordon
from ktop.monitor.what_if.nodes import MOST_ADDED_NODES
from ktop.monitor.what_if.queues import quota_change, write_to_resume


def admins_candidates(case: Case) -> Iterator[Candidate]:
    finding = case.finding
    if isinstance(finding.reason, QueueStopped):
        yield from _resuming(case)
    for proposal in case.editor.proposals(case.store, case.job, finding):
        if proposal.target:
            yield from proposed_patches(case, proposal)
    # A job that never fits may keep the line back, and then its remedy is also that of the jobs behind it.
    head = case.trial.views.get(finding.blockers[0]) if finding.blockers else None
    if finding.verdict == "stuck" and head and head.finding and head.finding.verdict == "never":
        yield from candidates_for_room(case.of(head.job.uid), _raised_quotas)
    raised = list(candidates_for_room(case, _raised_quotas))
    yield from raised
    # Where no quota is the limit, as with Volcano's share of the cluster, it is the nodes that are short.
    if is_about_nodes(case) or (
        is_about_quota(case) and not raised and case.placement.sees_nodes and own_shortages(case)
    ):
        yield from _more_nodes(case)


def _resuming(case: Case) -> Iterator[Candidate]:
    """With every stopped queue above it, from the top down."""
    for key in case.trial.queues:
        if (key.system, key.title) == (case.finding.system, case.finding.queue):
            stopped = [queue for queue in case.queues_upwards(key) if write_to_resume(case.trial, queue)]
            if stopped:
                yield Candidate(tuple(ResumeQueue(queue.key) for queue in reversed(stopped)))


def _raised_quotas(case: Case, shortages: Shortages) -> list[SetQuota]:
    changes = []
    for shortage in shortages:
        for line, amount in case.editor.quotas_for(case.store, case.job, case.finding, shortage):
            whole = round_up(amount, ONE) if is_extended(line.resource) else amount
            changes.append(quota_change(case.trial, line, whole))
    return changes


def _more_nodes(case: Case) -> Iterator[Candidate]:
    room = NodeRoom(case)
    if cordoned := room.cordoned_nodes_to_bring_back():
        yield Candidate(tuple(Uncordon(name) for name in cordoned))
    lacking = {shortage.resource: shortage.amount for shortage in own_shortages(case)} if is_about_quota(case) else {}
    for name, count in room.nodes_to_add(lacking):
        if count <= MOST_ADDED_NODES:
            yield Candidate((AddNodes(name, count),))
