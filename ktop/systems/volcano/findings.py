"""Makes one finding for a job from those under each possible policy, and doubts it where ktop cannot be sure."""

from collections.abc import Sequence

from msgspec.structs import replace

from ktop.kube.node import NODES
from ktop.kube.pod import PODS
from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.node_changes import may_add_nodes
from ktop.model.reasons import Behind, ExceedsQuota, MissingReference, QuotaInUse, Starting, Unreadable, queue_missing
from ktop.model.spelling import nearest_name
from ktop.model.store import Store
from ktop.systems.volcano import wording
from ktop.systems.volcano.config import CONFIGS
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.gang_builder import JobGang
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.messages import parse_message
from ktop.systems.volcano.names import NAME, ROOT, SHARED_DEVICES
from ktop.systems.volcano.pod_group import POD_GROUPS, missing_group_of
from ktop.systems.volcano.queue import QUEUES
from ktop.systems.volcano.verdicts import PolicyJudge, nothing_in_the_way


def finding_for(store: Store, waiter: JobGang, judges: Sequence[PolicyJudge]) -> Finding | None:
    """None when Volcano's queues are not what it waits for."""
    job, gang = waiter.job, waiter.gang
    if waiter.too_few_pods:
        return Finding("blocked", waiter.too_few_pods, NAME, gang.queue)
    if not store.get(QUEUES, gang.queue):
        if store.knows(QUEUES):
            return _queue_missing(store, gang.queue)
        return _reported(job, gang, CannotRead(wording.VOLCANO_QUEUES))

    candidates = [judge.finding(gang) for judge in judges]
    finding = next(filter(None, reversed(candidates)), None)
    if finding and not _agree(candidates):
        return finding.doubted(_unknown_configuration(store))
    if finding and finding.verdict in ("never", "blocked"):
        return _allowing_for_new_nodes(store, job, finding, judges[0].limits)

    seems_clear = not finding or isinstance(finding.reason, Starting)
    if seems_clear and (doubt := _hidden_competition(store)):
        return _reported(job, gang, doubt)
    if feature := _unmodelled_feature(store, waiter, judges):
        return (finding or nothing_in_the_way(gang)).doubted(feature)
    if not finding:
        return None
    if job.state == "partial" or gang.is_enqueued or job.uid in finding.blockers:
        finding = finding.apart_from(job.uid)
    return _checked_if_stuck(store, waiter, finding, judges[-1])


def _checked_if_stuck(store: Store, waiter: JobGang, finding: Finding, judge: PolicyJudge) -> Finding:
    if finding.verdict != "stuck":
        return finding
    if judge.outlook.ends_without_nodes(waiter.gang) and (doubt := may_add_nodes(store, waiter.job)):
        return finding.doubted(doubt)
    is_behind = isinstance(finding.reason, Behind) and finding.blockers
    if is_behind and (ahead := judge.outlook.job_that_never_runs(finding.blockers[0])):
        return replace(finding, reason=wording.BehindReservation(ahead.name))
    return finding


def _unknown_configuration(store: Store) -> CannotRead | NotModelled:
    """Where there are several, ktop does not follow which scheduler takes which job."""
    return NotModelled(wording.CONFIGURATION) if store.all(CONFIGS) else CannotRead(wording.CONFIGURATION)


def finding_without_pod_group(store: Store, job: Job, queue: str) -> Finding:
    if store.knows(QUEUES) and not store.get(QUEUES, queue):
        return _queue_missing(store, queue)
    if store.knows(POD_GROUPS, job.namespace):
        return Finding("starts", Starting(note=wording.NO_POD_GROUP), NAME, queue)
    return _unreadable(queue, CannotRead(POD_GROUPS))


def finding_for_missing_group(store: Store, job: Job) -> Finding | None:
    if not (job.waits and (name := missing_group_of(store, job.members.pods))):
        return None
    others = (group.meta.name for group in store.all(POD_GROUPS) if group.meta.namespace == job.namespace)
    return Finding("blocked", MissingReference(POD_GROUPS.name, job.namespace, name, nearest_name(name, others)), NAME)


def _agree(candidates: Sequence[Finding | None]) -> bool:
    verdicts = {candidate.verdict if candidate else "starts" for candidate in candidates}
    return len(verdicts) == 1


def _allowing_for_new_nodes(store: Store, job: Job, finding: Finding, limits: Limits) -> Finding:
    """A ceiling that comes from the size of the cluster rises when an autoscaler adds nodes."""
    reason = finding.reason
    is_set_by_nodes = isinstance(reason, ExceedsQuota) and not limits.exceeds_a_capability(reason.excess)
    if not (is_set_by_nodes or isinstance(reason, wording.OutsideNodeGroups)):
        return finding
    doubt = may_add_nodes(store, job)
    return finding.doubted(doubt) if doubt else finding


def _hidden_competition(store: Store) -> CannotRead | None:
    """What ktop cannot read, and so cannot rule out as being in a job's way."""
    if not store.knows(NODES):
        return CannotRead(NODES)
    if not (store.knows(POD_GROUPS) and store.knows(PODS)):
        return CannotRead(wording.OTHER_NAMESPACES)
    return None


def _unmodelled_feature(store: Store, waiter: JobGang, judges: Sequence[PolicyJudge]) -> Doubt | None:
    if waiter.shares_its_group:
        return NotModelled(wording.SHARED_POD_GROUP)
    if waiter.group.needs_topology:
        return NotModelled(wording.NETWORK_TOPOLOGY)
    limits = judges[0].limits
    may_use_node_groups = not store.all(CONFIGS) or (
        limits.policy.lacks_options and "nodegroup" in limits.policy.plugins
    )
    if may_use_node_groups and limits.queues[waiter.gang.queue].spec.affinity:
        return CannotRead(wording.CONFIGURATION)
    if any(resource.startswith(SHARED_DEVICES) for resource in waiter.job.requests):
        return NotModelled(wording.SHARED_DEVICES)
    return None


def _reported(job: Job, gang: Gang, doubt: CannotRead) -> Finding | None:
    """Where nothing can be computed, the scheduler's last message is all that there is to go by."""
    admission = job.admission(NAME)
    said = parse_message(admission.message.text if admission and admission.message else "")
    if said.cause == "quota" and not gang.is_enqueued:
        return Finding(
            verdict="unknown",
            reason=QuotaInUse(said.resource_names),
            system=NAME,
            queue=gang.queue,
            evidence="reported",
            doubt=doubt,
        )
    is_past_the_queue = gang.is_enqueued and (said.cause == "nodes" or job.refusal is not None)
    return None if is_past_the_queue else _unreadable(gang.queue, doubt)


def _unreadable(queue: str, doubt: CannotRead) -> Finding:
    return Finding(verdict="unknown", reason=Unreadable(), system=NAME, queue=queue, doubt=doubt)


def _queue_missing(store: Store, name: str) -> Finding:
    existing = (queue.meta.name for queue in store.all(QUEUES) if queue.meta.name != ROOT)
    return Finding("blocked", queue_missing(name, existing), NAME, name)
