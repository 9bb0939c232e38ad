"""One verdict for a job from the findings of its gates."""

from collections.abc import Sequence

from msgspec.structs import replace

from ktop.model.findings import Finding, worst
from ktop.model.job import Job

STALLED_AFTER = 5 * 60
# These controllers back off for up to 1,000 s between attempts to create a pod.
_SLOW_RETRIERS = {"Deployment": 20 * 60, "ReplicaSet": 20 * 60, "StatefulSet": 20 * 60}
_LONGEST_JOB_BACKOFF = 10 * 60
LOADING = Finding("unknown", "loading", None)


def merge(job: Job, findings: Sequence[Finding]) -> tuple[Finding, list[str]]:
    """`findings` go from the outermost gate in. Also returns the gates that were passed over as unreadable."""
    kept: list[Finding] = []
    unchecked = []
    for finding in findings:
        if finding.blind and kept:
            unchecked.append(finding.gate or "")
        else:
            kept.append(finding)
    in_a_queue = any(ticket.queued or ticket.admitted for ticket in job.tickets)
    if (job.suspended and not in_a_queue) or (job.pod_sets and not any(pods.count for pods in job.pod_sets)):
        kept.insert(0, Finding("blocked", "deactivated", None))
    elif job.runs_elsewhere and not job.queued:
        kept.append(Finding("unknown", "unmodelled", None, lacking="the cluster that it was sent to"))
    elif job.gates and not job.queued:
        kept.append(Finding("unknown", "unmodelled", None, lacking=f"the scheduling gate {job.gates[0]}"))
    chosen = worst(kept) or Finding("starts", "starting", None)
    if job.queued and not job.draft and kept and kept[0].cause == "starting" and chosen.verdict == "starts":
        return kept[0], unchecked  # whether its queue acts matters more than a wait further in
    if chosen.cause != "quota" and (
        elsewhere := [short for other in kept if other is not chosen for short in other.shortfall]
    ):
        chosen = replace(chosen, shortfall=(*chosen.shortfall, *elsewhere))
    return chosen, unchecked


def clear_since(job: Job, finding: Finding) -> float:
    """As far as the present state tells."""
    pods = (pod.meta.created for pod in job.members.pods)
    return max([finding.clear_since, job.since, *(ticket.admitted for ticket in job.tickets), *pods])


def after_waiting(job: Job, finding: Finding, clear: float, now: float) -> tuple[Finding, float]:
    """What `starting` has become by now, and when that next changes."""
    creating = not job.queued and job.lacks_pods and not job.has_unplaced_pods
    if creating and job.state == "partial" and not job.refusal:
        return replace(finding, clear_since=0), 0  # its owner adds pods at its own pace
    retry_by = job.last_failure + _LONGEST_JOB_BACKOFF if creating and job.ends and job.last_failure else 0
    if now < retry_by:
        return Finding("starts", "backoff", finding.gate, detail="a pod failed, and will be retried"), retry_by
    due = clear + (_SLOW_RETRIERS.get(job.ref.kind, STALLED_AFTER) if creating else STALLED_AFTER)
    if now < due:
        return replace(finding, clear_since=0), due
    return replace(finding, verdict="blocked", cause="stalled", clear_since=clear), 0
