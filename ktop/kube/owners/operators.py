"""The owners that operators add: JobSet, Kubeflow, KubeRay and LeaderWorkerSet."""

from msgspec import field
from msgspec.structs import replace

from ktop.kube.meta import Condition, Message, Meta, Object, Timestamp, Wire, seconds, true_condition
from ktop.kube.owner import Ending, Owner, PodSet, ending_of, pod_set, tags_of
from ktop.kube.owners.builtin import JobTemplate
from ktop.kube.pod_spec import Template
from ktop.kube.refusal import refusal_in


class Status(Wire):
    conditions: tuple[Condition, ...] = ()
    start_time: Timestamp = None


class DependsOn(Wire):
    name: str = ""
    status: str = ""


class ReplicatedJob(Wire):
    name: str = ""
    replicas: int = 1
    depends_on: tuple[DependsOn, ...] = ()
    template: JobTemplate = field(default_factory=JobTemplate)


class JobSetSpec(Wire):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    managed_by: str = ""
    suspend: bool = False
    ttl_seconds_after_finished: int | None = None


class JobSet(Object):
    spec: JobSetSpec = field(default_factory=JobSetSpec)
    status: Status = field(default_factory=Status)


def read_job_set(wire: JobSet, meta: Meta) -> Owner:
    jobs = wire.spec.replicated_jobs
    return Owner(
        meta,
        tuple(job.template.spec.pods(job.name, job.replicas) for job in jobs),
        tags_of(job.template.spec.template for job in jobs),
        managed_by=wire.spec.managed_by,
        suspended=wire.spec.suspend,
        ending=ending_of(wire.status.conditions),
        cleans_up=wire.spec.ttl_seconds_after_finished is not None,
        earlier_steps=tuple(each.name for job in jobs for each in job.depends_on if each.status == "Complete"),
    )


class Replicas(Wire):
    replicas: int = 1
    template: Template = field(default_factory=Template)


class SchedulingPolicy(Wire):
    min_available: int | None = None


class RunPolicy(Wire):
    scheduling_policy: SchedulingPolicy = field(default_factory=SchedulingPolicy)
    clean_pod_policy: str = ""
    managed_by: str = ""
    suspend: bool = False
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None


class ElasticPolicy(Wire):
    min_replicas: int | None = None


class KubeflowSpec(Wire):
    pytorch_replica_specs: dict[str, Replicas] = {}
    tf_replica_specs: dict[str, Replicas] = {}
    mpi_replica_specs: dict[str, Replicas] = {}
    xgb_replica_specs: dict[str, Replicas] = {}
    jax_replica_specs: dict[str, Replicas] = {}
    paddle_replica_specs: dict[str, Replicas] = {}
    run_policy: RunPolicy = field(default_factory=RunPolicy)
    elastic_policy: ElasticPolicy = field(default_factory=ElasticPolicy)
    enable_dynamic_worker: bool = False


class KubeflowJob(Object):
    spec: KubeflowSpec = field(default_factory=KubeflowSpec)
    status: Status = field(default_factory=Status)


def read_kubeflow(wire: KubeflowJob, meta: Meta) -> Owner:
    spec = wire.spec
    roles = spec.pytorch_replica_specs | spec.tf_replica_specs | spec.mpi_replica_specs
    roles |= spec.xgb_replica_specs | spec.jax_replica_specs | spec.paddle_replica_specs
    # Elastic Horovod has no policy of its own, and states its smallest size only for the scheduler.
    fewest_pods = spec.run_policy.scheduling_policy.min_available if spec.mpi_replica_specs else None
    fewest_pods = spec.elastic_policy.min_replicas or fewest_pods
    pod_sets = []
    for name, role in roles.items():
        minimum = role.replicas
        if name.lower() == "evaluator":  # Training does not wait for it.
            minimum = 0
        elif name.lower() == "worker" and spec.enable_dynamic_worker:
            minimum = 1
        elif name.lower() == "worker" and fewest_pods:
            minimum = max(0, fewest_pods - sum(other.replicas for other in roles.values() if other is not role))
        pod_sets.append(pod_set(name.lower(), role.template, role.replicas, minimum=minimum, runs=role.replicas))
    cleans_up = spec.run_policy.ttl_seconds_after_finished is not None
    # MPI's workers only wait for the launcher's commands, and so never exit.
    keeps_pods = spec.mpi_replica_specs and spec.run_policy.clean_pod_policy == "None" and not cleans_up
    return Owner(
        meta,
        tuple(pod_sets),
        tags_of(role.template for role in roles.values()),
        managed_by=spec.run_policy.managed_by,
        suspended=spec.run_policy.suspend,
        ending=ending_of(wire.status.conditions),
        started=seconds(wire.status.start_time),
        deadline=spec.run_policy.active_deadline_seconds,
        cleans_up=cleans_up,
        keeps_pods=True if keeps_pods else None,
    )


class TrainJob(Object):
    spec: RunPolicy = field(default_factory=RunPolicy)
    status: Status = field(default_factory=Status)


def read_train_job(wire: TrainJob, meta: Meta) -> Owner:
    """Its size lives in its runtime, so it comes from the JobSet or Workload made for it."""
    ending = ending_of(wire.status.conditions)
    return Owner(
        meta,
        managed_by=wire.spec.managed_by,
        suspended=wire.spec.suspend,
        ending=ending,
        deadline=wire.spec.active_deadline_seconds,
        needs_every_pod=True,
    )


class RayGroup(Wire):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int | None = None
    num_of_hosts: int = 1
    suspend: bool = False
    template: Template = field(default_factory=Template)

    def workers(self) -> PodSet:
        replicas = self.replicas if self.max_replicas is None else min(self.replicas, self.max_replicas)
        count = max(replicas, self.min_replicas) * self.num_of_hosts
        return pod_set(self.group_name, self.template, count, minimum=self.min_replicas * self.num_of_hosts)


class RayClusterSpec(Wire):
    head_group_spec: RayGroup = field(default_factory=RayGroup)
    worker_group_specs: tuple[RayGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    managed_by: str = ""
    suspend: bool = False

    def pod_sets(self) -> tuple[PodSet, ...]:
        workers = [group.workers() for group in self.worker_group_specs if not group.suspend]
        return (pod_set("headgroup", self.head_group_spec.template, 1), *workers)


class RayClusterStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    reason: str = ""
    """Before it had conditions, KubeRay put its last error here."""
    last_update_time: Timestamp = None

    def __post_init__(self) -> None:
        # A message may quote a container's last words, which must not reach a recording.
        self.reason = refusal_in(self.reason)
        for condition in self.conditions:
            condition.message = refusal_in(condition.message)

    def refusal(self) -> Message | None:
        failure = true_condition(self.conditions, "ReplicaFailure")
        if failure and failure.message:
            return Message("KubeRay", failure.message, failure.time)
        return Message("KubeRay", self.reason, seconds(self.last_update_time)) if self.reason else None


class RayCluster(Object):
    spec: RayClusterSpec = field(default_factory=RayClusterSpec)
    status: RayClusterStatus = field(default_factory=RayClusterStatus)


def read_ray_cluster(wire: RayCluster, meta: Meta) -> Owner:
    return Owner(
        meta,
        wire.spec.pod_sets(),
        tags_of([wire.spec.head_group_spec.template]),
        suspended=wire.spec.suspend,
        managed_by=wire.spec.managed_by,
        refusal=wire.status.refusal(),
    )


class RayJobSpec(RunPolicy):
    ray_cluster_spec: RayClusterSpec | None = None
    submission_mode: str = ""
    shutdown_after_job_finishes: bool = False
    deletion_strategy: Wire | None = None
    deletion_policy: Wire | str | None = None


class RayJobStatus(Wire):
    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""
    start_time: Timestamp = None
    end_time: Timestamp = None


class RayJob(Object):
    spec: RayJobSpec = field(default_factory=RayJobSpec)
    status: RayJobStatus = field(default_factory=RayJobStatus)


def read_ray_job(wire: RayJob, meta: Meta) -> Owner:
    spec, status, ending = wire.spec, wire.status, None
    if status.job_deployment_status in ("Complete", "Failed", "ValidationFailed"):
        worked = status.job_deployment_status == "Complete" and status.job_status != "FAILED"
        ending = Ending("succeeded" if worked else "failed", seconds(status.end_time), status.reason)
    cluster = spec.ray_cluster_spec
    # The API server fills in the mode. Earlier recordings lack it, and with it all that says how the cluster is run.
    is_described = bool(spec.submission_mode or not status.job_deployment_status)
    has_fixed_size = is_described and cluster is not None and not cluster.enable_in_tree_autoscaling
    keeps_pods = None
    if spec.shutdown_after_job_finishes:
        keeps_pods = False
    elif has_fixed_size and spec.deletion_strategy is None and spec.deletion_policy is None:
        keeps_pods = True
    return Owner(
        meta,
        cluster.pod_sets() if cluster else (),
        tags_of([cluster.head_group_spec.template] if cluster else []),
        managed_by=spec.managed_by,
        suspended=spec.suspend,
        ending=ending,
        started=seconds(status.start_time),
        deadline=spec.active_deadline_seconds,
        # KubeRay submits the job only once every worker that it wants is ready.
        needs_every_pod=has_fixed_size and status.job_deployment_status != "Running",
        keeps_pods=keeps_pods,
    )


class LeaderWorkerTemplate(Wire):
    size: int = 1
    leader_template: Template | None = None
    worker_template: Template = field(default_factory=Template)


class LeaderWorkerSpec(Wire):
    replicas: int = 1
    leader_worker_template: LeaderWorkerTemplate = field(default_factory=LeaderWorkerTemplate)


class LeaderWorkerSet(Object):
    spec: LeaderWorkerSpec = field(default_factory=LeaderWorkerSpec)


def read_leader_worker_set(wire: LeaderWorkerSet, meta: Meta) -> Owner:
    groups, group = wire.spec.replicas, wire.spec.leader_worker_template
    leader = pod_set("leader", group.leader_template or group.worker_template, groups)
    if not group.leader_template:
        leader = replace(leader, template_of="worker")
    workers = pod_set("worker", group.worker_template, groups * (group.size - 1), group.size - 1)
    return Owner(meta, (leader, workers), tags_of([group.worker_template]))
