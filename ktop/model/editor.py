"""How a system's own objects are changed in a what-if, and which changes may be worth trying for a job."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING, Any, NamedTuple

from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.patches import Document, Path
from ktop.kube.pod import Pod
from ktop.kube.requests import Write
from ktop.kube.shape import PodBatch, requests_of
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.placement import NodePool
from ktop.model.purposes import Purpose
from ktop.model.reasons import Preempting, Shortage
from ktop.model.store import Store

if TYPE_CHECKING:  # A system has an editor, so its module imports this one.
    from ktop.model.system import Judgement, KindAndRecord


class QuotaLine(NamedTuple):
    """One amount in the spec of a queue."""

    kind: Kind[Any]
    namespace: str
    name: str
    flavor: str
    resource: str
    amount: int | None
    """None where no limit is set."""

    @property
    def queue(self) -> str:
        """As `--quota` has it."""
        return "/".join(filter(None, (self.namespace, self.name, self.flavor)))


class Victim(NamedTuple):
    job: str
    pods: Sequence[Pod]


class Entrant(NamedTuple):
    """A job that every gate so far would let through at this moment."""

    job: Job
    """With its pods as those gates leave them."""
    finding: Finding | None = None
    """That of the gate which it has now reached."""
    victims: tuple[Victim, ...] = ()
    lost_to_chance_at: str = ""
    """A system that keeps no order, and where others may get the room first."""

    @property
    def needed(self) -> tuple[PodBatch, ...]:
        """The pods that must get a node for it to start."""
        return tuple(batch for pods in self.job.next_pods("placed") for batch in pods.needed)

    @property
    def wanted(self) -> tuple[PodBatch, ...]:
        """All of its pods that have no node."""
        unplaced = (PodBatch(each.shape, each.count - each.placed) for each in self.job.replicas)
        return tuple(batch for batch in unplaced if batch.pods > 0)


class Proposal(NamedTuple):
    """A change to an object's JSON that may help a job."""

    purpose: Purpose
    apply: Callable[[Document], None]
    target: "KindAndRecord | None" = None
    """An object that only an admin may change. None is the job itself."""


class Editor:
    """Each system with objects of its own to change has a subclass. Like its system, it keeps no state."""

    short_names: Mapping[str, Kind[Any]] = {}
    """As kubectl accepts them for the system's kinds."""

    # Changing a job. Each method that is given the job's JSON changes it in place.

    def queues_for(self, store: Store, job: Job) -> Sequence[str] | None:
        """All the queues that the job could name. None if they cannot be read."""
        return ()

    def set_queue(self, job: Job, document: Document, queue: str) -> None:
        raise NotImplementedError

    def priority_classes(self, job: Job) -> Kind[Any] | None:
        """The kind of class by which the system orders this job, if the job itself names one."""
        return None

    def set_priority_class(self, document: Document, name: str) -> None:
        raise NotImplementedError

    def follow_size(self, document: Document, before: int, after: int) -> None:
        """The job's number of pods has changed, and so may the size of a gang that it states for this system."""

    def mutable_fields(self, job: Job, fields: AbstractSet[Path]) -> AbstractSet[Path]:
        """Those of the waiting job that can be changed without submitting it again. `fields` are Kubernetes' own."""
        return fields

    # Playing the part of its controllers

    def withdrawn(self, store: Store, job: Job) -> Iterable["KindAndRecord"]:
        """What changes, apart from the use of its queues, when the job leaves them."""
        return ()

    def resubmitted(self, store: Store, before: Job, job: Job) -> Iterable["KindAndRecord"]:
        """Its new objects for a job that was deleted and submitted again, perhaps changed."""
        return ()

    def joined(self, store: Store, job: Job) -> Iterable["KindAndRecord"]:
        """What is out of date once the job has joined its queue."""
        return ()

    def settle_status(self, kind: Kind[Any], document: Document) -> None:
        """Writes into a patched object what its controller would."""

    def patched_in_place(self, old: Stored, new: Stored) -> Stored | None:
        """For a patch to one of its objects for a job: the result, if the job goes on as it is."""
        return None

    def evicted_by(self, record: Stored, jobs: Iterable[Job]) -> Iterable[Job]:
        """The jobs that it evicts once a queue is as given."""
        return ()

    def commanded(self, store: Store, write: Write) -> Iterable["KindAndRecord"]:
        """What its controller makes of a command for a queue."""
        return ()

    def let_through(
        self,
        store: Store,
        entrants: Sequence[Entrant],
        judgements: Mapping[str, "Judgement"],
        jobs: Mapping[str, Job],
        now: float,
    ) -> Iterator[Entrant]:
        """The entrants as they leave its gate. It has found nothing in the way of any one of them."""
        for entrant in entrants:
            if entrant.finding and isinstance(entrant.finding.reason, Preempting):
                victims = (Victim(uid, jobs[uid].members.pods) for uid in entrant.finding.blockers if uid in jobs)
                yield entrant._replace(victims=(*entrant.victims, *victims))
            else:
                yield entrant

    # Changing a quota

    def quota_lines(self, store: Store) -> Iterable[QuotaLine]:
        """All that can be set."""
        return ()

    def quota_patch(self, store: Store, line: QuotaLine, document: Document) -> Any:
        """The patch that sets the line's amount in the queue's JSON. Raises KtopError if the cluster refuses that."""
        raise NotImplementedError

    # Finding remedies. Whatever is proposed is tried before it is offered, so it need only be likely to help.

    def amount_held(self, store: Store, job: Job, holder: Job, shortage: Shortage) -> int:
        """How much `holder` has of what `job` is short of."""
        return requests_of(holder.live).get(shortage.resource, 0)

    def amount_wanted(self, store: Store, job: Job, rival: Job, shortage: Shortage) -> int:
        """How much more `rival` would take of what `job` is short of."""
        return requests_of(Entrant(rival).wanted).get(shortage.resource, 0)

    def quotas_for(
        self, store: Store, job: Job, finding: Finding, shortage: Shortage
    ) -> Sequence[tuple[QuotaLine, int]]:
        """The quotas to raise, in order, each with the new amount that makes up for the shortage."""
        return ()

    def pools_for(self, store: Store, job: Job) -> Mapping[str, NodePool]:
        """The flavors that the job's queue could give it."""
        return {}

    def nodes_meant_by(self, finding: Finding) -> Sequence[str]:
        """Where it comes closest to fitting, for a reason of the system's own that is about the nodes."""
        return ()

    def proposals(self, store: Store, job: Job, finding: Finding) -> Iterable[Proposal]:
        """For what only this system can hold against a job."""
        return ()
