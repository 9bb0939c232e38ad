"""The pods of a Workload that Kueue places by topology."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from ktop.kube.meta import RECENT, Record
from ktop.kube.quantity import ONE
from ktop.kube.shape import NodeConstraints, Shape
from ktop.systems.kueue.published import rounded
from ktop.systems.kueue.topology.request import TopologyRequest

PodSize = tuple[tuple[str, int], ...]
"""What one pod takes of a node, with its own place among the node's pods."""


class TopologyPods(Record, cache_hash=True):
    """A pod set, with the leader that is placed together with it. It says nothing of how many pods there are."""

    pod_set: str
    request: TopologyRequest
    size: PodSize
    constraints: NodeConstraints
    leader: PodSize = ()


@lru_cache(maxsize=RECENT)
def pod_size(shape: Shape) -> PodSize:
    """Nodes are charged what the pod asks, whatever the configuration excludes from quota or transforms."""
    return tuple(sorted({**rounded(shape.requests), "pods": ONE}.items()))


def with_leaders(pod_sets: Sequence[tuple[TopologyPods, int]]) -> tuple[TopologyPods, ...]:
    """Takes pod sets with their counts. Of two that name the same group, the one with a single pod is the leader."""
    groups: dict[tuple[str, str], list[tuple[TopologyPods, int]]] = {}
    for pods, count in pod_sets:
        group = pods.request.group
        groups.setdefault((group, "" if group else pods.pod_set), []).append((pods, count))
    joined = []
    for members in groups.values():
        (workers, _), *others = sorted(members, key=lambda member: -member[1])
        if [count for _, count in others] == [1]:
            joined.append(replace(workers, leader=others[0][0].size))
        else:
            joined += [pods for pods, _ in members]
    return tuple(joined)
