"""A pod's rules about other pods, once they have been matched against the pods of one cluster.

Every such rule counts some pods in a node's domain. So a pod leaves a *mark* on its node for each rule that counts it,
and marks are kept beside the node's free amounts. Whatever frees a pod's room then takes its marks away too.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from ktop.kube.meta import Record

TieKind = Literal["anti-affinity", "repelled", "port", "claim", "affinity", "spread"]
"""A pod is `repelled` by another's anti-affinity, and a `claim` is one that only one pod may use."""


class Topology:
    """Nodes grouped into domains, such as zones. A node may be in none."""

    def __init__(self, key: str, domain_of: Mapping[str, str]) -> None:
        self.key = key
        self.domain_of = domain_of
        nodes_in = defaultdict(list)
        for node, domain in domain_of.items():
            nodes_in[domain].append(node)
        self.nodes_in: Mapping[str, list[str]] = dict(nodes_in)


class Tie(Record):
    kind: TieKind
    mark: str
    topology: Topology
    subject: str = ""
    """The selector, port or claim, as its user would write it. Empty if it is only about the job's own pods."""
    counts_itself: bool = False
    is_own: bool = False
    """Only pods like this one have the mark, so what the rule allows on empty nodes is known."""
    is_settled: bool = True
    """No other pod that has the mark will come or go, so it does not matter who moves first."""
    max_skew: int = 0
    min_domains: int = 0


class Ties(Record):
    marks: tuple[str, ...] = ()
    own_marks: tuple[str, ...] = ()
    """They matter only among the pods that are placed together. Jobs reuse their names, so nodes never keep them."""
    apart: tuple[Tie, ...] = ()
    """The domain must not have the mark."""
    beside: tuple[Tie, ...] = ()
    """The domain must have the mark, which is the same for all of these."""
    spread: tuple[Tie, ...] = ()

    @property
    def all(self) -> tuple[Tie, ...]:
        return self.apart + self.beside + self.spread
