"""Whatever owns pods, in one form, and how a kind of owner is declared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Condition, Labels, Message, Meta, Record, shared, true_condition
from ktop.kube.pod_spec import Template
from ktop.kube.references import Reference, references_in
from ktop.kube.selectors import Toleration
from ktop.kube.shape import Shape, shape_of
from ktop.kube.volumes import ClaimTemplate

Outcome = Literal["succeeded", "failed"]
PARALLELISM = "parallelism"
"""Stands for a lock's name where an engine limits how many jobs it runs at once."""


class PodSet(Record):
    name: str
    shape: Shape
    count: int
    """How many run at once."""
    minimum: int = 1
    runs: int | None = None
    """How many must succeed; None for pods that are replaced for ever."""
    references: tuple[Reference, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    """Kept only for pods with rules about other pods, so that the other pod sets of a sweep stay equal."""
    claim_templates: tuple[ClaimTemplate, ...] = ()
    """A StatefulSet's. Their claims are named after each pod's ordinal."""
    first_ordinal: int = 0
    annotations: tuple[tuple[str, str], ...] = ()
    """Those of its template that are about the set as a whole."""
    template_of: str = ""
    """The set whose template it is made from, if it has none of its own."""


class Ending(Record):
    outcome: Outcome
    time: float
    reason: str = ""
    refusal: str = ""
    """The API server's refusal of a pod, if the job failed because of one."""


class AwaitedLock(Record):
    name: str
    size: int | None = None
    """How many may hold it at once."""
    holders: tuple[str, ...] = ()
    """The names of the jobs that held it when the waiting one last tried."""


class Locks(Record):
    held: tuple[str, ...] = ()
    """By name, once for each place that the job has in a semaphore."""
    awaited: tuple[AwaitedLock, ...] = ()


class Owner(Record):
    meta: Meta
    pod_sets: tuple[PodSet, ...] = ()
    tags: Labels = {}
    """The labels and annotations of its pod templates."""
    suspended: bool = False
    ending: Ending | None = None
    started: float = 0
    deadline: int | None = None
    active: int | None = None
    ready: int | None = None
    succeeded: int = 0
    cleans_up: bool = False
    refusal: Message | None = None
    priority_class: str = ""
    queue: str = ""
    gang: int = 0
    managed_by: str = ""
    edited: float = 0
    """For an owner whose template can change."""
    is_pending: bool = False
    """Its status says that it has not begun, whatever its start time."""
    locks: Locks = Locks()
    given_up: int = 0
    """How many of its runs will not be tried, or not again."""
    needs_every_pod: bool = False
    """No work begins until all the pods beneath it run, whatever their own owners would accept."""
    earlier_steps: tuple[str, ...] = ()
    """The names of the pod sets that must have ended before another begins."""
    has_independent_pods: bool = False
    """Each one ends whatever becomes of the others."""
    creates_in_order: bool = False
    """It creates a pod only once all the earlier ones are ready."""
    keeps_pods: bool | None = None
    """Whether its pods go on running for good once it has ended. None if it does not say."""


@dataclass(frozen=True, eq=False)
class OwnerKind(Kind[Owner]):
    ends: bool | None = True
    role_labels: tuple[str, ...] = ()
    """The pod labels that name the set of a pod, best first."""
    together: bool = False
    """It makes no progress until the minimum of every set runs."""
    delegates: bool = False
    """Its pods come from the owners that it creates."""
    retries_slowly: bool = False
    """Its controller backs off for up to 1,000 s between attempts to create a pod, where a Job's waits 60 s."""
    creates_claims: bool = False
    """Its controller can create volume claims, so one that its template names need not exist yet."""
    suspend_field: tuple[str, ...] = ()


def owner_kind(
    group: str, name: str, wire: type, read: Callable[[Any, Meta], Owner], plural: str = "", **traits: Any
) -> OwnerKind:
    return OwnerKind(
        group=group,
        name=name,
        plural=plural or f"{name.lower()}s",
        wire=wire,
        read=read,
        gives=f"the size and outcome of {name}s that have no pod",
        role="part",
        bulky=True,
        refers_to=lambda owner: ("nodes", "pods") if owner.active else ("nodes",),
        **traits,
    )


def pod_set(name: str, template: Template, count: int, minimum: int = 1, runs: int | None = None) -> PodSet:
    labels = template.metadata.labels
    spec = template.spec
    if spec.node_name:  # No scheduler sees such a pod, and the kubelet minds only NoExecute.
        spec = replace(spec, tolerations=(*spec.tolerations, Toleration(operator="Exists", effect="NoSchedule")))
    shape = shape_of(spec, labels)
    return PodSet(
        name=name,
        shape=shape,
        count=count,
        minimum=min(minimum, count),
        runs=runs,
        references=references_in(template.spec),
        labels=tuple(labels.items()) if shape.rules else (),
        annotations=pod_set_annotations(template.metadata.annotations),
    )


def pod_set_annotations(annotations: Labels) -> tuple[tuple[str, str], ...]:
    """Any others often differ from job to job, and would keep jobs of one shape from sharing their pod sets."""
    return tuple((key, value) for key, value in annotations.items() if "/podset-" in key)


def tags_of(templates: Iterable[Template]) -> Labels:
    tags: dict[str, str] = {}
    for template in templates:
        tags |= template.metadata.annotations | template.metadata.labels
    # A Job's name and uid are each there twice.
    return {key: shared(value) for key, value in tags.items()}


def ending_of(conditions: tuple[Condition, ...]) -> Ending | None:
    if failed := true_condition(conditions, "Failed"):
        return Ending("failed", failed.time, failed.reason)
    done = true_condition(conditions, "Complete", "Completed", "Succeeded")
    return Ending("succeeded", done.time) if done else None
