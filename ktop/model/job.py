"""A job: what the user submitted, however many objects it is made of."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ktop.kube.event import Event
from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Labels, Message, Record, Ref, Stored
from ktop.kube.owner import Ending, Locks, Outcome, Owner, OwnerKind, PodSet
from ktop.kube.pod import ENDLESS_TROUBLE, Failure, Pod
from ktop.kube.pod_groups import PodGroup
from ktop.kube.quantity import Amounts
from ktop.kube.references import GroupReference, Reference
from ktop.kube.selectors import Requirement, Toleration
from ktop.kube.shape import PodBatch, Shape

DRAFT = "draft:"
"""The start of the uid of every job that is not submitted."""
State = Literal["waiting", "partial", "running", "finished"]


class Eviction(Record):
    time: float
    reason: str
    text: str
    preempted: bool = False
    by: str = ""
    """The uid of the preemptor, or of an object that is part of it."""


class Reservation(Record):
    resource: str
    flavor: str
    amount: int


class AdmissionStatus(Record):
    """What a queueing system's own objects say about a job."""

    system: str
    queue: str
    """As the user named it."""
    queued: bool = False
    admitted: float = 0
    reserves_quota: bool = True
    """False for a system that charges a pod only once it has a node."""
    running: bool = False
    """The system says that its pods are placed, which counts when they cannot be seen."""
    message: Message | None = None
    is_refused: bool = False
    """The message turns the job down, and does not merely note that it waits."""
    eviction: Eviction | None = None
    ending: Ending | None = None
    deadline: float = 0
    pod_sets: tuple[PodSet, ...] = ()
    gang: int = 0
    gang_roles: Mapping[str, int] = {}
    tolerations: tuple[Toleration, ...] = ()
    """Those that admission may yet add to its pods."""
    node_requirements: tuple[Requirement, ...] = ()
    """The system places its pods only on nodes that meet these, although the pods do not say so."""
    unstated_requests: Amounts = {}
    """What all its pods ask of the system beside their requests, such as parts of GPUs."""
    provisions_nodes: bool = False
    """The system has nodes made for the job before it lets it through."""
    flavors: tuple[tuple[str, str], ...] = ()
    """Each resource with the flavor in which the job got it. Its pods may have got one resource in several."""
    reserved: tuple[Reservation, ...] = ()
    """The quota that it holds now, if the system has flavors."""
    worker_cluster: str = ""
    """The other cluster that took the job, if the system sends jobs to others."""
    conditions: tuple[Condition, ...] = ()
    alias: Ref | None = None
    references: tuple[Reference, ...] = ()
    """Objects that must exist before the system takes the job."""
    priority: int | None = None
    """By which the system orders and preempts it, which need not be that of its pods. None if unknown."""
    priority_class: str = ""
    device_names: tuple[tuple[str, str], ...] = ()
    """Resources of the job's devices, each with the other name under which the system counts it."""
    timed_pods: tuple[str, ...] = ()
    """The uids of the pods that the system will evict when a timer runs out."""
    runs_elsewhere: bool = False
    """The system sends its pods to another cluster, even if no `managedBy` says so."""


class ReplicaStatus(Record):
    """Pods of one shape that the job wants now, and how far they have come."""

    name: str
    shape: Shape
    count: int
    minimum: int
    created: int = 0
    placed: int = 0
    gated: int = 0
    guessed: bool = False
    """The shape comes from a refusal, which names only some of its resources, or is not known at all."""


class NextPods(NamedTuple):
    needed: tuple[PodBatch, ...]
    """The fewest further pods that let the job go on."""
    minimum: tuple[PodBatch, ...]
    """The fewest that it accepts in all, with those that it already has."""


Stage = Literal["created", "placed"]


def _lacking_for_minimum(replicas: Sequence[ReplicaStatus], stage: Stage) -> NextPods | None:
    lacking = (PodBatch(each.shape, min(each.minimum, each.count) - getattr(each, stage)) for each in replicas)
    if not (needed := tuple(batch for batch in lacking if batch.pods > 0)):
        return None
    return NextPods(needed, tuple(PodBatch(each.shape, each.minimum) for each in replicas if each.minimum))


class Gang(Record):
    """The pods that name one pod group, of whichever job. They are counted only if it needs more than one."""

    reference: GroupReference
    group: PodGroup | None
    """None if it does not exist, or cannot be read."""
    minimum: int
    wanted: int = 0
    created: int = 0
    placed: int = 0
    is_size_stated: bool = False
    """Owners say how many pods it has, so no more will come."""
    is_shared: bool = False
    """It has pods of several jobs."""
    lacking_pods: tuple[str, ...] = ()
    """The uids of its jobs that have yet to create some."""
    replicas: tuple[ReplicaStatus, ...] = ()
    """What it needs together. Empty if it is exactly one job, whose own replicas then say that."""

    @property
    def name(self) -> str:
        return "/".join(self.reference.names)


class Family(NamedTuple):
    namespace: str
    user: str
    name: str
    size: tuple[Any, ...] = ()


class Members(Record):
    """The objects behind a job. They change far more often than anything that a system judges."""

    kind: OwnerKind | None = None
    owner: Owner | None = None
    pods: tuple[Pod, ...] = ()
    events: tuple[Event, ...] = ()
    others: tuple[tuple[Kind[Any], Stored], ...] = ()


class Job(Record):
    ref: Ref
    namespace: str
    labels: Labels
    user: str
    family: Family
    ends: bool | None
    state: State
    outcome: Outcome | None
    trouble: str
    """A reason such as OOMKilled. For a job that failed after a refusal, a colon and that refusal follow."""
    failure: Failure | None
    """Of its newest pod in which a container failed, even if that was retried."""
    suspended: bool
    created: float
    since: float
    started: float
    """When a container of its present run first ran; 0 if none has."""
    finished: float
    deadline: float
    """When it will be stopped; 0 if never."""
    time_limit: int
    last_failure: float
    progress: tuple[int, int] | None
    pod_sets: tuple[PodSet, ...]
    requests: Amounts
    replicas: tuple[ReplicaStatus, ...]
    together: bool
    live: tuple[PodBatch, ...]
    """Its pods that have not ended, wanted or not."""
    gates: tuple[str, ...]
    refusal: Message | None
    unschedulable: Message | None
    scale_up: Message | None
    nominated: bool
    eviction: Eviction | None
    admissions: tuple[AdmissionStatus, ...]
    system_objects: tuple[Any, ...]
    """The queueing systems' own objects for it."""
    runs_elsewhere: bool
    """Its pods go to another cluster, so this one's quotas and nodes say nothing of them."""
    draft: bool
    """It comes from a manifest, and has not been submitted."""
    members: Members
    references: tuple[Reference, ...] = ()
    """The named objects without which its next pods cannot run."""
    locks: Locks = Locks()
    awaited_tasks: tuple[str, ...] = ()
    """The uids of the jobs that it has launched and that have not ended, if none of them has a pod on a node."""
    gangs: tuple[Gang, ...] = ()
    """The pod groups that its pods name, where no queueing system places them."""

    @property
    def uid(self) -> str:
        return self.ref.uid

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def waits(self) -> bool:
        return self.state == "waiting" or self.state == "partial"

    @property
    def queued(self) -> bool:
        return any(admission.queued for admission in self.admissions)

    @property
    def admitted(self) -> float:
        """When a queueing system last let it through; 0 if none has."""
        return max((admission.admitted for admission in self.admissions), default=0)

    @property
    def pod_count(self) -> int:
        """How many pods it runs at once, at its full size."""
        return sum(pod_set.count for pod_set in self.pod_sets)

    @property
    def placed_pods(self) -> list[Pod]:
        """Those that hold room on a node."""
        return [pod for pod in self.members.pods if pod.node and pod.live]

    @property
    def retries_slowly(self) -> bool:
        return self.members.kind is not None and self.members.kind.retries_slowly

    @property
    def lacks_pods(self) -> bool:
        return any(each.created < each.count for each in self.replicas)

    @property
    def lacks_its_minimum(self) -> bool:
        return any(each.created < min(each.minimum, each.count) for each in self.replicas)

    @property
    def has_unplaced_pods(self) -> bool:
        return any(each.placed + each.gated < each.created for each in self.replicas)

    @property
    def worker_cluster(self) -> str:
        return next((each.worker_cluster for each in self.admissions if each.worker_cluster), "")

    @property
    def demand(self) -> Hashable:
        """Equal for jobs whose next pods are the same."""
        return self.replicas, self.together, tuple(gang.replicas for gang in self.gangs)

    def admission(self, system: str) -> AdmissionStatus | None:
        return next((admission for admission in self.admissions if admission.system == system), None)

    def stays(self, cannot_run: bool = False) -> bool:
        """Whether room that it takes is never given back."""
        owner = self.members.owner
        if self.state == "finished":
            is_cleaned_up = owner is not None and (owner.cleans_up or owner.keeps_pods is False)
            return not is_cleaned_up and any(pod.live and not pod.meta.deleting for pod in self.members.pods)
        if self.ends is False or (owner and owner.keeps_pods and not self.admissions):
            return True
        # The kubelet fails a pod at its own deadline even if it never ran, and that counts against a backoff limit.
        is_retried_for_ever = self.trouble in ENDLESS_TROUBLE and not all(batch.shape.deadline for batch in self.live)
        return not self.time_limit and (cannot_run or is_retried_for_ever)

    def next_pods(self, stage: Stage) -> tuple[NextPods, ...]:
        """Its gangs are placed whole, with the pods of other jobs in them, but each job creates only its own."""
        own = self._own_next_pods(stage)
        of_gangs = [pods for gang in self.gangs if (pods := _lacking_for_minimum(gang.replicas, stage))]
        if not (own and of_gangs):
            return own
        if stage == "placed":
            return (*of_gangs, *own)
        return tuple(NextPods(pods.needed, of_gangs[0].minimum) for pods in own)

    def _own_next_pods(self, stage: Stage) -> tuple[NextPods, ...]:
        """A gang needs all of its minimum together. Any other job runs in waves, so each shape needs only one pod."""
        if self.together and (lacking := _lacking_for_minimum(self.replicas, stage)):
            return (lacking,)
        incomplete = (replicas for replicas in self.replicas if getattr(replicas, stage) < replicas.count)
        single_pods = dict.fromkeys((PodBatch(each.shape, 1),) for each in incomplete)
        return tuple(NextPods(pod, pod) for pod in single_pods)
