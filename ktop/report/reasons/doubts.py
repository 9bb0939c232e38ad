"""What ktop cannot read or judge, as a noun that fits into "It depends on ..."."""

from typing import Any, assert_never

from ktop.kube.kind import Kind
from ktop.kube.shape import SchedulingRule
from ktop.model.devices.inventory import DeviceRule
from ktop.model.doubts import (
    CannotRead,
    Contradicted,
    Doubt,
    MayAddNodes,
    NodesStarting,
    NotModelled,
    RunsElsewhere,
    SchedulingGate,
    Unexplained,
)
from ktop.model.findings import Finding
from ktop.model.reasons import Unmodelled, Unreadable

_SCHEDULING_RULES = {
    SchedulingRule.POD_AFFINITY: "pod affinity",
    SchedulingRule.TOPOLOGY_SPREAD: "topology spread",
    SchedulingRule.HOST_PORTS: "host ports",
    SchedulingRule.RESOURCE_CLAIMS: "dynamic resource allocation",
    SchedulingRule.VOLUMES: "volumes",
}
_DEVICE_RULES = {
    DeviceRule.UNREAD_CLAIM: "what it claims through dynamic resource allocation",
    DeviceRule.SELECTOR: "a selector in its device claim or class",
    DeviceRule.SHARED_POOL: "devices that several nodes can reach",
    DeviceRule.INCOMPLETE_POOL: "devices that a driver is still publishing",
    DeviceRule.SHARED_CAPACITY: "how much of a shared device is left",
    DeviceRule.PARTITIONS: "which partitions of a device can be used together",
    DeviceRule.CONSTRAINTS: "which of the devices that it claims go together",
    DeviceRule.ALTERNATIVES: "which of the alternatives in its device claim each pod gets",
}


def _plural_name(kind: Kind[Any]) -> str:
    """The API gives the plural only in lower case, so PriorityClass and priorityclasses make PriorityClasses."""
    stem_length = len(kind.name) - 1  # The last letter may change, as in NetworkPolicies.
    return kind.name[:stem_length] + kind.plural[stem_length:]


def doubt_in_words(doubt: Doubt) -> str:
    match doubt:
        case CannotRead(what):
            return _plural_name(what) if isinstance(what, Kind) else what
        case NotModelled(what):
            if isinstance(what, DeviceRule):
                return _DEVICE_RULES[what]
            return _SCHEDULING_RULES[what] if isinstance(what, SchedulingRule) else what
        case MayAddNodes(has_autoscaler):
            return "what the node autoscaler may add" if has_autoscaler else "whether there is a node autoscaler"
        case NodesStarting():
            return "nodes that have not finished starting"
        case SchedulingGate(name):
            return f"the scheduling gate {name}"
        case RunsElsewhere():
            return "the cluster that it was sent to"
        case Contradicted():
            return "a rule that a running job disproves"
        case Unexplained(was_refused):
            return "why it was refused" if was_refused else "why it is passed over"
    assert_never(doubt)


def caveat(finding: Finding) -> str:
    if not finding.doubt or isinstance(finding.doubt, Contradicted | Unexplained):
        return ""  # The witness, or the reason's own wording, says it.
    is_unread = finding.evidence == "reported" or isinstance(finding.reason, Unreadable)
    is_all_that_is_known = isinstance(finding.reason, Unreadable | Unmodelled)
    subject = "It" if is_all_that_is_known else "Whether it starts"
    verb = "read" if is_unread and not isinstance(finding.doubt, NotModelled) else "judge"
    return f"{subject} depends on {doubt_in_words(finding.doubt)}, which ktop cannot {verb}."
