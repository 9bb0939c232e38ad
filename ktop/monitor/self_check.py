"""Holds every system's findings against what the cluster shows: a rule must explain the jobs that run."""

from msgspec.structs import replace

from ktop.model.doubts import Contradicted
from ktop.model.findings import Finding, Witness
from ktop.model.job import Job
from ktop.model.reasons import ExceedsQuota
from ktop.model.system import Context, Judgement


def checked(judgement: Judgement, context: Context) -> Judgement:
    changed = {}
    for uid, finding in judgement.findings.items():
        if witness := _witness_against(finding, context.all_jobs[uid], context):
            # A start that rests only on what the witness proves is still certain.
            kept = finding if finding.verdict in ("starts", "unknown") else finding.doubted(Contradicted())
            changed[uid] = replace(kept, witness=witness)
    return judgement._replace(findings={**judgement.findings, **changed}) if changed else judgement


def _witness_against(finding: Finding, job: Job, context: Context) -> Witness | None:
    facts = finding.node_facts
    if facts and facts.problem != "ruled-out" and (witness := context.witnesses.using_unlisted(facts.resource)):
        return witness
    if finding.verdict != "never" or finding.evidence == "reported":
        return None
    if isinstance(finding.reason, ExceedsQuota):
        if not finding.holds_since:
            return None  # Quotas are often lowered, and nothing records when.
        pods_needed = job.pod_count
    else:
        pods_needed = sum(each.minimum for each in job.replicas) if job.together else 1
    return context.witnesses.twin_of(job, pods_needed, started_from=finding.holds_since)
