"""What people call the domains that a node label marks out."""

import re

HOSTNAME = "kubernetes.io/hostname"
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


def level_noun(label: str) -> str:
    """`cloud.google.com/gce-topology-block` is a block. A label with no such word stands for itself."""
    if label == HOSTNAME:
        return "node"
    name = label.rpartition("/")[2]
    words = re.split(r"[-_.]", name.lower())
    return next((noun for noun in _EVERYDAY_NOUNS if noun in words), name)
