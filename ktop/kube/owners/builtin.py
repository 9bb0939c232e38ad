"""The owners that come with Kubernetes."""

import re

from msgspec import field
from msgspec.structs import replace

from ktop.kube.meta import Condition, Message, Meta, Object, Timestamp, TrackedMeta, Wire, seconds, true_condition
from ktop.kube.owner import Owner, PodSet, ending_of, pod_set, tags_of
from ktop.kube.pod_spec import Template, TemplateMeta
from ktop.kube.volumes import ClaimTemplate, ClaimTemplateSpec, read_storage


class JobSpec(Wire):
    template: Template = field(default_factory=Template)
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    suspend: bool = False
    managed_by: str = ""
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None

    def pods(self, name: str, copies: int = 1) -> PodSet:
        runs = self.parallelism if self.completions is None else self.completions
        return pod_set(name, self.template, min(self.parallelism, runs) * copies, runs=runs * copies)


class JobStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    start_time: Timestamp = None
    active: int = 0
    ready: int | None = None
    succeeded: int = 0
    failed_indexes: str = ""


class Job(Object):
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)


def _runs_given_up(spec: JobSpec, status: JobStatus, meta: Meta) -> int:
    is_deleted = meta.deleting and not spec.suspend
    is_ending = is_deleted or true_condition(status.conditions, "FailureTarget", "SuccessCriteriaMet")
    # Without a number of completions, the first pod to succeed shows that the work has run out.
    if is_ending or (spec.completions is None and status.succeeded):
        return max(0, (spec.completions or spec.parallelism) - status.succeeded)
    ranges = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", status.failed_indexes)
    return sum(int(last or first) - int(first) + 1 for first, last in ranges)


def read_job(wire: Job, meta: Meta) -> Owner:
    spec, status = wire.spec, wire.status
    return Owner(
        meta,
        (spec.pods("main"),),
        tags_of([spec.template]),
        suspended=spec.suspend,
        ending=ending_of(status.conditions),
        started=seconds(status.start_time),
        deadline=spec.active_deadline_seconds,
        active=status.active,
        ready=status.ready,
        succeeded=status.succeeded,
        given_up=_runs_given_up(spec, status, meta),
        has_independent_pods=spec.completion_mode == "NonIndexed",
        managed_by=spec.managed_by,
        cleans_up=spec.ttl_seconds_after_finished is not None,
    )


class JobTemplate(Wire):
    metadata: TemplateMeta = field(default_factory=TemplateMeta)
    spec: JobSpec = field(default_factory=JobSpec)


class CronJobSpec(Wire):
    job_template: JobTemplate = field(default_factory=JobTemplate)


class CronJob(Object):
    spec: CronJobSpec = field(default_factory=CronJobSpec)


def read_cron_job(wire: CronJob, meta: Meta) -> Owner:
    template = wire.spec.job_template
    labelled = Meta(meta.namespace, meta.name, meta.uid, labels={**meta.labels, **template.metadata.labels})
    return read_job(Job(wire.metadata, template.spec), labelled)


class Ordinals(Wire):
    start: int = 0


class ReplicatedSpec(Wire):
    template: Template = field(default_factory=Template)
    replicas: int = 1
    volume_claim_templates: tuple[ClaimTemplateSpec, ...] = ()
    ordinals: Ordinals = field(default_factory=Ordinals)
    pod_management_policy: str = ""


class ReplicatedStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    replicas: int = 0
    ready_replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0


class Replicated(Object):
    metadata: TrackedMeta
    spec: ReplicatedSpec = field(default_factory=ReplicatedSpec)
    status: ReplicatedStatus = field(default_factory=ReplicatedStatus)


def _replicated_pods(spec: ReplicatedSpec) -> PodSet:
    claims = tuple(ClaimTemplate(each.metadata.name, read_storage(each.spec)) for each in spec.volume_claim_templates)
    pods = pod_set("main", spec.template, spec.replicas)
    return replace(pods, claim_templates=claims, first_ordinal=spec.ordinals.start)


def read_replicated(wire: Replicated, meta: Meta) -> Owner:
    failure = true_condition(wire.status.conditions, "ReplicaFailure")
    return Owner(
        meta,
        (_replicated_pods(wire.spec),),
        tags_of([wire.spec.template]),
        active=wire.status.replicas,
        ready=wire.status.ready_replicas,
        refusal=Message("Kubernetes", failure.message, failure.time) if failure else None,
        edited=wire.metadata.edited,
        creates_in_order=wire.spec.pod_management_policy == "OrderedReady",
    )


def read_daemon_set(wire: Replicated, meta: Meta) -> Owner:
    pods = pod_set("main", wire.spec.template, wire.status.desired_number_scheduled)
    return Owner(meta, (pods,), active=wire.status.current_number_scheduled)
