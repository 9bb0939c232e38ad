"""Why a job waits: one record for each reason, with the facts that `report` needs to put it into words."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, Protocol

from ktop.kube.admission import Violation
from ktop.kube.meta import Record
from ktop.model.placement import Mismatch
from ktop.model.spelling import nearest_name
from ktop.model.wording import Phrase

# The JSON report promises that this list is closed. Anything finer is a reason's `cause_detail`.
Cause = Literal[
    "quota", "behind", "nodes", "exceeds-quota", "namespace-not-allowed", "no-flavor", "resource-not-covered",
    "invalid-request", "queue-missing", "queue-stopped", "queue-inactive", "deactivated", "admission-check",
    "backoff", "preempting", "scaling", "starting", "stalled", "unreadable", "unmodelled", "loading",
]  # fmt: skip
NodeProblem = Literal["ruled-out", "too-big", "too-few", "outage", "full", "fragmented"]


class Shortage(Record):
    """How much of one resource is lacking, either now or even when the queue is empty."""

    resource: str
    flavor: str | None
    amount: int
    need: int | None = None
    """None when the figure comes from a message that does not say what was asked."""
    where: str = ""
    """The queue or quota that sets the limit, if a job is under several."""


class Reason(Record):
    cause: ClassVar[Cause]
    cause_detail: ClassVar[str | None] = None
    stops_its_pods: ClassVar[bool] = False
    """For a job that is blocked: whether its pods cannot run meanwhile, so that it keeps any quota that it gets."""

    @property
    def is_lack_of_room(self) -> bool:
        """Whether others hold what the job needs, so that its start depends on their leaving."""
        return False


class SystemReason(Reason):
    """A reason that only one system has. Its subclass lives in that system's wording.py, and words itself."""

    def brief(self, queue: str) -> str:
        """For the WHY column."""
        raise NotImplementedError

    def explanation(self, queue: str) -> str:
        """One or more whole sentences."""
        raise NotImplementedError


class Terms(Protocol):
    """What `report` lends a system, so that its sentences name jobs and amounts as all others do."""

    @property
    def queue(self) -> str: ...

    @property
    def holders(self) -> str:
        """The finding's holders, as in "a, b and 3 more"."""

    @property
    def holder_count(self) -> int: ...

    def label(self, resource: str, /) -> str:
        """As in "GPU"."""

    def number(self, resource: str, value: int, /) -> str:
        """As in "16"."""

    def amount(self, resource: str, value: int, /) -> str:
        """As in "16 GPU"."""

    def counted(self, count: int, noun: str) -> str: ...

    def listed(self, names: Sequence[str]) -> str: ...


class ReasonWithFigures(Reason):
    """Like a SystemReason, for one whose words need amounts or the names of jobs."""

    def brief(self, terms: Terms) -> str:
        raise NotImplementedError

    def explanation(self, terms: Terms) -> str:
        raise NotImplementedError


class QuotaInUse(Reason):
    cause: ClassVar[Cause] = "quota"
    resources: tuple[str, ...] = ()
    """Those that a message names without figures. Where there are figures, they are the finding's shortfall."""
    note: Phrase | None = None
    """A sentence on the rule that decides it."""

    @property
    def is_lack_of_room(self) -> bool:
        return True


class Behind(Reason):
    """Other jobs get the room first."""

    cause: ClassVar[Cause] = "behind"
    waits_for: Phrase | None = None
    note: Phrase | None = None
    """A sentence on the rule that decides it."""


class BehindOwnPods(Reason):
    """Only the job's own earlier pods hold the room."""

    cause: ClassVar[Cause] = "behind"


class NodeFacts(Record, kw_only=True):
    problem: NodeProblem
    resource: str
    """The one of which the fewest pods fit."""
    need: int
    """Of that resource, for each pod."""
    pods: int
    total: int
    """On all the eligible nodes together."""
    most: int
    """On any one node."""
    fitting: int
    eligible: int
    ruled_out: tuple[tuple[Mismatch, int], ...]
    """The commonest reasons that nodes are out, each with its number of nodes."""
    need_in_all: int = 0
    """Of that resource, for all the roles of a gang."""
    total_for_all: int = 0
    """On the nodes that any of those roles may use."""
    is_about_all_roles: bool = False
    """Each role fits alone, and only together they do not. `need` is then that of the largest pod."""
    is_offered: bool = True
    """False if no node at all has any of the resource."""
    offered_instead: tuple[tuple[str, int], ...] = ()
    """Resources of a similar name, each with the amount that the nodes have."""
    must_preempt: bool = False
    """It fits only once pods of lower priority, which would never leave, are evicted."""


class NoNode(Reason):
    cause: ClassVar[Cause] = "nodes"
    facts: NodeFacts | None = None
    """None when all that is known is that the scheduler refused the pods."""

    @property
    def is_lack_of_room(self) -> bool:
        return self.facts is not None and self.facts.problem != "outage"


class ExceedsQuota(Reason):
    cause: ClassVar[Cause] = "exceeds-quota"
    excess: tuple[Shortage, ...] = ()
    note: Phrase | None = None


class NamespaceNotAllowed(Reason):
    cause: ClassVar[Cause] = "namespace-not-allowed"


class NoFlavor(Reason):
    cause: ClassVar[Cause] = "no-flavor"
    flavors: tuple[tuple[str, Mismatch | None], ...] = ()
    """Each with what rules it out, which is None when only a message named the flavor."""


class ResourceNotCovered(Reason):
    cause: ClassVar[Cause] = "resource-not-covered"
    resource: str


class OutOfBounds(Reason):
    """A LimitRange, or the container's own limit, forbids the request."""

    cause: ClassVar[Cause] = "invalid-request"
    violation: Violation


class Rejected(Reason):
    cause: ClassVar[Cause] = "invalid-request"
    message: str
    """The controller's own words."""


class MissingReference(Reason):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "missing-reference"
    stops_its_pods: ClassVar[bool] = True
    noun: str
    namespace: str
    name: str
    nearest: str


class QueueMissing(Reason):
    cause: ClassVar[Cause] = "queue-missing"
    nearest: str = ""
    named_by: str = ""
    """The queue that leads to the missing one, if it is not the job that names it."""


class QueueStopped(Reason):
    cause: ClassVar[Cause] = "queue-stopped"
    state: str = ""


class QueueInactive(Reason):
    cause: ClassVar[Cause] = "queue-inactive"
    why: str = ""
    """The controller's own words, or else a Phrase."""


class CheckFacts(Record, kw_only=True):
    """About one of the controllers that must agree before a job starts."""

    name: str
    purpose: Phrase | None
    """What it does, to follow the word "which". None if that is not known."""
    message: str
    """Its last words about the job."""
    time: float
    """When it said them. 0 if they are about an earlier attempt."""
    retries: int
    """How many attempts it has turned down."""
    fault: str | None
    """Why it is not at work at all, in its own words. None while it is."""


class Deactivated(Reason):
    cause: ClassVar[Cause] = "deactivated"
    message: str = ""
    """The controller's own words."""
    checks: tuple[CheckFacts, ...] = ()
    """Those that rejected it."""


class AdmissionCheck(Reason):
    cause: ClassVar[Cause] = "admission-check"
    checks: tuple[str, ...] = ()
    """Those of which only the name is known, and which the job must pass before it gets any quota."""
    pending: tuple[CheckFacts, ...] = ()
    """Those that it waits for while it holds its quota."""
    offered_to: tuple[str, ...] = ()
    """The other clusters that may take the job."""
    taken_by: str = ""


class Backoff(Reason):
    """After an eviction."""

    cause: ClassVar[Cause] = "backoff"
    until: float = 0
    why: Phrase | None = None
    checks: tuple[CheckFacts, ...] = ()
    """Those that asked for another attempt."""


class RetryingFailedPod(Reason):
    cause: ClassVar[Cause] = "backoff"


class Preempting(Reason, kw_only=True):
    """Its victims are the finding's blockers."""

    cause: ClassVar[Cause] = "preempting"
    note: Phrase | None = None
    """A sentence on the rule that decides it."""


class Scaling(Reason):
    cause: ClassVar[Cause] = "scaling"


class Starting(Reason):
    """Nothing is in its way."""

    cause: ClassVar[Cause] = "starting"
    clear_since: float = 0
    """The latest moment at which something may still have been in its way."""
    note: Phrase | None = None
    """What to add if it stalls."""


class Stalled(Reason):
    """It has been starting for too long."""

    cause: ClassVar[Cause] = "stalled"
    clear_since: float
    note: Phrase | None = None


class Unreadable(Reason):
    """The finding's doubt says what."""

    cause: ClassVar[Cause] = "unreadable"


class Unmodelled(Reason):
    """The finding's doubt says what."""

    cause: ClassVar[Cause] = "unmodelled"


class Loading(Reason):
    cause: ClassVar[Cause] = "loading"


def queue_missing(name: str, existing: Iterable[str]) -> QueueMissing:
    """Where there is only one queue, that is the one that was meant."""
    names = list(existing)
    return QueueMissing(nearest=names[0] if len(names) == 1 else nearest_name(name, names))
