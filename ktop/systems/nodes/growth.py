"""Today's nodes are not the last word where some are starting, something adds more, or their devices are shared out."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from ktop.kube.autoscaling import FARGATE_SCHEDULER, KARPENTER, Declined, is_being_removed, pools_at_their_limit
from ktop.kube.karpenter import KARPENTER_POOLS, POOL_LABEL
from ktop.kube.node import AUTOSCALER_STATUS, NODES, Node
from ktop.kube.pod import PODS
from ktop.kube.quantity import is_extended
from ktop.kube.shape import Shape
from ktop.kube.unschedulable import rules_named_in
from ktop.model.doubts import MayAddNodes, NodesStarting, NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job, NextPods
from ktop.model.node_changes import PROMISE_SECONDS, AutoscalerMessage, autoscalers_word, gets_nodes_made, may_add_nodes
from ktop.model.placement import NODES_SYSTEM
from ktop.model.reasons import Reason, Scaling, Starting
from ktop.model.store import Store
from ktop.model.system import Context
from ktop.systems.nodes import wording
from ktop.systems.nodes.karpenter_pools import can_grow_for
from ktop.systems.nodes.starting_nodes import STARTUP_SECONDS, StartingNodes, takes
from ktop.systems.nodes.tie_findings import untied
from ktop.systems.nodes.wording import AutoscalerAtLimit, NodeIsStarting, PoolCanGrow

# Autoscalers look at the unschedulable pods every 10 seconds by default.
_ANSWER_SECONDS = 30


def _promised_until(word: AutoscalerMessage) -> float:
    """One that disagrees with the scheduler, or whose nodes fail, repeats its promise for ever. It gets two tries."""
    return min(word.promised, word.first_promised + PROMISE_SECONDS) + PROMISE_SECONDS


def _may_be_answered_until(store: Store, job: Job) -> float:
    """For a user who cannot read an autoscaler's status, only its silence about a pod shows that there is none."""
    return job.unschedulable.time + _ANSWER_SECONDS if job.unschedulable and not store.knows(AUTOSCALER_STATUS) else 0


def node_on_its_way(context: Context, job: Job) -> Finding | None:
    word = autoscalers_word(job)
    is_promised = word is not None and word.promised > 0 and context.now < _promised_until(word)
    is_gang_left_short = word is not None and word.declined is not None and job.together
    # Fargate nominates the node that it is making, and preempts nothing.
    is_on_fargate = job.nominated and any(each.shape.scheduler == FARGATE_SCHEDULER for each in job.replicas)
    if (is_promised and not is_gang_left_short) or is_on_fargate:
        return Finding("starts", Scaling(), NODES_SYSTEM)
    return None


def next_expiry(context: Context, jobs: Iterable[Job]) -> float:
    """When time alone next ends the wait for a node that was promised or is starting; 0 if it never does."""
    waiting = [job for job in jobs if job.waits]
    if not waiting:
        return 0
    times = [node.meta.created + STARTUP_SECONDS for node in context.store.all(NODES)]
    has_pools = bool(context.store.all(KARPENTER_POOLS))
    for job in waiting:
        times.append(_may_be_answered_until(context.store, job))
        if word := autoscalers_word(job):
            times.append(_promised_until(word))
        elif has_pools and job.unschedulable:
            times.append(job.unschedulable.time + STARTUP_SECONDS)
    return min((time for time in times if time > context.now), default=0)


class Growth:
    """It remembers its answers, so make a new one for each judgement."""

    def __init__(self, context: Context) -> None:
        self._store = context.store
        self._jobs = context.all_jobs
        self._now = context.now
        self._shared_devices = context.shared_devices
        self._starting = StartingNodes(context.store, context.now)
        self._starting_nodes_for: dict[object, tuple[Node | None, bool]] = {}
        self._pool_for: dict[object, str] = {}
        self._doubts: dict[object, MayAddNodes | None] = {}
        self._may_shrink: dict[tuple[frozenset[str], frozenset[str]], bool] = {}

    def unless_nodes_can_change(self, job: Job, finding: Finding) -> Finding:
        """`finding` is what would keep the job waiting for good if the nodes stayed as they are."""
        finding = self._revised(job, finding)
        for replicas in job.replicas:
            for resource in replicas.shape.requests:
                if resource.startswith(self._shared_devices):
                    return finding.doubted(NotModelled(wording.SHARED_DEVICES))
        return finding

    def _revised(self, job: Job, finding: Finding) -> Finding:
        key = job.demand
        if key not in self._starting_nodes_for:
            wanted = [NextPods(untied(pods.needed), untied(pods.minimum)) for pods in job.next_pods("placed")]
            self._starting_nodes_for[key] = self._starting.node_for(wanted), self._starting.may_help(wanted)
        node, may_help = self._starting_nodes_for[key]
        if node and _only_needs_room(job) and not self._may_be_taken_for_good(node, job):
            return _starts(job, NodeIsStarting(node.meta.name))
        if pool := self._growing_pool(job):
            return _starts(job, PoolCanGrow(pool))
        if node or may_help:
            return finding.doubted(NodesStarting())
        if finding.verdict == "stuck" and all(_names_its_node(each.shape) for each in job.replicas):
            return finding
        if stuck := self._despite_the_autoscaler(job, finding):
            return stuck
        growth = self._may_add_nodes(job)
        if growth and (growth.has_autoscaler or finding.verdict == "never"):
            return finding.doubted(growth)
        return finding

    def _may_add_nodes(self, job: Job) -> MayAddNodes | None:
        is_provisioned = any(admission.provisions_nodes for admission in job.admissions)
        key = job.namespace, job.replicas, is_provisioned, bool(job.scale_up), bool(job.unschedulable)
        if key not in self._doubts:
            self._doubts[key] = may_add_nodes(self._store, job)
        if not self._doubts[key] and self._now < _may_be_answered_until(self._store, job):
            return MayAddNodes(has_autoscaler=False)
        return self._doubts[key]

    @cached_property
    def _waiting_services(self) -> dict[Shape, set[str]]:
        services = defaultdict(set)
        for job in self._jobs.values():
            if job.waits and job.stays():
                for replicas in job.replicas:
                    services[replicas.shape].add(job.uid)
        return services

    def _may_be_taken_for_good(self, node: Node, job: Job) -> bool:
        services = self._waiting_services.items()
        return any(uids != {job.uid} and takes(node, shape) for shape, uids in services)

    @cached_property
    def _nodes_by_pool(self) -> dict[str, list[Node]]:
        nodes = defaultdict(list)
        for node in self._store.all(NODES):
            nodes[node.meta.labels.get(POOL_LABEL, "")].append(node)
        return dict(nodes)

    def _growing_pool(self, job: Job) -> str:
        """Only until Karpenter has had its say. A queue may yet send the job to other nodes than the pool's."""
        pools = self._store.all(KARPENTER_POOLS)
        if not pools or job.queued or not _only_needs_room(job):
            return ""
        has_spoken = job.scale_up is not None and job.scale_up.author == KARPENTER
        is_overdue = job.unschedulable is not None and self._now >= job.unschedulable.time + STARTUP_SECONDS
        if has_spoken or is_overdue:
            return ""
        key = job.demand
        if key not in self._pool_for:
            batches = [batch for pods in job.next_pods("placed") for batch in pods.needed]
            suitable = (
                pool.meta.name
                for pool in pools
                if can_grow_for(pool, self._nodes_by_pool.get(pool.meta.name, ()), batches)
            )
            self._pool_for[key] = min(suitable, default="")
        return self._pool_for[key]

    def _despite_the_autoscaler(self, job: Job, finding: Finding) -> Finding | None:
        """`stuck`, if the autoscaler has declined for a cause that will not pass."""
        word = autoscalers_word(job)
        if not word or word.declined in (None, Declined.FOR_NOW) or finding.verdict not in ("stuck", "never"):
            return None
        has_another_source = word.author != KARPENTER and bool(self._store.all(KARPENTER_POOLS))
        facts = finding.node_facts
        # Autoscalers replace nodes that are out of service.
        if has_another_source or gets_nodes_made(self._store, job) or (facts and facts.problem == "outage"):
            return None
        if word.declined is not Declined.SHARED_LIMIT:
            return finding if finding.verdict == "stuck" else None
        # Karpenter limits each pool, and a node without the job's devices is of another.
        devices = frozenset(filter(is_extended, job.requests) if word.author == KARPENTER else ())
        if self._may_fall_below_limit(word, devices):
            return None
        return finding if finding.verdict == "stuck" else Finding("stuck", AutoscalerAtLimit(), NODES_SYSTEM)

    @cached_property
    def _nodes_with_ending_work(self) -> set[str]:
        """With those on which it has only just ended, which the autoscaler has yet to remove."""
        ending = (job for job in self._jobs.values() if not job.stays())
        recently = self._now - STARTUP_SECONDS
        return {pod.node for job in ending for pod in job.members.pods if pod.live or pod.finished > recently}

    @cached_property
    def _nodes_in_use(self) -> set[str]:
        """An autoscaler removes any other."""
        jobs = (job for job in self._jobs.values() if job.ref.kind != "DaemonSet")
        return {pod.node for job in jobs for pod in job.placed_pods}

    def _is_idle_with(self, node: Node, devices: frozenset[str]) -> bool:
        return node.meta.name not in self._nodes_in_use and all(map(node.when_healthy.get, devices))

    def _may_fall_below_limit(self, word: AutoscalerMessage, devices: frozenset[str]) -> bool:
        if not self._store.knows(PODS):
            return True
        pools = pools_at_their_limit(word.text)
        if not pools:
            # Karpenter's limits count only its own nodes, and those of the cluster autoscaler count all.
            pools = frozenset(name for name in self._nodes_by_pool if name or word.author != KARPENTER)
        if (pools, devices) not in self._may_shrink:
            self._may_shrink[pools, devices] = any(
                node.meta.name in self._nodes_with_ending_work
                or self._is_idle_with(node, devices)
                or is_being_removed(node.meta, node.taints)
                for pool in pools
                for node in self._nodes_by_pool.get(pool, ())
            )
        return self._may_shrink[pools, devices]


def _names_its_node(shape: Shape) -> bool:
    """As a DaemonSet's pod does, so that no other node is of use to it."""
    terms = shape.constraints.terms or ()
    return bool(terms) and all(any(each.operator == "In" for each in term.match_fields) for term in terms)


def _only_needs_room(job: Job) -> bool:
    """Whether a node of the right size and labels is all that its pods ask for."""
    if job.unschedulable and rules_named_in(job.unschedulable.text):
        return False
    shapes = [replicas.shape for replicas in job.replicas]
    if any(shape.device_claims for shape in shapes):
        return False
    if any((shape.ties and shape.ties.all) or shape.constraints.volume_nodes is not None for shape in shapes):
        return False
    return not any(shape.unmodelled or (shape.scheduler and not (job.admissions or job.gangs)) for shape in shapes)


def _starts(job: Job, reason: Reason) -> Finding:
    if job.draft or job.has_unplaced_pods:
        return Finding("starts", reason, NODES_SYSTEM)
    # Until it has pods it waits for its queue or its controller, and the nodes have nothing to add.
    return Finding("starts", Starting(), None)
