"""What one system concludes about a waiting job. A finding is data, and `report` puts it into words."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ktop.kube.meta import Record
from ktop.model.doubts import CannotRead, Doubt
from ktop.model.holders import Holders
from ktop.model.reasons import (
    BehindOwnPods,
    Cause,
    NodeFacts,
    NoNode,
    QuotaInUse,
    Reason,
    Shortage,
    Starting,
    Unmodelled,
)

Verdict = Literal["starts", "unknown", "stuck", "blocked", "never"]
SEVERITY: Mapping[Verdict, int] = {"starts": 0, "unknown": 1, "stuck": 2, "blocked": 3, "never": 4}
NEEDS_A_PERSON: frozenset[Verdict] = frozenset({"stuck", "blocked", "never"})


class FewerPods(NamedTuple):
    fitting: int
    asked: int


class Witness(Record):
    """A running job which shows that a rule does not hold as ktop knows it."""

    job: str
    resource: str = ""
    """Empty for a twin, which asks all that the waiting job does."""
    unlisted_by: Literal["node", "queue", ""] = ""


class Finding(Record):
    verdict: Verdict
    reason: Reason
    system: str | None
    queue: str = ""
    """The queue or quota that it is about."""
    shortfall: tuple[Shortage, ...] = ()
    holders: Holders = Holders()
    blockers: tuple[str, ...] = ()
    """The uids of the jobs ahead that keep it back, or of those that it preempts."""
    fewer_pods: FewerPods | None = None
    evidence: Literal["computed", "reported"] = "computed"
    doubt: Doubt | None = None
    holds_since: float = 0
    """For a `never`: when its rule last changed, or a controller confirmed it. Earlier starts disprove nothing."""
    witness: Witness | None = None
    frees_nodes: bool = False
    """Its system evicts enough pods that would otherwise stay for this job's to be placed. The nodes cannot know."""
    clears: tuple[str, ...] = ()
    """The uids of the lasting jobs that its system evicts whole before this one creates its pods."""

    @property
    def cause(self) -> Cause:
        return self.reason.cause

    @property
    def node_facts(self) -> NodeFacts | None:
        return self.reason.facts if isinstance(self.reason, NoNode) else None

    @property
    def is_blind(self) -> bool:
        return isinstance(self.doubt, CannotRead) and self.doubt.hides_the_system

    def doubted(self, doubt: Doubt) -> "Finding":
        """Something that ktop cannot judge could change this answer."""
        reason = Unmodelled() if isinstance(self.reason, Starting) else self.reason
        return replace(self, verdict="unknown", reason=reason, doubt=doubt)

    def apart_from(self, uid: str) -> "Finding":
        """A job is not its own holder. If it is the only one, it merely waits for its earlier pods."""
        others = self.holders.without(uid)
        is_its_only_holder = self.holders.count and not others.exist
        if isinstance(self.reason, QuotaInUse) and self.verdict == "starts" and is_its_only_holder:
            return replace(self, reason=BehindOwnPods(), holders=others)
        return replace(self, holders=others, blockers=tuple(blocker for blocker in self.blockers if blocker != uid))


def worst(findings: Iterable[Finding | None]) -> Finding | None:
    """The finding that lasts. Among equal verdicts one with an obstacle wins, and then the first."""

    def weight(finding: Finding) -> tuple[int, bool]:
        return SEVERITY[finding.verdict], not isinstance(finding.reason, Starting)

    return max(filter(None, findings), key=weight, default=None)
