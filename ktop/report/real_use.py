"""What pods really use, where the cluster has metrics, against what they reserve."""

from collections.abc import Iterable, Iterator

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, total
from ktop.model.job import Job
from ktop.monitor.picture import Picture
from ktop.report import units


def pods_of(jobs: Iterable[Job]) -> Iterator[Pod]:
    return (pod for job in jobs for pod in job.members.pods)


def _measured(picture: Picture, pods: Iterable[Pod]) -> list[tuple[Pod, Amounts]]:
    return [
        (pod, use)
        for pod in (pods if picture.using else ())
        if pod.live and (use := picture.using.get((pod.meta.namespace, pod.meta.name)))
    ]


def real_use(picture: Picture, pods: Iterable[Pod]) -> Amounts:
    return total((use, 1) for _, use in _measured(picture, pods))


def reserved_and_used(picture: Picture, pods: Iterable[Pod]) -> str:
    """Like with like: only the pods and the resources that are measured."""
    if not (measured := _measured(picture, pods)):
        return ""
    used = total((use, 1) for _, use in measured)
    reserved = {r: a for r, a in total((pod.shape.requests, 1) for pod, _ in measured).items() if r in used}
    return f"Reserved {units.amounts(reserved) or 'nothing'}; using {units.amounts(used) or 'nothing'}."
