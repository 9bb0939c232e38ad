"""The signs that a node has joined the cluster and is not yet all that it will be."""

import re

from ktop.kube.node import Node
from ktop.kube.selectors import Taint

_STARTUP_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
)
# Cilium, Istio, the CSI drivers, cloud providers, Cluster API and Karpenter all name theirs in this way.
_STARTUP_NAME = re.compile(r"(?:not-?ready|unready|uninitiali[sz]ed|unregistered)$", re.IGNORECASE)
_HINT_OF_STARTUP = re.compile(
    r"not[-_]?(?:yet[-_])?(?:ready|installed|configured)|readiness|start-?up|starting|bootstrap|initiali[sz]"
    r"|installing|provisioning|warm(?:ing|-?up)|pending|wait(?:ing)?-for",
    re.IGNORECASE,
)
_ACCELERATOR_LABEL = re.compile(r"accelerator|instance-gpu-|sku-gpu-|gpu\.present$|pci-(?:\w+_)?10de\.present$")
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"


def is_startup_taint(taint: Taint) -> bool:
    """An agent takes it off once it is up."""
    if taint.value == "runtime-required":  # NVIDIA's operator for tuning nodes has had several keys for it.
        return True
    return taint.key.startswith(_STARTUP_PREFIXES) or bool(_STARTUP_NAME.search(taint.key))


def may_be_startup_taint(taint: Taint) -> bool:
    return bool(_HINT_OF_STARTUP.search(f"{taint.key}={taint.value}"))


def is_discovered(label: str) -> bool:
    """Feature discovery puts it on a node some time after that has joined."""
    return label.startswith(("feature.node.kubernetes.io/", "nvidia.com/", "amd.com/"))


def instance_type(node: Node) -> str:
    return node.meta.labels.get(_INSTANCE_TYPE, "")


def is_being_partitioned(node: Node) -> bool:
    """NVIDIA's MIG manager is at work, after which the node offers other devices."""
    return node.meta.labels.get("nvidia.com/mig.config.state") in ("pending", "rebooting")


def may_yet_register(node: Node, device: str) -> bool:
    """Whether the node is marked as having such a device, although no device plugin of its maker has reported any."""
    maker = device.partition("/")[0] + "/"
    if any(amount for resource, amount in node.when_healthy.items() if resource.startswith(maker)):
        return False
    if any(taint.key == device for taint in node.taints):
        return True
    labels = (key for key, value in node.meta.labels.items() if value not in ("false", "0", "none"))
    return any(key.startswith(device) or _ACCELERATOR_LABEL.search(key) for key in labels)
