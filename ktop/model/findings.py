"""What a gate concludes about a waiting job. Findings are data: `report` words them."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from heapq import nsmallest
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ktop.kube.admission import Violation
from ktop.kube.meta import Record

Verdict = Literal["starts", "unknown", "stuck", "blocked", "never"]
Cause = Literal[
    "quota", "behind", "nodes", "exceeds-quota", "namespace-not-allowed", "no-flavor", "resource-not-covered",
    "invalid-request", "queue-missing", "queue-stopped", "queue-inactive", "deactivated", "admission-check",
    "backoff", "preempting", "scaling", "starting", "stalled", "unreadable", "unmodelled", "loading",
]  # fmt: skip
NodeProblem = Literal["ruled-out", "too-big", "too-few", "outage", "full", "fragmented"]
SEVERITY: Mapping[Verdict, int] = {"starts": 0, "unknown": 1, "stuck": 2, "blocked": 3, "never": 4}
NEEDS_A_PERSON: frozenset[Verdict] = frozenset({"stuck", "blocked", "never"})
MAX_HOLDERS = 10


class Short(Record):
    """`amount` is what is lacking: against what is available now, or against a ceiling."""

    resource: str
    flavor: str | None
    amount: int
    need: int | None = None
    where: str = ""


class Hold(NamedTuple):
    uid: str
    resource: str
    amount: int
    stays: bool


class Holders(Record):
    """One more than is shown, since a job is left out of its own list."""

    largest: tuple[Hold, ...] = ()
    count: int = 0
    staying: tuple[Hold, ...] = ()
    unseen: bool = False
    """Part of the room is held by work that ktop cannot read."""


class NodeFacts(Record):
    problem: NodeProblem
    resource: str = ""
    need: int = 0
    """For each pod."""
    pods: int = 1
    total: int = 0
    most: int = 0
    """On any one node."""
    fitting: int = 0
    eligible: int = 0
    ruled_out: tuple[tuple[str, int], ...] = ()


class Missing(Record):
    """An object that a job names, and that does not exist."""

    noun: str
    namespace: str
    name: str
    nearest: str


class Finding(Record):
    verdict: Verdict
    cause: Cause
    gate: str | None
    subject: str = ""
    """The queue or quota that it is about."""
    detail: str = ""
    """Whatever else the cause names: a taint, a resource, an admission check, a queue's state."""
    shortfall: tuple[Short, ...] = ()
    excess: tuple[Short, ...] = ()
    holders: Holders = Holders()
    blockers: tuple[str, ...] = ()
    """The jobs ahead that keep it back."""
    evidence: Literal["computed", "reported"] = "computed"
    lacking: str = ""
    """What ktop cannot read or does not model."""
    blind: bool = False
    """The gate could not be read, so this counts only if the job waits nowhere further out."""
    smaller: tuple[int, int] | None = None
    """It would fit with this many pods, of so many."""
    suggestion: str = ""
    violation: Violation | None = None
    nodes: NodeFacts | None = None
    missing: Missing | None = None
    until: float = 0
    clear_since: float = 0
    """For `starting`: the latest moment at which something may still have been in its way."""

    def apart_from(self, uid: str) -> "Finding":
        """A job is not its own holder. If it is the only one, it merely waits for its earlier pods."""
        holders = self.holders
        blockers = tuple(blocker for blocker in self.blockers if blocker != uid)
        largest, staying = (tuple(h for h in holds if h.uid != uid) for holds in (holders.largest, holders.staying))
        others = Holders(largest, holders.count - (largest != holders.largest), staying, holders.unseen)
        if self.cause == "quota" and self.verdict == "starts" and holders.count and not (others.count or others.unseen):
            return replace(self, cause="behind", detail="its own earlier pods to finish", holders=others)
        return replace(self, holders=others, blockers=blockers)


def worst(findings: Iterable[Finding | None]) -> Finding | None:
    """The finding that lasts. Among equals an obstacle wins, and then the first."""
    return max(filter(None, findings), key=lambda f: (SEVERITY[f.verdict], f.cause != "starting"), default=None)


def unsure(finding: Finding, lacking: str) -> Finding:
    """Something that ktop cannot judge could change this answer."""
    return replace(
        finding,
        verdict="unknown",
        lacking=lacking,
        cause="unmodelled" if finding.cause == "starting" else finding.cause,
    )


@lru_cache(maxsize=256)
def _closest(name: str, names: tuple[str, ...]) -> str:
    return next(iter(get_close_matches(name, names, n=1, cutoff=0.5)), "")


def nearest_name(name: str, existing: Iterable[str]) -> str:
    return _closest(name, tuple(sorted(existing)))


def missing_queue(gate: str, name: str, existing: Iterable[str]) -> Finding:
    names = list(existing)
    suggestion = names[0] if len(names) == 1 else nearest_name(name, names)
    return Finding("blocked", "queue-missing", gate, name, suggestion=suggestion)


def rank_holders(holds: Iterable[Hold], unseen: bool = False) -> Holders:
    """One entry for each job, ranked by its largest share of any of the resources."""
    sums: dict[tuple[str, str], Hold] = {}
    totals: dict[str, int] = {}
    for hold in holds:
        if hold.amount > 0:
            totals[hold.resource] = totals.get(hold.resource, 0) + hold.amount
            before = sums.get((hold.uid, hold.resource))
            sums[hold.uid, hold.resource] = hold._replace(amount=hold.amount + before.amount) if before else hold
    ranked: dict[str, tuple[float, str, Hold]] = {}
    for hold in sums.values():
        # Accelerators are what people ask about, so they name the holder where they are among the short.
        entry = (-hold.amount / totals[hold.resource] - ("/" in hold.resource), hold.uid, hold)
        ranked[hold.uid] = min(entry, ranked.get(hold.uid, entry))
    largest = nsmallest(MAX_HOLDERS + 1, ranked.values())
    staying = nsmallest(MAX_HOLDERS + 1, (entry for entry in ranked.values() if entry[2].stays))
    return Holders(tuple(entry[2] for entry in largest), len(ranked), tuple(entry[2] for entry in staying), unseen)
