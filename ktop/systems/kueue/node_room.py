"""The room on the nodes as Kueue's trees ask about it: when they are empty, and once only lasting pods are left."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts
from ktop.model.job import Job
from ktop.model.packing import Room, after_adding
from ktop.model.placement import Placement
from ktop.model.store import Store
from ktop.model.system import Context
from ktop.model.witnesses import Witnesses


class NodeRoom:
    def __init__(self, store: Store, jobs: Mapping[str, Job]) -> None:
        self.placement = Placement(store)
        self._jobs = jobs

    @cached_property
    def _lasting_pods(self) -> dict[str, Pod]:
        pods = (pod for job in self._jobs.values() if job.stays() for pod in job.members.pods)
        return {
            pod.meta.uid: pod for pod in pods if pod.live and pod.node in self.placement.nodes and not pod.meta.deleting
        }

    @cached_property
    def lowest_lasting_priority(self) -> int:
        return min((pod.shape.priority or 0 for pod in self._lasting_pods.values()), default=0)

    @cached_property
    def _lasting_room(self) -> dict[str, Amounts]:
        room = dict(self.placement.allocatable)
        for pod in self._lasting_pods.values():
            room[pod.node] = after_adding(room[pod.node], pod.shape, 1)
        return room

    def lasting_room(self, evicted_pods: Iterable[str] = ()) -> Room:
        """What is free once everything that ends has ended, and these pods have gone too."""
        room = ChainMap[str, Amounts]({}, self._lasting_room)
        for uid in evicted_pods:
            if pod := self._lasting_pods.get(uid):
                room[pod.node] = after_adding(room[pod.node], pod.shape, -1)
        return room


# Each round of judging has its own Witnesses, so all the trees of a round share one NodeRoom, which goes with it.
_by_round: WeakKeyDictionary[Witnesses, NodeRoom] = WeakKeyDictionary()


def node_room(context: Context) -> NodeRoom:
    if context.witnesses not in _by_round:
        _by_round[context.witnesses] = NodeRoom(context.store, context.all_jobs)
    return _by_round[context.witnesses]
