"""The room that a job lacks on the nodes: whose pods would have to go, or how many nodes would have to come."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Iterator, MutableMapping, Sequence
from functools import cached_property
from typing import Any

from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import ONE, Amounts, add_to, beyond
from ktop.kube.shape import NodeConstraints, PodBatch, Shape, requests_of
from ktop.model.editor import Entrant
from ktop.model.packing import after_adding, count_fitting, first_fit, pods_fitting
from ktop.model.placement import NODES_SYSTEM
from ktop.monitor.remedies.case import Case
from ktop.monitor.remedies.cover import MOST_STOPPED, Holder, cheapest_cover
from ktop.monitor.what_if.nodes import belongs_to_its_node

_NODES_LOOKED_AT = 12
_MOST_KINDS_OF_NODE = 2


def is_about_nodes(case: Case) -> bool:
    is_held_there = case.world.starts.held_at.get(case.job.uid) == NODES_SYSTEM
    return case.placement.sees_nodes and (case.finding.cause == "nodes" or is_held_there)


class NodeRoom:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._placement = case.placement
        self._needs_it_now = case.must_start_now or case.finding.verdict == "starts"
        self.needed = case.world.starts.at_the_nodes.get(case.job.uid, Entrant(case.job)).needed
        self._pools = [
            pool for system in case.trial.systems for pool in system.editor.pools_for(case.store, case.job).values()
        ]

    def suitable(self, constraints: NodeConstraints) -> list[str]:
        """In service or not. A queue sends its jobs only to the nodes of its flavors."""
        nodes = self._placement.nodes
        meant = [name for name in self._case.editor.nodes_meant_by(self._case.finding) if name in nodes]
        accepted = self._placement.match(constraints).accepted
        names = [name for name in accepted if name in meant] or accepted
        return [name for name in names if not self._pools or any(pool.contains(nodes[name]) for pool in self._pools)]

    def _eligible(self, constraints: NodeConstraints) -> list[str]:
        in_service = set(self._placement.eligible(constraints))
        return [name for name in self.suitable(constraints) if name in in_service]

    def _pods_on(self, node: str) -> list[Pod]:
        """As their jobs have them, which is with the devices that they have claimed."""
        trial = self._case.trial
        uids = sorted({trial.graph.root_of(pod.meta.uid) for pod in trial.store.find(PODS, "node", node)})
        pods = (pod for uid in uids if uid in trial.jobs for pod in trial.jobs[uid].members.pods)
        return [pod for pod in pods if pod.node == node and pod.live]

    def _is_in_the_way(self, pod: Pod) -> bool:
        view = self._case.trial.views.get(self._case.trial.graph.root_of(pod.meta.uid))
        return view is not None and (self._needs_it_now or self._case.stays(view))

    @cached_property
    def _room(self) -> dict[str, Amounts]:
        """Now, once the jobs ahead are placed; or else for good, once all that ends has ended."""
        names = {name for batch in self.needed for name in self._eligible(batch.shape.constraints)}
        if self._needs_it_now:
            now = self._case.world.starts.room or self._placement.free
            return {name: now[name] for name in names}
        room = {name: self._placement.allocatable[name] for name in names}
        for name in names:
            for pod in filter(self._is_in_the_way, self._pods_on(name)):
                room[name] = after_adding(room[name], pod.shape, 1)
        return room

    def largest_pod(self, resource: str) -> int:
        """The most of the resource that any one node has left."""
        return max((free.get(resource, 0) for free in self._room.values()), default=0)

    def _left_over(self, room: MutableMapping[str, Amounts]) -> tuple[Shape | None, MutableMapping[str, Amounts]]:
        """A pod that finds no node, and the room beside those that do."""
        left = ChainMap[str, Amounts]({}, room)
        for batch in self.needed:
            bindings = first_fit([batch], self._eligible, left)
            for node, shape, pods in bindings:
                left[node] = after_adding(left[node], shape, pods)
            if sum(binding.pods for binding in bindings) < batch.pods:
                return batch.shape, left
        return None, left

    # Stopping jobs

    def jobs_to_stop(self) -> list[str]:
        """Room is made for one pod at a time, on the node where that takes the fewest and least costly jobs."""
        room = dict(self._room)
        stopped: list[str] = []
        while len(stopped) <= MOST_STOPPED:
            shape, left = self._left_over(room)
            if not shape:
                return stopped
            covers = [cover for cover in self._covers(shape, left, stopped) if cover]
            if not covers:
                break
            for holder in min(covers, key=_burden):
                stopped.append(holder.uid)
                for pod in self._case.trial.jobs[holder.uid].members.pods:
                    if pod.live and pod.node in room:
                        room[pod.node] = after_adding(room[pod.node], pod.shape, -1)
        return []

    def _covers(
        self, shape: Shape, room: MutableMapping[str, Amounts], stopped: Sequence[str]
    ) -> Iterator[list[Holder] | None]:
        asks = {**shape.requests, "pods": ONE}
        nodes = [
            name for name in self._eligible(shape.constraints) if pods_fitting(shape, self._placement.allocatable[name])
        ]
        lacking = {name: beyond(asks, {"pods": ONE, **room[name]}) for name in nodes}
        nodes.sort(key=lambda name: sum(amount / asks[resource] for resource, amount in lacking[name].items()))
        for name in nodes[:_NODES_LOOKED_AT]:
            yield cheapest_cover([each for each in self._holders_on(name) if each.uid not in stopped], lacking[name])

    def _holders_on(self, node: str) -> Iterator[Holder]:
        case = self._case
        held = defaultdict[str, dict[str, int]](dict)
        for pod in filter(self._is_in_the_way, self._pods_on(node)):
            add_to(held[case.trial.graph.root_of(pod.meta.uid)], {**pod.shape.requests, "pods": ONE})
        for uid, amounts in held.items():
            view = case.trial.views[uid]
            if uid != case.job.uid and case.costs.may_stop(view.job):
                yield Holder(case.costs.of(view), uid, amounts)

    # Adding nodes

    def nodes_to_add(self, lacking: Amounts) -> Iterator[tuple[str, int]]:
        """For each of a few kinds of node, one of them and how many more it takes. `lacking` is short in all."""
        batch = self._batch_without_room() or max(self.needed, key=lambda each: each.pods, default=None)
        if not batch:
            return
        kinds: dict[object, str] = {}
        for name in self.suitable(batch.shape.constraints):
            node = self._placement.nodes[name]
            kinds.setdefault(
                (frozenset(node.when_healthy.items()), *(pool.contains(node) for pool in self._pools)), name
            )
        counts = []
        for name in kinds.values():
            daemons = [PodBatch(pod.shape, 1) for pod in self._pods_on(name) if belongs_to_its_node(pod)]
            offered = beyond(self._placement.nodes[name].when_healthy, requests_of(daemons))
            if not (each := pods_fitting(batch.shape, offered)):
                continue
            pods = batch.pods - count_fitting(batch, self._eligible(batch.shape.constraints), self._room)
            by_amounts = (
                math.ceil(amount / offered[resource]) for resource, amount in lacking.items() if resource in offered
            )
            counts.append((max(1, math.ceil(pods / each), *by_amounts), name))
        yield from ((name, count) for count, name in sorted(counts)[:_MOST_KINDS_OF_NODE])

    def _batch_without_room(self) -> PodBatch | None:
        shape, _ = self._left_over(dict(self._room))
        return next((batch for batch in self.needed if batch.shape is shape), None)

    def cordoned_nodes_to_bring_back(self) -> list[str]:
        """As few as hold the pods that find no room, the roomiest first."""
        if not (batch := self._batch_without_room()):
            return []
        nodes, free = self._placement.nodes, self._placement.free
        cordoned = [name for name in self.suitable(batch.shape.constraints) if nodes[name].outage == "cordoned"]
        room = free if self._needs_it_now else self._placement.allocatable
        lacking = batch.pods - count_fitting(batch, self._eligible(batch.shape.constraints), self._room)
        chosen: list[str] = []
        for name in sorted(cordoned, key=lambda name: -pods_fitting(batch.shape, room[name])):
            if (pods := pods_fitting(batch.shape, room[name])) and (lacking > 0 or not chosen):
                chosen.append(name)
                lacking -= pods
        return chosen


def _burden(cover: Sequence[Holder]) -> tuple[Any, ...]:
    costs = [holder.cost for holder in cover]
    return max(cost[:3] for cost in costs), len(cover), sum(cost.lost_work for cost in costs)
