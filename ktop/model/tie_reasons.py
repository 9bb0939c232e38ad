"""Why no node takes a pod, where other pods or a volume decide that and not only the nodes' room."""

from typing import ClassVar

from ktop.kube.ties import TieKind
from ktop.model.reasons import NoNode


class KeptOff(NoNode, kw_only=True):
    """Its facts are about the nodes that suit it, or about those that it is tied to."""

    kind: TieKind | None = None
    subject: str = ""
    """The selector, port or claim. Empty if the rule is only about its own pods."""
    topology_key: str = ""
    nodes: int = 0
    """How many nodes the rule keeps it off."""
    domains: int = 0
    """How many domains have a node that suits it."""
    tied_to: str = ""
    """The node, if it is tied to just one."""
    by: tuple[str, ...] = ()
    """The uids of the jobs whose pods it must avoid or join."""
    is_among_its_own: bool = False
    """Its own pods are all that the rule counts."""
    max_skew: int = 0


class ByAntiAffinity(KeptOff):
    cause_detail: ClassVar[str | None] = "pod-anti-affinity"


class ByAffinity(KeptOff):
    cause_detail: ClassVar[str | None] = "pod-affinity"


class BySpread(KeptOff):
    cause_detail: ClassVar[str | None] = "topology-spread"


class ByHostPort(KeptOff):
    cause_detail: ClassVar[str | None] = "host-port"


class ByClaimInUse(KeptOff):
    cause_detail: ClassVar[str | None] = "volume-in-use"


class ByVolume(KeptOff):
    cause_detail: ClassVar[str | None] = "volume"
    reached_from: frozenset[str] = frozenset()
