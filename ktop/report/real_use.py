"""What pods really use, where the cluster has metrics, against what they reserve."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts, total
from ktop.monitor.picture import JobView, Picture
from ktop.report import units


class _Measurement(NamedTuple):
    reserved: Amounts
    used: Amounts


def pods_of(views: Iterable[JobView]) -> Iterator[Pod]:
    return (pod for view in views for pod in view.job.members.pods)


def _measurements(picture: Picture, pods: Iterable[Pod]) -> Iterator[_Measurement]:
    if not picture.using:
        return  # Most clusters have no metrics, and this spares a pass over every pod.
    for pod in pods:
        used = picture.using.get((pod.meta.namespace, pod.meta.name))
        if used and pod.live:
            yield _Measurement(pod.shape.requests, used)


def real_use(picture: Picture, pods: Iterable[Pod]) -> Amounts:
    return total((measurement.used, 1) for measurement in _measurements(picture, pods))


def reserved_and_used(picture: Picture, pods: Iterable[Pod]) -> str:
    """To compare like with like, it counts only the pods and the resources that are measured."""
    measurements = list(_measurements(picture, pods))
    if not measurements:
        return ""
    used = total((measurement.used, 1) for measurement in measurements)
    requested = total((measurement.reserved, 1) for measurement in measurements)
    reserved = {resource: amount for resource, amount in requested.items() if resource in used}
    return f"Reserved {units.amounts(reserved) or 'nothing'}; using {units.amounts(used) or 'nothing'}."
