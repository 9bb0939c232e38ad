"""Volcano's own kind of Job, read as an owner of pods."""

from msgspec import field
from msgspec.structs import replace

from ktop.kube.meta import Meta, Object, Timestamp, Wire, seconds
from ktop.kube.owner import Ending, Outcome, Owner, PodSet, owner_kind, pod_set, tags_of
from ktop.kube.pod_spec import Template
from ktop.systems.volcano.names import BATCH_GROUP, DEFAULT_QUEUE, SCHEDULER_NAME

_OUTCOME_BY_PHASE: dict[str, Outcome] = {
    "Completed": "succeeded",
    "Completing": "succeeded",
    "Failed": "failed",
    "Terminated": "failed",
    "Terminating": "failed",
}


class DependsOn(Wire):
    name: tuple[str, ...] = ()


class Task(Wire):
    name: str = ""
    replicas: int = 0
    min_available: int | None = None
    depends_on: DependsOn | None = None
    template: Template = field(default_factory=Template)


class JobSpec(Wire):
    queue: str = ""
    min_available: int = 0
    priority_class_name: str = ""
    scheduler_name: str = ""
    ttl_seconds_after_finished: int | None = None
    tasks: tuple[Task, ...] = ()


class JobState(Wire):
    phase: str = ""
    reason: str = ""
    last_transition_time: Timestamp = None


class JobStatus(Wire):
    state: JobState = field(default_factory=JobState)
    pending: int = 0
    running: int = 0


class JobObject(Object):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)


class VolcanoJob(Owner):
    dependent_tasks: tuple[str, ...] = ()
    """Those whose pods are created only once the pods of another task run."""


def _pod_set(job: JobSpec, task: Task, index: int) -> PodSet:
    # Volcano's webhook gives the same name to a task that has none.
    name = task.name or f"default{index}"
    pods = pod_set(name, task.template, task.replicas, runs=task.replicas)
    if task.template.spec.scheduler_name or job.scheduler_name == "default-scheduler":
        return pods
    # The job controller sends the pods to the job's scheduler, unless their template names another.
    return replace(pods, shape=pods.shape.changed(scheduler=job.scheduler_name or SCHEDULER_NAME))


def _min_available(spec: JobSpec) -> int:
    if spec.min_available:
        return spec.min_available
    return sum(task.replicas if task.min_available is None else task.min_available for task in spec.tasks)


def _ending(state: JobState) -> Ending | None:
    outcome = _OUTCOME_BY_PHASE.get(state.phase)
    return Ending(outcome, seconds(state.last_transition_time), state.reason) if outcome else None


def _read_job(wire: JobObject, meta: Meta) -> Owner:
    spec, status = wire.spec, wire.status
    return VolcanoJob(
        meta=meta,
        pod_sets=tuple(_pod_set(spec, task, index) for index, task in enumerate(spec.tasks)),
        tags=tags_of(task.template for task in spec.tasks),
        suspended=status.state.phase in ("Aborting", "Aborted"),
        ending=_ending(status.state),
        active=status.pending + status.running,
        ready=status.running,
        cleans_up=spec.ttl_seconds_after_finished is not None,
        priority_class=spec.priority_class_name,
        queue=spec.queue or DEFAULT_QUEUE,
        gang=_min_available(spec),
        dependent_tasks=tuple(task.name for task in spec.tasks if task.depends_on and task.depends_on.name),
    )


JOBS = owner_kind(
    group=BATCH_GROUP,
    name="Job",
    wire=JobObject,
    read=_read_job,
    role_labels=("volcano.sh/task-spec",),
    short_names=("vcjob", "vj"),
)
