"""Judges pods by the very devices that they could get, where amounts alone say too little.

That is so for a selector that only some of a node's devices match, for classes that overlap, for tainted devices and
for claims that pods share. Nor does the scheduler preempt a pod to free its devices.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property

from ktop.kube.dra.claims import RESOURCE_CLAIMS, ResourceClaim
from ktop.kube.dra.slices import DeviceId
from ktop.kube.node import NODES
from ktop.kube.quantity import ONE
from ktop.kube.shape import PodBatch, Shape
from ktop.model.devices.allocator import DeviceAsk
from ktop.model.devices.inventory import DeviceRule
from ktop.model.doubts import CannotRead, Doubt, NotModelled
from ktop.model.findings import Finding, worst
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.job import Job
from ktop.model.packing import Room, pods_fitting
from ktop.model.placement import NODES_SYSTEM, Placement
from ktop.model.system import Context
from ktop.systems.nodes.capacity import node_facts
from ktop.systems.nodes.device_wording import ClaimIsOnAFullNode, LacksDevices
from ktop.systems.nodes.lasting import LastingPods
from ktop.systems.nodes.node_holders import NodeHolders


class _When(Enum):
    EMPTY = auto()
    IN_THE_END = auto()
    """Only the pods that never leave are left."""
    NOW = auto()


class DeviceJudge:
    def __init__(self, placement: Placement, context: Context, lasting: LastingPods, holders: NodeHolders) -> None:
        self._placement = placement
        self._devices = placement.devices
        self._allocator = placement.allocator
        self._store = context.store
        self._jobs = context.all_jobs
        self._lasting = lasting
        self._node_holders = holders
        self._asks: dict[Shape, DeviceAsk] = {}
        self._served: dict[object, dict[str, int]] = {}
        self._doubts: dict[PodBatch, Doubt | None] = {}
        self._holders: dict[object, Holders] = {}

    def _ask_of(self, shape: Shape) -> DeviceAsk:
        if shape not in self._asks:
            self._asks[shape] = self._allocator.ask_of(shape)
        return self._asks[shape]

    def _asking(self, batches: Sequence[PodBatch]) -> list[PodBatch]:
        return [batch for batch in batches if not self._ask_of(batch.shape).is_empty]

    # What ktop cannot tell

    def unreadable(self, job: Job) -> Doubt | None:
        """That without which nothing at all is known of its devices."""
        for replicas in job.replicas:
            ask = self._ask_of(replicas.shape)
            if ask.has_unread_claim:
                return NotModelled(DeviceRule.UNREAD_CLAIM)
            if not ask.is_empty and self._devices.unreadable_kind:
                return CannotRead(self._devices.unreadable_kind)
        return None

    def doubt(self, job: Job) -> Doubt | None:
        """Why its pods may not fit where ktop finds room for them, although their claims can be read."""
        batches = self._asking([batch for pods in job.next_pods("placed") for batch in pods.needed])
        return next(filter(None, map(self._doubt_about, batches)), None)

    def _doubt_about(self, batch: PodBatch) -> Doubt | None:
        if not self._store.knows(RESOURCE_CLAIMS):
            return CannotRead(RESOURCE_CLAIMS)
        if batch not in self._doubts:
            nodes = self._placement.eligible(batch.shape.constraints)
            rule = next(self._allocator.unmodelled_rules(self._ask_of(batch.shape), batch.pods, nodes), None)
            self._doubts[batch] = NotModelled(rule) if rule else None
        return self._doubts[batch]

    # Verdicts

    def checked(self, by_amounts: Finding | None, job: Job) -> Finding | None:
        """The devices can only make it worse than the amounts say."""
        verdict = by_amounts.verdict if by_amounts else "starts"
        if self._devices.unreadable_kind or verdict == "never":
            return by_amounts
        findings = [by_amounts]
        for pods in job.next_pods("placed"):
            findings += map(self._too_few, self._asking(pods.minimum))
            if self._placement.sees_use and verdict != "stuck":
                findings += map(self._in_use, self._asking(pods.needed))
        return worst(findings)

    def _too_few(self, batch: PodBatch) -> Finding | None:
        nodes = self._placement.match(batch.shape.constraints).accepted
        fitting = self._count_fitting(batch, nodes, self._placement.when_healthy, _When.EMPTY)
        if fitting == batch.pods:
            return None
        return Finding("never", self._reason(batch, fitting, when_empty=True), NODES_SYSTEM)

    def _in_use(self, batch: PodBatch) -> Finding | None:
        nodes = self._placement.eligible(batch.shape.constraints)
        fitting = self._count_fitting(batch, nodes, self._placement.free, _When.NOW)
        if fitting == batch.pods:
            return None
        in_the_end = self._count_fitting(batch, nodes, self._lasting.end.room_for(batch.shape), _When.IN_THE_END)
        ask = self._ask_of(batch.shape)
        tie = next((claim for claim in ask.named if claim.allocation and claim.allocation.node), None)
        reason: LacksDevices | ClaimIsOnAFullNode
        if tie and tie.allocation:
            reason = ClaimIsOnAFullNode(tie.meta.name, tie.allocation.node)
            holders = self._holders_on(tie.allocation.node, batch)
        else:
            reason = self._reason(batch, fitting, when_empty=False)
            holders = self._holders_of_devices(ask, nodes)
        return Finding("starts" if in_the_end == batch.pods else "stuck", reason, NODES_SYSTEM, holders=holders)

    def _reason(self, batch: PodBatch, fitting: int, when_empty: bool) -> LacksDevices:
        ask = self._ask_of(batch.shape)
        nodes = self._placement.eligible(batch.shape.constraints)
        tainted = self._devices.inventory.tainted
        return LacksDevices(
            classes=tuple(dict.fromkeys(request.device_class for request in ask.requests)),
            pods=batch.pods,
            fitting=fitting,
            when_empty=when_empty,
            shared_claim=ask.named[0].meta.name if ask.named else "",
            tainted=sum(len(self._candidates(ask, node) & tainted) for node in nodes) if tainted else 0,
        )

    def _count_fitting(self, batch: PodBatch, nodes: Sequence[str], room: Room, when: _When) -> int:
        """Stops counting once all of the batch fits."""
        ask = self._ask_of(batch.shape)
        kept = [claim for claim in ask.named if self._is_allocated(claim, when)]
        for claim in kept:
            if claim.allocation and claim.allocation.node:
                nodes = [node for node in nodes if node == claim.allocation.node]
        ask = ask._replace(named=tuple(claim for claim in ask.named if claim not in kept))
        on_one_node = bool(ask.named) and self._is_of_single_nodes(ask)
        served = self._served.setdefault(_without_identity(ask, when), {})
        fitting = 0
        for name in nodes:
            if not (here := pods_fitting(batch.shape, room[name])):
                continue
            if name not in served and (node := self._store.get(NODES, name)):
                served[name] = self._allocator.pods_served(ask, node, self._taken_on(name, when))
            here = min(here, served[name])
            fitting = max(fitting, here) if on_one_node else fitting + here
            if fitting >= batch.pods:
                return batch.pods
        return fitting

    def _is_of_single_nodes(self, ask: DeviceAsk) -> bool:
        """Pods that share a claim for the devices of one node must all go to that node."""
        named_only = DeviceAsk(named=ask.named)
        matchings = [self._devices.matching(request) for request in named_only.requests]
        return bool(matchings) and all(each and not each.reaches_several_nodes for each in matchings)

    def _is_allocated(self, claim: ResourceClaim, when: _When) -> bool:
        """A claim gives its devices back when the last pod that uses it ends."""
        if not claim.allocation or when is _When.EMPTY:
            return False
        return when is _When.NOW or any(self._lasting.stays(job) for job in self._users_of(claim))

    def _taken_on(self, node: str, when: _When) -> frozenset[DeviceId] | None:
        if when is _When.EMPTY:
            return None
        if when is _When.NOW:
            return self._devices.allocated_on(node)
        kept = (claim for claim in self._store.find(RESOURCE_CLAIMS, "node", node) if self._is_allocated(claim, when))
        return frozenset(device for claim in kept if claim.allocation for device in claim.allocation.devices)

    # Holders

    @cached_property
    def _job_by_pod(self) -> Mapping[str, Job]:
        """A pod gets its devices before its node, and they are then not in its own way."""
        pods = ((pod, job) for job in self._jobs.values() if job.live for pod in job.members.pods)
        return {pod.meta.uid: job for pod, job in pods if pod.node and pod.live and not pod.meta.deleting}

    def _users_of(self, claim: ResourceClaim) -> Iterator[Job]:
        return filter(None, map(self._job_by_pod.get, (*claim.consumers, claim.pod)))

    def _candidates(self, ask: DeviceAsk, node: str) -> set[DeviceId]:
        matchings = filter(None, map(self._devices.matching, ask.requests))
        return {device for matching in matchings for device in matching.on(node)}

    def _holders_of_devices(self, ask: DeviceAsk, nodes: Sequence[str]) -> Holders:
        key = tuple(ask.requests), tuple(nodes)
        if key not in self._holders:
            resource = self._devices.classes.resource_of(ask.requests[0].device_class)
            held = Counter[str]()
            for node in nodes:
                candidates = self._candidates(ask, node)
                for claim in self._store.find(RESOURCE_CLAIMS, "node", node):
                    devices = candidates.intersection(claim.allocation.devices if claim.allocation else ())
                    held.update({job.uid: len(devices) * ONE for job in self._users_of(claim)})
            stays = self._lasting.stays
            holdings = (Holding(uid, resource, amount, stays(self._jobs[uid])) for uid, amount in held.items())
            self._holders[key] = rank_holders(holdings)
        return self._holders[key]

    def _holders_on(self, node: str, batch: PodBatch) -> Holders:
        if node not in self._placement.nodes:
            return Holders()
        tightest = node_facts(self._placement, "full", batch, [node], self._placement.free).resource
        return self._node_holders.of_resource(tightest, [node])


def _without_identity(ask: DeviceAsk, when: _When) -> tuple[object, ...]:
    """Named claims that ask the same are served alike."""
    return ask.own, tuple(claim.spec for claim in ask.named), ask.ordinary, when
