"""How node autoscalers make themselves known: their events, and the marks that they leave on nodes."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from ktop.kube.meta import Meta
from ktop.kube.selectors import Taint

SCALE_UP = ("TriggeredScaleUp", "Nominated")
AUTOSCALER_REASONS = (*SCALE_UP, "NotTriggerScaleUp")
KARPENTER = "Karpenter"
CLUSTER_AUTOSCALER = "The cluster autoscaler"

FARGATE_SCHEDULER = "fargate-scheduler"
GKE_PACKING_PROFILE = "gke.io/optimize-utilization-scheduler"
# GKE sends pods to the second on Autopilot, and under one of its autoscaling profiles.
SCHEDULERS_THAT_ADD_NODES = frozenset({FARGATE_SCHEDULER, GKE_PACKING_PROFILE})

NODE_ANNOTATIONS = frozenset(
    {
        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "cluster-autoscaler.kubernetes.io/last-updated",
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size",
        "machine.openshift.io/cluster-api-autoscaler-node-group-max-size",
    }
)
# That a node belongs to a managed node group, or to a Cluster API machine, does not mean that the group grows.
_AUTOSCALERS_KEY = re.compile(
    r"karpenter\.sh/|cluster-autoscaler\.kubernetes\.io/|k8s\.io/cluster-autoscaler/|autoscaling\.gke\.io/"
    r"|ClusterAutoscaler$|cloud\.google\.com/gke-queued$|provisioner\.cast\.ai/|spotinst\.io/"
    # A virtual cluster is shown a node of its host only once it has a pod there.
    r"|vcluster\.loft\.sh/fake-node$"
)
_AUTOPILOT_NODE_PREFIX = "gk3-"
_REMOVAL_TAINTS = (
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
)

_GROUP_LIMIT = re.compile(r"max (?:node group size|size|limit) reached")
_SHARED_LIMIT = re.compile(r"exceed \w*\s?limits|limits have been exhausted|max cluster .*limit|max total nodes")
_NO_GROUP_FITS = re.compile(
    r"Insufficient |didn't match|untolerated taint|did(?: not|n't) tolerate|incompatible requirements"
    r"|no instance type has enough resources"
)
_PASSING_TROUBLE = re.compile(
    r"backoff|not ready|offering|(?:insufficient|out of) ?(?:instance)?capacity", re.IGNORECASE
)
_LIMITED_POOL = re.compile(r'(?:limits|exhausted) for nodepool[:,]? (?:\(?NodePool=|["(])([\w.-]+)')


class Declined(Enum):
    """Why an autoscaler adds no node for a pod, from the most lasting cause to the least."""

    NO_GROUP_FITS = auto()
    GROUP_LIMIT = auto()
    """A group of identical nodes is at its largest."""
    SHARED_LIMIT = auto()
    """The limit covers nodes of any size, so one that is removed makes way for another."""
    FOR_NOW = auto()
    """The cloud has failed it, or its words are not understood."""


def autoscaler_behind(reason: str, source: str, text: str = "") -> str | None:
    """The author of an event, if that is an autoscaler."""
    if reason in ("TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp"):
        return CLUSTER_AUTOSCALER
    if reason == "Nominated":
        return KARPENTER
    # Karpenter shares this reason with the scheduler. Where a cloud runs it under another name, its words give it away.
    if reason == "FailedScheduling" and ("karpenter" in source or text.startswith("Failed to schedule pod, ")):
        return KARPENTER
    return None


def is_from_autoscaler(reason: str, source: str) -> bool:
    """For an event."""
    return autoscaler_behind(reason, source) is not None


def why_declined(reason: str, text: str) -> Declined:
    """A message gives a cause for each group or pool. The one that may pass soonest decides."""
    if reason == "FailedScaleUp" or _PASSING_TROUBLE.search(text):
        return Declined.FOR_NOW
    if _SHARED_LIMIT.search(text):
        return Declined.SHARED_LIMIT
    if _GROUP_LIMIT.search(text):
        return Declined.GROUP_LIMIT
    return Declined.NO_GROUP_FITS if _NO_GROUP_FITS.search(text) else Declined.FOR_NOW


def pools_at_their_limit(text: str) -> frozenset[str]:
    """Empty if the message names none."""
    return frozenset(_LIMITED_POOL.findall(text))


def is_autoscaled(meta: Meta, taints: Sequence[Taint]) -> bool:
    """Whether a node bears the mark of something that adds nodes."""
    return (
        any(map(_AUTOSCALERS_KEY.search, [*meta.labels, *(taint.key for taint in taints)]))
        or not NODE_ANNOTATIONS.isdisjoint(meta.annotations)
        or meta.labels.get("eks.amazonaws.com/compute-type") in ("fargate", "auto")
        or meta.name.startswith(_AUTOPILOT_NODE_PREFIX)
    )


def is_virtual(meta: Meta, taints: Sequence[Taint]) -> bool:
    """A virtual kubelet has a machine made for each pod, so the size that it states means little."""
    has_its_taint = any(taint.key.startswith("virtual-kubelet.io/") for taint in taints)
    return has_its_taint or meta.labels.get("type") == "virtual-kubelet"


def is_being_removed(meta: Meta, taints: Sequence[Taint]) -> bool:
    return meta.deleting or any(taint.key in _REMOVAL_TAINTS for taint in taints)
