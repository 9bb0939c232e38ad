"""The jobs whose pods are in a waiting pod's way."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from ktop.kube.pod import Pod
from ktop.kube.quantity import ONE
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.job import Job


class NodeHolders:
    def __init__(self, jobs: Mapping[str, Job], stays: Callable[[Job], bool]) -> None:
        self._jobs = jobs
        self._stays = stays
        self._of_resource: dict[object, Holders] = {}

    @cached_property
    def _pods_on(self) -> Mapping[str, list[tuple[Job, Pod]]]:
        pods_on = defaultdict(list)
        for job in self._jobs.values():
            for pod in job.placed_pods if job.live else ():
                pods_on[pod.node].append((job, pod))
        return pods_on

    def _on(self, nodes: Iterable[str]) -> Iterable[tuple[Job, Pod]]:
        return (each for node in nodes for each in self._pods_on.get(node, ()))

    def of_resource(self, resource: str, nodes: Iterable[str]) -> Holders:
        key = resource, tuple(nodes)
        if key not in self._of_resource:
            amounts: defaultdict[str, int] = defaultdict(int)
            for job, pod in self._on(key[1]):
                amounts[job.uid] += ONE if resource == "pods" else pod.shape.requests.get(resource, 0)
            self._of_resource[key] = self._ranked(resource, amounts)
        return self._of_resource[key]

    def with_mark(self, mark: str, nodes: Iterable[str]) -> Holders:
        amounts: defaultdict[str, int] = defaultdict(int)
        for job, pod in self._on(nodes):
            if pod.shape.ties and mark in pod.shape.ties.marks:
                amounts[job.uid] += ONE
        return self._ranked("pods", amounts)

    def _ranked(self, resource: str, amounts: Mapping[str, int]) -> Holders:
        return rank_holders(
            Holding(uid, resource, amount, self._stays(self._jobs[uid])) for uid, amount in amounts.items() if amount
        )
