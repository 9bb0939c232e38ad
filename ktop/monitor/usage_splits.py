"""Divides a job's usage by something that can differ between its pods: their GPU model, or their flavor."""

from collections.abc import Hashable

from ktop.kube.accelerators import is_accelerator, may_hold_accelerators
from ktop.kube.meta import Labels, Stored
from ktop.kube.node import Node
from ktop.kube.pod import Pod
from ktop.kube.selectors import equalities
from ktop.kube.shape import Shape
from ktop.kube.topology import accelerator_model
from ktop.monitor.monitor import Monitor
from ktop.monitor.subscriber import Subscriber
from ktop.sources.stream import Change, Put


class Split(Subscriber):
    """Leaves a job whole. A pod may be charged before its job is known, so its part is named only at the end."""

    def part_of(self, pod: Pod) -> Hashable:
        return ""

    def look(self, monitor: Monitor, now: float) -> None:
        """The jobs and queues have just been judged."""

    def name(self, job_uid: str, part: Hashable) -> str:
        """Empty if there is none, or it cannot be told."""
        return ""


class ByModel(Split):
    def __init__(self) -> None:
        self._model_of_node: dict[str, str] = {}

    def on_change(self, change: Change, old: Stored | None) -> None:
        if isinstance(change, Put) and isinstance(node := change.record, Node) and (model := accelerator_model(node)):
            self._model_of_node[node.meta.name] = model

    def part_of(self, pod: Pod) -> Hashable:
        return self._model_of_node.get(pod.node, "") if may_hold_accelerators(pod.shape) else ""

    def name(self, job_uid: str, part: Hashable) -> str:
        return str(part)


class ByFlavor(Split):
    def __init__(self) -> None:
        self._given: dict[str, set[tuple[str, str]]] = {}
        """By job, each resource with a flavor in which it was ever admitted."""
        self._node_labels: dict[str, Labels] = {}

    def part_of(self, pod: Pod) -> Hashable:
        return pod.shape

    def look(self, monitor: Monitor, now: float) -> None:
        picture = monitor.picture(now)
        self._node_labels |= {flavor: pool.labels for flavor, pool in picture.pools.items()}
        for uid, view in picture.jobs.items():
            for admission in view.job.admissions:
                if admission.flavors:
                    self._given.setdefault(uid, set()).update(admission.flavors)

    def name(self, job_uid: str, part: Hashable) -> str:
        given = self._given.get(job_uid)
        if not given or not isinstance(part, Shape):
            return ""
        # A pod whose resources have different flavors counts under that of its accelerators.
        for resource in sorted(part.requests, key=lambda resource: (not is_accelerator(resource), resource)):
            if flavors := {flavor for given_for, flavor in given if given_for == resource}:
                return min(flavors) if len(flavors) == 1 else self._selected_by(part, flavors)
        return ""

    def _selected_by(self, pod: Shape, flavors: set[str]) -> str:
        """Admission adds the flavor's node labels to a pod's node selector, which tells it from the job's others."""
        if not flavors <= self._node_labels.keys():
            return ""
        selector = set(pod.constraints.selector)
        matching = [flavor for flavor in flavors if selector.issuperset(equalities(self._node_labels[flavor]))]
        most_labels = max((len(self._node_labels[flavor]) for flavor in matching), default=0)
        closest = [flavor for flavor in matching if len(self._node_labels[flavor]) == most_labels]
        return closest[0] if len(closest) == 1 else ""


SPLITS: dict[str, type[Split]] = {"model": ByModel, "flavor": ByFlavor}
