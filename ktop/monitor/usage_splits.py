"""Divides a job's usage by something that can differ between its pods: their GPU model, or their flavor."""

from collections.abc import Hashable

from ktop.kube.accelerators import is_accelerator, may_hold_accelerators
from ktop.kube.meta import Labels, Stored
from ktop.kube.node import Node
from ktop.kube.pod import Pod
from ktop.kube.selectors import equalities
from ktop.kube.shape import Shape
from ktop.kube.topology import accelerator_model
from ktop.model.queues import QueueKey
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
    """Admission adds the flavor's node labels to a pod's node selector, which tells it from the queue's others."""

    def __init__(self) -> None:
        self._queue_of_job: dict[str, QueueKey] = {}
        self._flavors: dict[tuple[QueueKey, str], set[str]] = {}
        """By queue and resource."""
        self._node_labels: dict[str, Labels] = {}

    def part_of(self, pod: Pod) -> Hashable:
        return pod.shape

    def look(self, monitor: Monitor, now: float) -> None:
        picture = monitor.picture(now)
        self._queue_of_job |= {uid: view.queue for uid, view in picture.jobs.items() if view.queue}
        self._node_labels |= {flavor: pool.labels for flavor, pool in picture.pools.items()}
        for key, queue in picture.queues.items():
            for meter in queue.meters:
                if meter.flavor:
                    self._flavors.setdefault((key, meter.resource), set()).add(meter.flavor)

    def name(self, job_uid: str, part: Hashable) -> str:
        queue = self._queue_of_job.get(job_uid)
        if not queue or not isinstance(part, Shape):
            return ""
        # A pod whose resources have different flavors counts under that of its accelerators.
        resources = sorted(part.requests, key=lambda resource: (not is_accelerator(resource), resource))
        offered = next((self._flavors[queue, each] for each in resources if (queue, each) in self._flavors), set())
        if len(offered) == 1:
            return min(offered)
        if not offered <= self._node_labels.keys():
            return ""
        selector = set(part.constraints.selector)
        matching = [flavor for flavor in offered if selector.issuperset(equalities(self._node_labels[flavor]))]
        most_labels = max((len(self._node_labels[flavor]) for flavor in matching), default=0)
        closest = [flavor for flavor in matching if len(self._node_labels[flavor]) == most_labels]
        return closest[0] if len(closest) == 1 else ""


SPLITS: dict[str, type[Split]] = {"model": ByModel, "flavor": ByFlavor}
