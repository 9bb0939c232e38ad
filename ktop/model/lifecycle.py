"""How far a job has come, as its objects tell it: waiting, running or finished, and since when."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ktop.kube.event import Event
from ktop.kube.meta import Message, Meta, Ref, Stored, latest
from ktop.kube.owner import Ending, Outcome, Owner, OwnerKind, PodSet
from ktop.kube.owners import SERVICES
from ktop.kube.pod import Pod
from ktop.kube.refusal import refusal_in
from ktop.model.job import AdmissionStatus, Eviction, ReplicaStatus, State
from ktop.model.leaving import superseded_replica_sets

# What an eviction's reason or message calls it when another job takes the room.
_PREEMPTION_WORDS = ("preempt", "reclaim")
_MISSING_VOLUME_SOURCE = re.compile(r'(?:configmap|secret)s? "[^"]+" not found|references non-existent')
# Spark, for one, creates a pod's ConfigMap just after the pod.
_MOUNT_PATIENCE = 2 * 60
REFUSED = "Refused"
"""The trouble of a job that failed after a refusal, where its controller gives no reason."""


@dataclass
class Gathered:
    """The objects of one job, oldest first."""

    ref: Ref
    meta: Meta
    kind: OwnerKind | None
    top: Owner | None
    """None for a bare pod, and for an owner that ktop cannot read."""
    owners: list[Owner] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    system_objects: list[Stored] = field(default_factory=list)
    admissions: tuple[AdmissionStatus, ...] = ()
    tasks: list[Owner] = field(default_factory=list)
    """What it has launched, as a PipelineRun does TaskRuns. They are jobs of their own."""
    awaited_tasks: tuple[str, ...] = ()

    def add(self, record: Stored) -> None:
        if isinstance(record, Pod):
            self.pods.append(record)
        elif isinstance(record, Owner):
            self.owners.append(record)
        elif isinstance(record, Event):
            self.events.append(record)
        else:
            self.system_objects.append(record)

    @property
    def bare_pod(self) -> Pod | None:
        """The pod that the job is named after, if it has no owner."""
        return self.pods[0] if self.pods and self.pods[0].meta.uid == self.ref.uid else None

    @property
    def superseded(self) -> set[str]:
        if self.ref.kind != "Deployment":
            return set()
        return superseded_replica_sets(self.top, [each for each in self.owners if each is not self.top])

    @property
    def unplaced(self) -> list[Pod]:
        """The pods that it waits for."""
        superseded = self.superseded
        unplaced = (pod for pod in self.pods if not pod.node and pod.live)
        return [pod for pod in unplaced if not (pod.meta.owner and pod.meta.owner.uid in superseded)]

    @property
    def is_held_back(self) -> bool:
        return bool(self.top and self.top.suspended) or any(admission.queued for admission in self.admissions)


class Run(NamedTuple):
    """These become the fields of the same names in a Job."""

    state: State
    outcome: Outcome | None
    trouble: str
    eviction: Eviction | None
    since: float
    started: float
    finished: float
    deadline: float
    time_limit: int


class _TimeLimit(NamedTuple):
    counted_from: float
    """0 until its clock runs."""
    seconds: float


def run_of(found: Gathered, replicas: Sequence[ReplicaStatus], refusal: Message | None) -> Run:
    ending = _ending(found, replicas)
    state: State = "finished" if ending else _state(found, replicas)
    eviction = _eviction(found)
    started = _started(found, state, eviction)
    last_pod_end = max((pod.finished for pod in found.pods), default=0)
    finished = 0.0
    if ending:
        since = finished = ending.time or last_pod_end or found.meta.created
    elif state == "waiting":
        since = max(found.meta.created, last_pod_end, eviction.time if eviction else 0)
    else:
        since = _first_placed(found.pods) or started or found.meta.created
    limits = _time_limits(found, started)
    return Run(
        state=state,
        outcome=ending.outcome if ending else None,
        trouble=_trouble(found, ending, refusal),
        eviction=eviction,
        since=since,
        started=started,
        finished=finished,
        deadline=min((limit.counted_from + limit.seconds for limit in limits if limit.counted_from), default=0),
        time_limit=int(min((limit.seconds for limit in limits), default=0)),
    )


def _first_placed(pods: Sequence[Pod]) -> float:
    return min(
        (pod.placed for pod in pods if pod.placed and pod.phase != "Failed" and not pod.meta.deleting), default=0
    )


def _ending(found: Gathered, replicas: Sequence[ReplicaStatus]) -> Ending | None:
    if found.top:
        if not found.top.ending and not replicas and _has_all_its_completions(found, found.top):
            return Ending("succeeded", 0)
        return found.top.ending
    if any(pod.live for pod in found.pods):
        return None
    if ending := next((admission.ending for admission in found.admissions if admission.ending), None):
        return ending
    if found.pods and not replicas:
        # A driver kills its workers as it ends, so their phases say nothing of its outcome.
        last = found.bare_pod or max(found.pods, key=lambda pod: pod.finished)
        return Ending("succeeded" if last.phase == "Succeeded" else "failed", last.finished)
    return None


def _has_all_its_completions(found: Gathered, owner: Owner) -> bool:
    """For an owner that wants no more pods, in the moment before its controller says that it is complete."""
    if not found.kind or found.kind.delegates or owner.suspended or owner.given_up:
        return False
    return any(pods.runs for pods in owner.pod_sets) and bool(owner.succeeded or found.pods)


def _state(found: Gathered, replicas: Sequence[ReplicaStatus]) -> State:
    if replicas:
        placed = sum(each.placed for each in replicas)
        if not placed:
            return "waiting"
        return "partial" if placed < sum(each.count for each in replicas) else "running"
    # It wants nothing at this instant: its last pods are leaving, or it is between two steps.
    is_under_way = (
        any(pod.node for pod in found.pods)
        or any(admission.admitted for admission in found.admissions)
        or bool(found.top and found.top.started and not found.top.is_pending)
    )
    return "running" if is_under_way and not found.is_held_back else "waiting"


def ends(found: Gathered) -> bool | None:
    """False for a service, and None when nothing says."""
    if found.kind:
        return found.kind.ends
    if (found.ref.group, found.ref.kind) in SERVICES:
        return False
    # An operator often runs a Job to set its service up.
    done = {owner.meta.uid for owner in found.owners if owner.ending}
    pods = [pod for pod in found.pods if not (pod.meta.owner and pod.meta.owner.uid in done)] or found.pods
    if not pods:
        return None
    if all(pod.shape.deadline for pod in pods):
        return True
    return False if all(pod.shape.restarts_always for pod in pods) else None


def _started(found: Gathered, state: State, eviction: Eviction | None) -> float:
    if found.pods:
        # When a queue evicts a job, all of it starts afresh.
        was_requeued = any(admission.eviction for admission in found.admissions)
        not_before = eviction.time if eviction and was_requeued else 0
        return min((pod.started for pod in found.pods if pod.started and pod.started >= not_before), default=0)
    if state == "waiting":
        return 0
    admitted = max((admission.admitted for admission in found.admissions), default=0)
    return admitted or (found.top.started if found.top else 0)


def _time_limits(found: Gathered, started: float) -> list[_TimeLimit]:
    limits = [_TimeLimit(each.admitted, each.deadline) for each in found.admissions if each.deadline]
    owner = found.top or (found.owners[0] if len(found.owners) == 1 else None)
    if owner and owner.deadline:
        limits.append(_TimeLimit(0 if owner.suspended else owner.started, owner.deadline))
    elif not found.top and (found.bare_pod or len(found.pods) == 1) and found.pods[0].shape.deadline:
        limits.append(_TimeLimit(started, found.pods[0].shape.deadline))
    return limits


def _trouble(found: Gathered, ending: Ending | None, refusal: Message | None) -> str:
    pods = found.pods
    if not ending:
        of_a_pod = next((pod.trouble for pod in pods if pod.trouble and pod.live and not pod.meta.deleting), "")
        return of_a_pod or _failed_mount(found)
    if ending.outcome == "succeeded":
        return ""
    # Pods that were killed for a deadline have reasons of their own, which say nothing.
    if ending.reason != "DeadlineExceeded" and (of_a_pod := next((p.trouble for p in reversed(pods) if p.trouble), "")):
        return of_a_pod
    if fatal := _fatal_refusal(found, ending, refusal):
        return f"{ending.reason or REFUSED}: {fatal}"
    return ending.reason


def _failed_mount(found: Gathered) -> str:
    """Only an event tells of it, while the pod's status goes on saying ContainerCreating."""
    for event in found.events:
        if event.reason == "FailedMount" and event.meta.owner and _MISSING_VOLUME_SOURCE.search(event.text):
            for pod in found.pods:
                is_held_up = pod.meta.uid == event.meta.owner.uid and pod.phase == "Pending" and not pod.started
                if is_held_up and not pod.meta.deleting and event.time >= pod.placed + _MOUNT_PATIENCE:
                    return event.reason
    return ""


def _fatal_refusal(found: Gathered, ending: Ending, standing: Message | None) -> str:
    """The one that a status blames, or else one that no pod has followed."""
    for owner in (*found.owners, *found.tasks):
        if owner.ending and owner.ending.refusal:
            return owner.ending.refusal
    if not standing or ending.reason == "BackoffLimitExceeded":  # Only pods that ran count against that limit.
        return ""
    return refusal_in(standing.text)


def _eviction(found: Gathered) -> Eviction | None:
    if evictions := [admission.eviction for admission in found.admissions if admission.eviction]:
        return max(evictions, key=lambda eviction: eviction.time)
    if disruption := latest(pod.disruption for pod in found.pods):
        words = f"{disruption.author} {disruption.text}".lower()
        preempted = any(word in words for word in _PREEMPTION_WORDS)
        return Eviction(disruption.time, disruption.author, disruption.text, preempted)
    return None


def progress(owner: Owner | None, pod_sets: Sequence[PodSet]) -> tuple[int, int] | None:
    """Its completions so far and in all, if it runs in more than one wave."""
    if not owner or len(pod_sets) != 1:
        return None
    runs = pod_sets[0].runs
    return (owner.succeeded, runs) if runs and runs > pod_sets[0].count else None
