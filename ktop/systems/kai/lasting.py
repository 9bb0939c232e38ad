"""What no amount of waiting changes: a queue that takes no jobs, and a gang that is too big for its queue."""

from ktop.kube.admission import PRIORITY_CLASSES
from ktop.kube.owners import JOBS
from ktop.model.doubts import CannotRead, NotModelled
from ktop.model.findings import Finding
from ktop.model.node_changes import may_add_nodes
from ktop.model.reasons import QueueInactive, QueueMissing, queue_missing
from ktop.model.store import Store
from ktop.systems.kai import wording
from ktop.systems.kai.gang_builder import JobGang
from ktop.systems.kai.ledger import Lack, lacks, largest
from ktop.systems.kai.names import NAME, NON_PREEMPTIBLE, PREEMPTIBLE
from ktop.systems.kai.queue import QUEUES
from ktop.systems.kai.reported import proved_excess, standing_refusal, too_big
from ktop.systems.kai.tree import Tree


def without_a_usable_queue(store: Store, tree: Tree, waiter: JobGang) -> Finding | None:
    name, pool = waiter.group.queue, waiter.group.pool
    if tree.takes_jobs(name):
        return None
    if name in tree.paths:
        return Finding("blocked", QueueInactive(wording.HAS_CHILD_QUEUES), NAME, name)
    reason: QueueMissing
    if name in tree.queues:
        highest = tree.ancestry(name)[-1]
        name = tree.queues[highest].parent
        if name in tree.queues:
            return Finding("blocked", QueueInactive(wording.CIRCULAR_PARENTS), NAME, waiter.group.queue)
        reason = QueueMissing(named_by=highest)
    else:
        reason = queue_missing(name, tree.leaves)
    if elsewhere := store.get(QUEUES, name):
        reason = wording.QueueInAnotherPool(pool=pool, its_pool=elsewhere.pool)
    return Finding("blocked", reason, NAME, name)


def with_too_few_pods(waiter: JobGang) -> Finding | None:
    """Other owners may yet add pods, but a Job never runs more than its parallelism. KAI counts only live ones."""
    job, gang = waiter.job, waiter.gang
    needed = gang.min_member if waiter.shares_its_group else waiter.group.min_member
    if job.members.kind is not JOBS or gang.tasks or len(gang.pending) >= needed:
        return None
    reason = wording.TooFewPods(
        needed, len(gang.pending), has_run=bool(job.members.owner and job.members.owner.succeeded)
    )
    # Other jobs may yet join a PodGroup that was made by hand.
    return Finding("never" if waiter.group.meta.owner else "blocked", reason, NAME, gang.queue)


def too_big_for_any_card(store: Store, waiter: JobGang) -> Finding | None:
    """KAI takes an exact multiple of a card, by its own rounding, so it must have refused the pod too."""
    if not waiter.exceeds_every_card:
        return None
    finding = Finding("never", wording.MoreThanAnyCard(), NAME, waiter.gang.queue)
    if not standing_refusal(waiter):
        return finding.doubted(NotModelled(wording.SIZE_OF_THE_CARD))
    doubt = may_add_nodes(store, waiter.job)
    return finding.doubted(doubt) if doubt else finding


def too_big_for_its_queue(tree: Tree, waiter: JobGang) -> Finding | None:
    gang, need = waiter.gang, waiter.gang.need
    is_preemptible = gang.priority.is_preemptible
    found: list[Lack] = []
    for name in tree.paths[gang.queue]:
        found += lacks(need, tree.queues[name].limit, "limit", name)
        if not is_preemptible:
            found += lacks(need, tree.queues[name].quota, "quota", name)
    if not (excess := largest(found)):
        return None
    finding = too_big(waiter, excess)
    refusal = standing_refusal(waiter)
    if refusal and refusal.figures and proved_excess(refusal, refusal.figures.asked, refusal.figures.is_preemptible):
        return finding
    if waiter.is_sized_by_card:
        return finding.doubted(NotModelled(wording.SIZE_OF_THE_CARD))
    is_guessed = gang.priority.is_guessed and waiter.group.preemptibility not in (PREEMPTIBLE, NON_PREEMPTIBLE)
    if is_guessed and all(lack.bound == "quota" for lack in found):
        return finding.doubted(CannotRead(PRIORITY_CLASSES))
    return finding
