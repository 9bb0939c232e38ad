"""A queue that evicts jobs also frees their nodes, which the nodes alone cannot know."""

from msgspec.structs import asdict

from ktop.model.findings import Finding
from ktop.model.placement import NODES_SYSTEM


class FindingThatFreesNodes(Finding):
    """Its system evicts enough of the pods that would otherwise stay for this job's pods to be placed."""


def freeing_nodes(finding: Finding) -> FindingThatFreesNodes:
    return FindingThatFreesNodes(**asdict(finding))


def is_stuck_on_nodes(finding: Finding) -> bool:
    return finding.system == NODES_SYSTEM and finding.verdict == "stuck"
