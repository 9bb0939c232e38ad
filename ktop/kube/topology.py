"""What a node's labels say of where it stands in the network, and of its accelerators' model."""

import re
from functools import lru_cache

from ktop.kube.meta import RECENT
from ktop.kube.node import Node

HOSTNAME = "kubernetes.io/hostname"
# From the widest domain to the narrowest, as clouds and NVIDIA's Topograph set them.
WELL_KNOWN_LEVELS = (
    "topology.kubernetes.io/zone",
    "topology.k8s.aws/network-node-layer-1",
    "topology.k8s.aws/network-node-layer-2",
    "topology.k8s.aws/network-node-layer-3",
    "cloud.google.com/gce-topology-block",
    "cloud.google.com/gce-topology-subblock",
    "network.topology.nvidia.com/spine",
    "network.topology.nvidia.com/leaf",
    "topology.kubernetes.io/rack",
    "nvidia.com/gpu.clique",
)
_EVERYDAY_NOUNS = (
    "subblock",
    "superblock",
    "block",
    "rack",
    "row",
    "zone",
    "region",
    "clique",
    "spine",
    "leaf",
    "host",
)
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "gpu.nvidia.com/class",
)
_MAKER_OR_PACKAGING = re.compile(r"NVIDIA|TESLA|GEFORCE|AMD|INSTINCT|SXM\d*|PCIE|HBM\dE?|OAM")


def level_noun(label: str) -> str:
    """`cloud.google.com/gce-topology-block` is a block. A label with no such word stands for itself."""
    if label == HOSTNAME:
        return "node"
    name = label.rpartition("/")[2]
    words = re.split(r"[-_.]", name.lower())
    return next((noun for noun in _EVERYDAY_NOUNS if noun in words), name)


def accelerator_model(node: Node) -> str:
    """As people say it, so that NVIDIA-A100-SXM4-80GB is A100-80GB. Empty if nothing tells."""
    labels = node.meta.labels
    product = next((labels[key] for key in _MODEL_LABELS if labels.get(key)), node.device_model)
    return _short_name(product)


@lru_cache(maxsize=RECENT)
def _short_name(product: str) -> str:
    words = re.split(r"[-_ ]+", product.upper())
    return "-".join(word for word in words if not _MAKER_OR_PACKAGING.fullmatch(word)) or product
