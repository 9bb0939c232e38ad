"""The room on the nodes as Kueue's trees ask about it: when they are empty, and once only lasting pods are left."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

from ktop.kube.pod import Pod
from ktop.kube.quantity import Amounts
from ktop.model.job import Job
from ktop.model.packing import Room, after_adding, pack_gang
from ktop.model.placement import Placement
from ktop.model.store import Store
from ktop.model.system import Context
from ktop.model.witnesses import Witnesses
from ktop.systems.kueue.config import config_in
from ktop.systems.kueue.departures import departure_of
from ktop.systems.kueue.objects import CLUSTER_QUEUES
from ktop.systems.kueue.workload import Workload, current_workloads


def pods_of(job: Job, workload: Workload) -> list[str]:
    return [workload.pod] if workload.pod else [pod.meta.uid for pod in job.members.pods]


class NodeRoom:
    def __init__(self, store: Store, jobs: Mapping[str, Job]) -> None:
        self.placement = Placement(store)
        self._jobs = jobs
        self._departing_pods: set[str] | None = None

    @cached_property
    def _lasting_jobs(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.stays()]

    def departing_pods(self, context: Context) -> set[str]:
        """The lasting pods that Kueue will evict by itself, in any tree."""
        if self._departing_pods is None:
            config = config_in(context.store)
            self._departing_pods = set()
            for job in self._lasting_jobs:
                for workload in current_workloads(job):
                    queue = context.store.get(CLUSTER_QUEUES, workload.admitted_by) if workload.holds_quota else None
                    if queue and departure_of(job, workload, queue, config, context):
                        self._departing_pods.update(pods_of(job, workload))
        return self._departing_pods

    @cached_property
    def _lasting_pods(self) -> dict[str, Pod]:
        pods = (pod for job in self._lasting_jobs for pod in job.members.pods)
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

    def fits_only_in(self, job: Job, room: Room) -> bool:
        """Whether its next pods fit in that room, and not beside all the lasting pods."""
        return not self._can_place(job, self.lasting_room()) and self._can_place(job, room)

    def _can_place(self, job: Job, room: Room) -> bool:
        eligible = self.placement.eligible
        return all(pack_gang(pods.needed, eligible, room) is not None for pods in job.next_pods("placed"))


# Each round of judging has its own Witnesses, so all the trees of a round share one NodeRoom, which goes with it.
_by_round: WeakKeyDictionary[Witnesses, NodeRoom] = WeakKeyDictionary()


def node_room(context: Context) -> NodeRoom:
    if context.witnesses not in _by_round:
        _by_round[context.witnesses] = NodeRoom(context.store, context.all_jobs)
    return _by_round[context.witnesses]
