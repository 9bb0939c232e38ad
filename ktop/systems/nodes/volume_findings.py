"""What a job's volumes add to a finding about the nodes."""

from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from ktop.kube.shape import SchedulingRule
from ktop.kube.unschedulable import is_about_volume_nodes
from ktop.kube.volumes import VOLUMES
from ktop.model.doubts import CannotRead, NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job, NextPods
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.store import Store
from ktop.model.tie_reasons import ByVolume, KeptOff
from ktop.model.volumes import PodVolumes
from ktop.systems.nodes import wording


def naming_volumes(finding: Finding, pods: NextPods, placement: Placement) -> Finding:
    """Its figures are about the nodes that its volumes leave it, which the reason must then say."""
    reaches = {batch.shape.constraints.volume_nodes for batch in pods.needed}
    if isinstance(finding.reason, KeptOff) or len(reaches) > 1 or (nodes := reaches.pop()) is None:
        return finding
    existing = [name for name in nodes if name in placement.nodes]
    tied_to = existing[0] if len(existing) == 1 else ""
    reason = ByVolume(facts=finding.node_facts, reached_from=nodes, domains=len(existing), tied_to=tied_to)
    return replace(finding, reason=reason)


def with_its_own_volumes(finding: Finding, volumes: Sequence[PodVolumes]) -> Finding:
    """Jobs whose volumes are on the same nodes share one finding, which therefore names no claim."""
    reason = finding.reason
    if isinstance(reason, ByVolume):
        claim = next((each.tied_by for each in volumes if each.nodes == reason.reached_from), "")
        # A job that runs with other volumes disproves nothing.
        finding = replace(finding, reason=replace(reason, subject=claim), holds_since=inf)
    if finding.verdict == "never" and any(each.may_move for each in volumes):
        return finding.doubted(NotModelled(wording.VOLUME_BINDING))
    return finding


def waits_for_a_volume(volumes: Sequence[PodVolumes]) -> Finding | None:
    for each in volumes:
        if each.deleted:
            return Finding("blocked", wording.ClaimIsBeingDeleted(each.deleted), NODES_SYSTEM)
        if each.missing_class:
            return Finding("blocked", each.missing_class, NODES_SYSTEM)
    if not (claim := next((each.unbound for each in volumes if each.unbound), "")):
        return None
    return Finding("unknown", wording.ClaimHasNoVolume(claim), NODES_SYSTEM, doubt=NotModelled(wording.VOLUME_BINDING))


def without_seeing_the_volumes(store: Store, job: Job, volumes: Sequence[PodVolumes]) -> Finding | None:
    if not job.unschedulable or store.has_seen(VOLUMES) or not any(each.is_unread for each in volumes):
        return None
    if not is_about_volume_nodes(job.unschedulable.text):
        return None
    reason = wording.RefusedByRules((SchedulingRule.VOLUMES,))
    return Finding("unknown", reason, NODES_SYSTEM, evidence="reported", doubt=CannotRead(VOLUMES))
