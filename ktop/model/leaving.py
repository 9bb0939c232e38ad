"""The pods that give their room back, although their job as a whole never leaves."""

from collections.abc import Sequence

from ktop.kube.owner import Owner
from ktop.kube.owners import REPLICA_SETS
from ktop.kube.pod import Pod
from ktop.kube.quantity import beyond
from ktop.model.job import Job


def pods_that_leave(job: Job) -> list[Pod]:
    """Beside those that are being deleted."""
    if timed := {uid for admission in job.admissions for uid in admission.timed_pods}:
        return [pod for pod in job.members.pods if pod.meta.uid in timed and pod.live and not pod.meta.deleting]
    owner = job.members.owner
    if owner and owner.has_independent_pods and job.state != "finished" and not (job.together or job.gangs):
        return [pod for pod in job.members.pods if _works(pod)]
    return _replaced_in_a_rollout(job)


def superseded_replica_sets(deployment: Owner | None, replica_sets: Sequence[Owner]) -> set[str]:
    """The uids of those that ask what it no longer does. The pods that they still lack go once the new ones run."""
    if len(replica_sets) < 2 or not (deployment and deployment.pod_sets):
        return set()
    wanted = deployment.pod_sets[0]
    sets = {each.meta.uid: each.pod_sets[0] for each in replica_sets if each.pod_sets}
    old = {uid for uid, pods in sets.items() if (pods.shape, pods.references) != (wanted.shape, wanted.references)}
    return old if any(pods.count for uid, pods in sets.items() if uid not in old) else set()


def superseded_pods(job: Job) -> set[str]:
    """The uids of a Deployment's waiting pods that ask what it no longer does, so that no verdict is about them."""
    outdated = superseded_replica_sets(job.members.owner, _replica_sets_of(job))
    waiting = (pod.meta for pod in job.members.pods if not pod.node) if outdated else ()
    return {meta.uid for meta in waiting if meta.owner and meta.owner.uid in outdated}


def makes_its_own_room(job: Job) -> bool:
    """Whether a rollout is about to remove an old pod that is as large as any that waits."""
    if not (old := _replaced_in_a_rollout(job)):
        return False
    newest = job.members.pods[-1].meta.owner
    if not any(pod.meta.owner == newest for pod in job.placed_pods):
        return False  # With no new pod placed, none becomes ready.
    waiting = [each.shape for each in job.replicas if each.placed < each.count]
    return not any(beyond(shape.requests, old[0].shape.requests) for shape in waiting)


def _replica_sets_of(job: Job) -> list[Owner]:
    """Only a Deployment's."""
    if job.ref.kind != "Deployment":
        return []
    return [record for kind, record in job.members.others if kind is REPLICA_SETS and isinstance(record, Owner)]


def _works(pod: Pod) -> bool:
    return pod.phase == "Running" and not pod.trouble and not pod.meta.deleting


def _replaced_in_a_rollout(job: Job) -> list[Pod]:
    """A Deployment removes an old pod for each new one that becomes ready."""
    if len(_replica_sets_of(job)) < 2:
        return []
    pods = [pod for pod in job.members.pods if pod.live and not pod.meta.deleting]
    new = [pod for pod in pods if pod.meta.owner == pods[-1].meta.owner]
    old = [pod for pod in pods if pod.meta.owner != pods[-1].meta.owner and pod.node]
    return old[: sum(map(_is_coming_up, new))]


def _is_coming_up(pod: Pod) -> bool:
    is_well = not pod.trouble and not any(container.restarts for container in pod.containers)
    return is_well and not all(container.ready for container in pod.containers)
