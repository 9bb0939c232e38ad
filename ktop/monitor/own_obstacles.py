"""What holds a job back without any system's doing."""

from ktop.model.doubts import RunsElsewhere, SchedulingGate
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.leaving import makes_its_own_room
from ktop.model.reasons import BehindOwnPods, Deactivated, Unmodelled


def with_its_own_obstacles(job: Job, findings: list[Finding]) -> list[Finding]:
    is_in_a_queue = any(admission.queued or admission.admitted for admission in job.admissions)
    wants_no_pods = bool(job.pod_sets) and not any(pods.count for pods in job.pod_sets)
    if (job.suspended and not is_in_a_queue) or wants_no_pods:
        return [Finding("blocked", Deactivated(), None), *findings]
    if job.runs_elsewhere and not job.queued:
        return [*findings, Finding("unknown", Unmodelled(), None, doubt=RunsElsewhere())]
    if job.gates and not job.queued:
        return [*findings, Finding("unknown", Unmodelled(), None, doubt=SchedulingGate(job.gates[0]))]
    return [_after_its_rollout(job, finding) for finding in findings]


def _after_its_rollout(job: Job, finding: Finding) -> Finding:
    """A queue takes a service to keep all its pods, which it does not while one that it has placed is coming up."""
    is_stuck_in_a_queue = (
        finding.verdict == "stuck" and finding.cause == "quota" and job.admission(finding.system or "")
    )
    if not (is_stuck_in_a_queue and job.state == "partial" and makes_its_own_room(job)):
        return finding
    return Finding("starts", BehindOwnPods(), finding.system, finding.queue, finding.shortfall)
