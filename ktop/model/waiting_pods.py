"""The labels and volume claims of a job's unplaced pods. Shapes leave both out, since they differ from job to job."""

from itertools import count
from typing import NamedTuple

from ktop.kube.meta import Labels
from ktop.kube.owner import PodSet
from ktop.kube.pod import Pod
from ktop.kube.volumes import VOLUME_CLAIMS, Storage
from ktop.model.job import Job, ReplicaStatus

# The labels that each kind's controller adds to its pods: those with the job's name, and those with a value that no
# other job has.
_NAME_LABELS = {
    ("batch", "Job"): ("job-name", "batch.kubernetes.io/job-name"),
    ("batch.volcano.sh", "Job"): ("volcano.sh/job-name",),
    ("jobset.x-k8s.io", "JobSet"): ("jobset.sigs.k8s.io/jobset-name",),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): ("leaderworkerset.sigs.k8s.io/name",),
    ("ray.io", "RayCluster"): ("ray.io/cluster",),
}
_KUBEFLOW_NAME_LABELS = ("training.kubeflow.org/job-name",)
_UNIQUE_LABELS = {
    ("batch", "Job"): ("controller-uid", "batch.kubernetes.io/controller-uid"),
    ("apps", "Deployment"): ("pod-template-hash",),
    ("apps", "StatefulSet"): ("controller-revision-hash",),
}


class NeededClaim(NamedTuple):
    name: str
    """Empty while its name cannot be known."""
    storage: Storage | None = None
    """What it will ask for, if a controller makes it."""


class WaitingPod(NamedTuple):
    labels: Labels
    claims: tuple[NeededClaim, ...]
    exists: bool
    """False for one that is known only from its template."""

    @property
    def speaks_for_its_siblings(self) -> bool:
        """Whether they have the same claims, or claims that are all alike."""
        return not self.exists and not any(claim.name and claim.storage for claim in self.claims)


def uses_claims(job: Job) -> bool:
    return (
        any(reference.kind is VOLUME_CLAIMS for reference in job.references)
        or any(replicas.shape.ephemeral_claims for replicas in job.replicas)
        or any(pod_set.claim_templates for pod_set in job.pod_sets)
    )


def waiting_pods(job: Job, replicas: ReplicaStatus) -> list[WaitingPod]:
    """Those that exist, or else the next one to be created."""
    if replicas.placed >= replicas.count:
        return []
    pods = pods_of(job, replicas)
    if unplaced := [pod for pod in pods if not pod.node][: replicas.created - replicas.placed]:
        return [WaitingPod(pod.meta.labels, _claims_of(pod), exists=True) for pod in unplaced]
    return [next_pod(job, replicas)]


def next_pod(job: Job, replicas: ReplicaStatus) -> WaitingPod:
    pod_set = next((each for each in job.pod_sets if each.name == replicas.name), None)
    if pod_set is None and len(job.pod_sets) == 1:
        pod_set = job.pod_sets[0]
    claims = [NeededClaim("", template.storage) for template in replicas.shape.ephemeral_claims]
    if pod_set:
        claims += _claims_in_template(job, pod_set)
    siblings = pods_of(job, replicas)
    labels = siblings[-1].meta.labels if siblings else _labels_in_template(job, pod_set)
    return WaitingPod(labels, tuple(claims), exists=False)


def pods_of(job: Job, replicas: ReplicaStatus) -> list[Pod]:
    """With those of its other replicas, where nothing tells them apart."""
    pods = [pod for pod in job.members.pods if pod.live and not pod.meta.deleting]
    if len(job.replicas) == 1:
        return pods
    role_labels = job.members.kind.role_labels if job.members.kind else ()
    if role_labels and replicas.name:
        return [pod for pod in pods if replicas.name in map(pod.meta.tag, role_labels)]
    shape = replicas.shape
    return [pod for pod in pods if pod.shape.containers == shape.containers and pod.shape.rules == shape.rules]


def _claims_of(pod: Pod) -> tuple[NeededClaim, ...]:
    made_for_it = {f"{pod.meta.name}-{template.name}": template.storage for template in pod.shape.ephemeral_claims}
    return tuple(NeededClaim(name, made_for_it.get(name)) for name in pod.claims)


def _name_of(job: Job) -> str:
    """A draft goes by its uid, and keeps the name in its manifest as a prefix."""
    owner = job.members.owner
    return owner.meta.prefix if job.draft and owner else job.name


def _claims_in_template(job: Job, pod_set: PodSet) -> list[NeededClaim]:
    claims = [NeededClaim(reference.name) for reference in pod_set.references if reference.kind is VOLUME_CLAIMS]
    if pod_set.claim_templates:
        taken = {pod.meta.name for pod in job.members.pods if pod.live}
        names = (f"{_name_of(job)}-{ordinal}" for ordinal in count(pod_set.first_ordinal))
        pod_name = next(name for name in names if name not in taken)
        claims += [NeededClaim(f"{each.name}-{pod_name}", each.storage) for each in pod_set.claim_templates]
    return claims


def _labels_in_template(job: Job, pod_set: PodSet | None) -> Labels:
    owner, kind = job.members.owner, job.members.kind
    labels = dict(pod_set.labels) if pod_set else {}
    if not labels and owner and len(job.pod_sets) == 1:
        # A pod from a manifest is drafted as a job that has the pod's labels and no template.
        labels = dict(owner.tags or (job.labels if job.draft else {}))
    group_and_kind = job.ref.group, job.ref.kind
    name_labels = _KUBEFLOW_NAME_LABELS if job.ref.group == "kubeflow.org" else _NAME_LABELS.get(group_and_kind, ())
    added = dict.fromkeys(name_labels, _name_of(job)) | dict.fromkeys(_UNIQUE_LABELS.get(group_and_kind, ()), job.uid)
    if kind and kind.role_labels and pod_set:
        labels[kind.role_labels[0]] = pod_set.name
    return added | labels
