"""One verdict for a job, from the findings of all its systems."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ktop.model.findings import Finding, worst
from ktop.model.job import Job
from ktop.model.placement import NODES_SYSTEM
from ktop.model.reasons import Starting
from ktop.model.system import Judgement
from ktop.monitor.own_obstacles import with_its_own_obstacles


class Merged(NamedTuple):
    finding: Finding
    unchecked: tuple[str, ...]
    """The systems that could not be read."""


def merge(job: Job, judgements: Sequence[Judgement]) -> Merged:
    """`judgements` go from the outermost system in."""
    findings: list[Finding] = []
    unchecked = {name for judgement in judgements for name in judgement.unchecked}
    for judgement in judgements:
        if not (finding := judgement.findings.get(job.uid)):
            continue
        if finding.is_blind and findings:
            unchecked.add(finding.system or "")
        else:
            findings.append(finding)
    if any(finding.frees_nodes for finding in findings):
        findings = [finding for finding in findings if not _is_stuck_on_nodes(finding)]
    if cleared := {uid for finding in findings for uid in finding.clears}:
        findings = [finding for finding in findings if not _is_stuck_only_behind(finding, cleared)]
    chosen = _deciding(job, with_its_own_obstacles(job, findings))
    return Merged(chosen, tuple(sorted(unchecked - {chosen.system})))


def _is_stuck_on_nodes(finding: Finding) -> bool:
    return finding.system == NODES_SYSTEM and finding.verdict == "stuck"


def _is_stuck_only_behind(finding: Finding, jobs: set[str]) -> bool:
    staying = {holding.uid for holding in finding.holders.staying}
    return finding.verdict == "stuck" and finding.cause == "quota" and bool(staying) and staying <= jobs


def _deciding(job: Job, findings: Sequence[Finding]) -> Finding:
    if not (chosen := worst(findings)):
        return Finding("starts", Starting(), None)
    awaits_its_queue = job.queued and not job.draft and isinstance(findings[0].reason, Starting)
    if awaits_its_queue and chosen.verdict == "starts":
        return findings[0]  # Whether its queue acts matters more than a wait further in.
    shortages_elsewhere = [shortage for other in findings if other is not chosen for shortage in other.shortfall]
    if shortages_elsewhere and chosen.cause != "quota":
        return replace(chosen, shortfall=(*chosen.shortfall, *shortages_elsewhere))
    return chosen
