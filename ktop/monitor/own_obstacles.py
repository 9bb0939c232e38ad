"""What holds a job back without any system's doing."""

from ktop.model.doubts import RunsElsewhere, SchedulingGate
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import Deactivated, Unmodelled


def with_its_own_obstacles(job: Job, findings: list[Finding]) -> list[Finding]:
    is_in_a_queue = any(admission.queued or admission.admitted for admission in job.admissions)
    wants_no_pods = bool(job.pod_sets) and not any(pods.count for pods in job.pod_sets)
    if (job.suspended and not is_in_a_queue) or wants_no_pods:
        return [Finding("blocked", Deactivated(), None), *findings]
    if job.runs_elsewhere and not job.queued:
        return [*findings, Finding("unknown", Unmodelled(), None, doubt=RunsElsewhere())]
    if job.gates and not job.queued:
        return [*findings, Finding("unknown", Unmodelled(), None, doubt=SchedulingGate(job.gates[0]))]
    return findings
