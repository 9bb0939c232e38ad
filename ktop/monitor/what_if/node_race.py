"""Places the pods of all the jobs that reach the nodes at the same moment, in the scheduler's order."""

from collections import ChainMap, deque
from collections.abc import Iterable, MutableMapping, Sequence
from functools import cached_property
from typing import Any, cast

from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import Amounts
from ktop.kube.shape import PodBatch, Shape
from ktop.model.editor import Entrant, Victim
from ktop.model.packing import Binding, after_adding, first_fit, pack_gang, pods_fitting
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.reasons import Behind, NoNode, Preempting, Starting
from ktop.model.tied_jobs import TiedJobs
from ktop.monitor.what_if.trial import Trial

_Room = MutableMapping[str, Amounts]


def _priority(shape: Shape) -> int:
    return shape.priority or 0


class NodeRace:
    """Where a pod lands, and whose controller retries first, are matters of chance.

    So with several jobs the race is run twice: once packed tightly, and once spread out with the retries reversed.
    """

    def __init__(self, trial: Trial, entrants: Sequence[Entrant]) -> None:
        self._trial = trial
        self._placement = Placement(trial.store)
        self._leaving = {pod.meta.uid: pod for each in entrants for victim in each.victims for pod in victim.pods}
        self._turns: dict[Shape, deque[str]] = {}
        """When pods are spread, the nodes that still have room for a shape take its pods in turn."""
        self.room: _Room = {}
        if not self._placement.sees_use:
            self.placed = [entrant for entrant in entrants if not _was_refused_a_node(entrant)]
            return
        runners = self._with_their_ties([entrant for entrant in entrants if self._may_be_placed(entrant)])
        self.room = self._free_room()
        self.placed = self._run(sorted(runners, key=self._rank), self.room, is_spread=False)
        if self.placed and len(runners) > 1:
            reversed_retries = sorted(runners, key=lambda entrant: self._rank(entrant, retry_order=-1))
            again = {entrant.job.uid for entrant in self._run(reversed_retries, self._free_room(), is_spread=True)}
            self.placed = [
                entrant if entrant.job.uid in again else entrant._replace(lost_to_chance_at=NODES_SYSTEM)
                for entrant in self.placed
            ]

    def _with_their_ties(self, entrants: Sequence[Entrant]) -> list[Entrant]:
        """Held to their volumes, their ports and their rules about other pods."""
        if not entrants:
            return []
        waiting = {entrant.job.uid: entrant.job for entrant in entrants}
        tied = TiedJobs(self._trial.store, self._placement, self._trial.jobs | waiting, list(waiting.values()))
        return [entrant._replace(job=tied.changed.get(entrant.job.uid, entrant.job)) for entrant in entrants]

    def _free_room(self) -> _Room:
        room: _Room = ChainMap({}, cast(_Room, self._placement.free))
        self._give_back(room, self._leaving.values())
        return room

    def _give_back(self, room: _Room, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.live and pod.node in self._placement.nodes:
                room[pod.node] = after_adding(room[pod.node], pod.shape, -1)

    def _may_be_placed(self, entrant: Entrant) -> bool:
        finding = entrant.finding
        if entrant.job.runs_elsewhere:
            return False
        if not finding or isinstance(finding.reason, Starting | Preempting | Behind):
            return bool(entrant.needed)
        lacks_only_room = finding.verdict in ("starts", "stuck") and isinstance(finding.reason, NoNode)
        return lacks_only_room and (bool(entrant.victims) or self._may_preempt(entrant))

    def _may_preempt(self, entrant: Entrant) -> bool:
        """Pods that wait already have had their chance to, and whatever kept them from it still does."""
        job = entrant.job
        is_new = job.nominated or not job.unschedulable
        return is_new and all(batch.shape.may_preempt and not batch.shape.scheduler for batch in entrant.needed)

    def _rank(self, entrant: Entrant, retry_order: int = 1) -> tuple[Any, ...]:
        """By priority. Among equals, pods that exist come first, and last those that await their controller's retry."""
        job = entrant.job
        priority = max(_priority(batch.shape) for batch in entrant.needed)
        if job.has_unplaced_pods and not job.queued:
            return -priority, 0, min(pod.meta.created for pod in job.members.pods if not pod.node), job.uid
        if not job.refusal:
            return -priority, 1, self._trial.views[job.uid].position or 0, job.created, job.uid
        return -priority, 2, retry_order * job.created, job.uid

    def _run(self, entrants: Iterable[Entrant], room: _Room, is_spread: bool) -> list[Entrant]:
        placed = []
        refused: set[tuple[PodBatch, ...]] = set()
        gone = set(self._leaving)
        for entrant in entrants:
            if (needed := entrant.needed) in refused:
                continue
            if pack_gang(needed, self._placement.eligible, room) is not None:
                self._place(entrant.wanted, room, is_spread)
                placed.append(entrant)
            elif self._may_preempt(entrant) and (victims := self._preempt(needed, room, gone)):
                placed.append(entrant._replace(victims=(*entrant.victims, *self._by_job(victims))))
            else:
                refused.add(needed)
                # Only a gang scheduler holds back the pods that do fit.
                if not entrant.job.gangs and not any(admission.gang for admission in entrant.job.admissions):
                    self._place(entrant.wanted, room, is_spread)
        return placed

    def _place(self, batches: Sequence[PodBatch], room: _Room, is_spread: bool) -> None:
        if not is_spread or any(batch.shape.ties for batch in batches):
            _take(room, first_fit(batches, self._placement.eligible, room))
            return
        for shape, left in batches:
            if shape not in self._turns:
                eligible = self._placement.eligible(shape.constraints)
                self._turns[shape] = deque(sorted(eligible, key=lambda name: -pods_fitting(shape, room[name])))
            nodes = self._turns[shape]
            while left and nodes:
                node = nodes.popleft()
                if pods_fitting(shape, room[node]):
                    _take(room, [Binding(node, shape, 1)])
                    nodes.append(node)
                    left -= 1

    # Preemption, as kube-scheduler does it

    @cached_property
    def _lowest_priority(self) -> int:
        return min(map(_priority, {pod.shape for pod in self._trial.store.all(PODS) if pod.node}), default=0)

    def _preempt(self, batches: Sequence[PodBatch], room: _Room, gone: set[str]) -> list[Pod]:
        """Places all of the pods and returns their victims, or else changes nothing."""
        # Whether the victims' going satisfies a pod's rules about other pods is not worked out here.
        if any(batch.shape.ties for batch in batches):
            return []
        if all(_priority(batch.shape) <= self._lowest_priority for batch in batches):
            return []
        changed: _Room = ChainMap({}, room)
        victims: list[Pod] = []
        for shape in (batch.shape for batch in batches for _ in range(batch.pods)):
            taken = gone | {pod.meta.uid for pod in victims}
            nodes = self._placement.eligible(shape.constraints)
            options = [(node, self._victims_on(node, shape, changed[node], taken)) for node in nodes]
            if not (possible := [(node, pods) for node, pods in options if pods is not None]):
                return []
            node, pods = min(possible, key=lambda option: _harm(option[1]))
            self._give_back(changed, pods)
            _take(changed, [Binding(node, shape, 1)])
            victims += pods
        room.update(cast("ChainMap[str, Amounts]", changed).maps[0])
        gone.update(pod.meta.uid for pod in victims)
        return victims

    def _victims_on(self, node: str, shape: Shape, free: Amounts, gone: set[str]) -> list[Pod] | None:
        """It takes all pods of lower priority off the node, and puts back those that fit, the most important first."""
        pods = self._trial.store.find(PODS, "node", node)
        lower = [pod for pod in pods if _priority(pod.shape) < _priority(shape) and pod.meta.uid not in gone]
        for pod in lower:
            free = after_adding(free, pod.shape, -1)
        if not pods_fitting(shape, free):
            return None
        victims = []
        for pod in sorted(lower, key=lambda pod: (pod.meta.deleting, -_priority(pod.shape), pod.started)):
            if pods_fitting(shape, with_it := after_adding(free, pod.shape, 1)):
                free = with_it
            else:
                victims.append(pod)
        return victims

    def _by_job(self, pods: Iterable[Pod]) -> list[Victim]:
        return [Victim(self._trial.graph.root_of(pod.meta.uid), [pod]) for pod in pods if not pod.meta.deleting]


def _was_refused_a_node(entrant: Entrant) -> bool:
    return entrant.finding is not None and isinstance(entrant.finding.reason, NoNode)


def _take(room: _Room, bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        room[binding.node] = after_adding(room[binding.node], binding.shape, binding.pods)


def _harm(victims: Sequence[Pod]) -> tuple[Any, ...]:
    """The scheduler picks the node whose victims matter least, are fewest, and started last."""
    if not victims:
        return (False,)
    priorities = [_priority(pod.shape) for pod in victims]
    shifted_sum = sum(priority + 2**31 for priority in priorities)
    return True, max(priorities), shifted_sum, len(victims), -min(pod.started for pod in victims)
