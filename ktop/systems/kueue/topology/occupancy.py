"""Who is on the nodes of the topologies, from any queue or from none. All the trees of a round share this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ktop.kube.meta import Record
from ktop.kube.node import NODES
from ktop.kube.shape import Shape
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.job import Job
from ktop.model.system import Context
from ktop.model.witnesses import Witnesses
from ktop.systems.kueue.config import config_in
from ktop.systems.kueue.departures import departure_of
from ktop.systems.kueue.node_room import node_room
from ktop.systems.kueue.objects import CLUSTER_QUEUES
from ktop.systems.kueue.requests import adjusted
from ktop.systems.kueue.topology.domains import Charge, Charges, DomainRoom
from ktop.systems.kueue.topology.nodes import TopologyNodes, node_inputs
from ktop.systems.kueue.topology.pods import PodSize, pod_size
from ktop.systems.kueue.workload import Workload, workloads_among

# What is worked out about the nodes would otherwise fill with answers about jobs that are long gone.
_SECONDS_TO_KEEP_NODES = 60


class Occupant(Record):
    job: str
    key: str
    """The uid of a Workload that Kueue placed, or of a pod that it did not."""
    charges: Charges
    stays: bool


class _Rooms(NamedTuple):
    without_workloads: DomainRoom
    """With only the pods that stay and that Kueue did not place, which no preemption of its own removes."""
    lasting: DomainRoom
    """Once everything that ends has ended."""
    present: DomainRoom


class Occupancy:
    def __init__(self, context: Context, nodes: TopologyNodes) -> None:
        self.nodes = nodes
        self.last_change = max((node.meta.created for node in context.store.all(NODES)), default=0)
        """The latest moment at which room is known to have appeared."""
        self._workloads: list[Occupant] = []
        self._pods: list[Occupant] = []
        self._sizes: dict[tuple[str, Shape], PodSize] = {}
        self._ending: dict[frozenset[str], dict[str, list[str]]] = {}
        self._holders: dict[tuple[tuple[str, ...], str, bool], Holders] = {}
        for job in context.all_jobs.values():
            self.last_change = max(self.last_change, job.finished)
            self._add_job(job, context)
        self._occupants = self._workloads + self._pods
        self.charges = {each.key: each.charges for each in self._occupants}
        self.lasting_charges = {each.key: each.charges for each in self._occupants if each.stays}

    def _add_job(self, job: Job, context: Context) -> None:
        placed = [each for each in workloads_among(job.system_objects) if each.assigned_pods and each.holds_quota]
        if not placed and not job.members.pods:
            return
        stays = context.stays(job)
        # Kueue frees the nodes of a job that has finished at once.
        if job.state != "finished" or stays:
            for workload in placed:
                keeps_nodes = stays and not _is_leaving(job, workload, context)
                charges = self._charges_of(workload, context)
                self._workloads.append(Occupant(job.uid, workload.meta.uid, charges, keeps_nodes))
        if all(workload.pod for workload in placed):
            self._add_pods(job, stays, counted={workload.pod for workload in placed})

    def _charges_of(self, workload: Workload, context: Context) -> Charges:
        """From its assignment, since its pods may not exist yet."""
        namespace = workload.meta.namespace
        charges = []
        for shape, leaves in workload.assigned_pods:
            size = self._sizes.get((namespace, shape))
            if size is None:
                size = self._sizes[namespace, shape] = pod_size(adjusted(context.store, namespace, shape))
            charges.append(Charge(size, leaves))
        return tuple(charges)

    def _add_pods(self, job: Job, stays: bool, counted: set[str]) -> None:
        leaves_by_node = self.nodes.leaves_by_node
        for pod in job.members.pods:
            if pod.node in leaves_by_node and pod.live and pod.meta.uid not in counted:
                charge = Charge(pod_size(pod.shape), leaves_by_node[pod.node])
                self._pods.append(Occupant(job.uid, pod.meta.uid, (charge,), stays and not pod.meta.deleting))

    @cached_property
    def rooms(self) -> _Rooms:
        without_workloads = _with(self.nodes.empty, (each for each in self._pods if each.stays))
        lasting = _with(without_workloads, (each for each in self._workloads if each.stays))
        present = _with(lasting, (each for each in self._occupants if not each.stays))
        return _Rooms(without_workloads, lasting, present)

    def ending_in(self, flavors: frozenset[str]) -> dict[str, list[str]]:
        """By job, the keys of the occupants of these flavors' nodes that do not stay."""
        if flavors not in self._ending:
            leaves = {leaf for flavor in flavors for leaf in self.nodes.leaves_of(flavor)}
            ending: dict[str, list[str]] = {}
            for each in self._occupants:
                if not each.stays and any(leaf in leaves for charge in each.charges for leaf, _ in charge.leaves):
                    ending.setdefault(each.job, []).append(each.key)
            self._ending[flavors] = ending
        return self._ending[flavors]

    def holders(self, leaves: Sequence[str], resource: str, only_staying: bool) -> Holders:
        key = tuple(leaves), resource, only_staying
        if key not in self._holders:
            holdings = self._holdings(leaves, resource)
            self._holders[key] = rank_holders(each for each in holdings if each.stays or not only_staying)
        return self._holders[key]

    def _holdings(self, leaves: Sequence[str], resource: str) -> Iterator[Holding]:
        amounts = defaultdict[tuple[str, bool], int](int)
        for leaf in leaves:
            for occupant, size, pods in self._by_leaf.get(leaf, ()):
                for name, amount in size:
                    if name == resource:
                        amounts[occupant.job, occupant.stays] += amount * pods
        return (Holding(job, resource, amount, stays) for (job, stays), amount in amounts.items())

    @cached_property
    def _by_leaf(self) -> dict[str, list[tuple[Occupant, PodSize, int]]]:
        by_leaf = defaultdict(list)
        for occupant in self._occupants:
            for charge in occupant.charges:
                for leaf, pods in charge.leaves:
                    by_leaf[leaf].append((occupant, charge.size, pods))
        return by_leaf


def _is_leaving(job: Job, workload: Workload, context: Context) -> bool:
    """Whether Kueue takes the nodes back although the job goes on."""
    if workload.stage == "stopping":
        return True
    queue = context.store.get(CLUSTER_QUEUES, workload.admitted_by)
    return queue is not None and departure_of(job, workload, queue, config_in(context.store), context) is not None


def _with(room: DomainRoom, occupants: Iterable[Occupant]) -> DomainRoom:
    room = room.copy()
    room.take(charge for occupant in occupants for charge in occupant.charges)
    return room


# Each round of judging has its own Witnesses, and the round's Occupancy goes with it.
_by_round: WeakKeyDictionary[Witnesses, Occupancy] = WeakKeyDictionary()


def occupancy_in(context: Context) -> Occupancy:
    """Jobs change far more often than nodes, so each tree keeps the round's nodes, with their counts, for the next."""
    occupancy = _by_round.get(context.witnesses)
    inputs = occupancy.nodes.inputs if occupancy else node_inputs(context.store, node_room(context).placement)
    kept = context.kept.table("topology", (context.now // _SECONDS_TO_KEEP_NODES, inputs))
    if not occupancy:
        occupancy = _by_round[context.witnesses] = Occupancy(context, kept.get("nodes") or TopologyNodes(inputs))
    kept["nodes"] = occupancy.nodes
    return occupancy
