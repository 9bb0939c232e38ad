"""Judges the workloads of one cohort tree by playing it forward."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.node import NAMESPACES
from ktop.kube.selectors import matches_all
from ktop.model.findings import Finding, Hold, Holders, Short, rank_holders, unsure
from ktop.model.job import Job
from ktop.model.system import UNSEEN, Context
from ktop.systems.kueue.assign import Entry
from ktop.systems.kueue.config import CONFIGS, DEFAULT_CONFIG
from ktop.systems.kueue.demand import Demand, could_ever_fit, demand_of, fewer_pods, lacking
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.objects import COHORTS, FLAVORS, ClusterQueue, Slot
from ktop.systems.kueue.quota import Usage
from ktop.systems.kueue.scheduler import Scheduler
from ktop.systems.kueue.standing import GATE, queue_obstacle
from ktop.systems.kueue.tree import Tree
from ktop.systems.kueue.workload import WORKLOADS, Workload

# While the order of starts matters, this many waves are played in full. Later jobs are tried one by one.
_EXACT_ROUNDS = 20


class TreeJudge:
    """Add every holder and waiter, then `play`, then ask for findings."""

    def __init__(self, tree: Tree, context: Context) -> None:
        self.tree = tree
        self.holders: list[Entry] = []
        self.waiters: list[Entry] = []
        self.usage = Usage()
        self.obstacles = {name: queue_obstacle(context.store, q, tree.has_loop) for name, q in tree.queues.items()}
        self._context = context
        self._store = context.store
        self._config = next(iter(context.store.all(CONFIGS)), DEFAULT_CONFIG)
        self._demands: dict[object, Demand] = {}
        self._staying: set[str] = set()
        self._findings: dict[object, Finding] = {}
        self._impossible: dict[Demand, Finding | None] = {}
        self._ranked: dict[object, Holders] = {}
        self._last_movement = 0.0

    @cached_property
    def unreadable(self) -> str:
        """What the arithmetic needs and lacks."""
        if self.tree.cohorts and not self._store.knows(COHORTS):
            return "Cohorts"
        return "" if self._store.knows(FLAVORS) else "ResourceFlavors"

    def entry(self, job: Job, workload: Workload, queue: ClusterQueue) -> Entry:
        name, namespace = queue.meta.name, workload.meta.namespace
        key = name, namespace, workload.pod_sets
        if not (demand := self._demands.get(key)):
            demand = self._demands[key] = demand_of(self._store, self._config, queue, namespace, workload.pod_sets)
            admits = self._admits(queue, namespace)
            demand.foreign = admits is False
            if admits is None:
                demand.unmodelled = "the namespace's labels"
        if self._context.stays(job):
            self._staying.add(job.uid)
        time, eviction = workload.meta.created, workload.eviction
        if eviction and (
            eviction.reason == "AdmissionCheck"
            or (eviction.reason == "PodsReadyTimeout" and not self._config.requeues_by_creation)
        ):
            time = eviction.time
        usage = workload.usage if workload.holds else ()
        return Entry(
            job.uid,
            name,
            workload.priority,
            time,
            workload.meta.uid,
            demand,
            usage,
            workload.admitted,
            workload.stage == "stopping",
        )

    def _admits(self, queue: ClusterQueue, name: str) -> bool | None:
        if queue.namespaces is None:
            return False
        namespace = self._store.get(NAMESPACES, name)
        labels = {"kubernetes.io/metadata.name": name, **(namespace.meta.labels if namespace else {})}
        if namespace or all(requirement.key in labels for requirement in queue.namespaces):
            return matches_all(queue.namespaces, labels)
        return None

    def count_usage(self) -> None:
        """Whatever a queue reports beyond the holders in sight belongs to work that cannot be read, and may end."""
        for holder in self.holders:
            self.usage.add(self.tree.branches[holder.queue], holder.usage)
        for name, queue in () if self._store.has_all(WORKLOADS) else self.tree.queues.items():
            branch = self.tree.branches[name]
            reported = (queue.status.reserved or {}).items()
            if rest := [(slot, more) for slot, total in reported if (more := total - self.usage.of(branch, slot)) > 0]:
                self.usage.add(branch, rest)
                self.holders.append(Entry(UNSEEN, name, 0, 0, UNSEEN, None, rest))
        # Kueue frees a finished job's quota at once. If it has not, it is down, and its waiters must show as stalled.
        jobs = self._context.all_jobs
        ended = {h for h in self.holders if h.job and jobs[h.job].state == "finished" and h.job not in self._staying}
        for holder in ended:
            self.usage.add(self.tree.branches[holder.queue], holder.usage, -1)
        self.holders = [holder for holder in self.holders if holder not in ended]

    def scheduler(self) -> Scheduler:
        return Scheduler(self.tree, self.holders, self.waiters)

    def play(self, jobs: Sequence[Job]) -> None:
        written = (queue.status.changed for queue in self.tree.queues.values())
        self._last_movement = max([*(job.finished for job in jobs), *(h.admitted for h in self.holders), *written, 0])
        self._end = scheduler = self.scheduler()
        scheduler.step(self._context.now)
        self._at_once = dict(scheduler.admitted)
        strict_heads = self.tree.cohorts and any(queue.strict for queue in self.tree.queues.values())
        for _ in range(_EXACT_ROUNDS):
            leaving = [uid for uid in scheduler.holders() if uid not in self._staying]
            for uid in leaving:
                scheduler.finish(uid)
            lasting = any(w.job in self._staying and w.uid not in scheduler.admitted for w in self.waiters)
            if not (leaving and (lasting or strict_heads)):
                break
            scheduler.step(self._context.now)
        for uid in scheduler.holders():
            if uid not in self._staying:
                scheduler.finish(uid)
        scheduler.step(self._context.now, lambda uid: uid not in self._staying)
        self._heads = {name: line.head for name, line in scheduler.lines.items()}
        self._newcomers = tuple(w.job for w in self.waiters if w.job in self._staying and w.uid in scheduler.admitted)

    def impossibility(self, entry: Entry, workload: Workload) -> Finding | None:
        """Why it could not start even in an empty tree."""
        demand = entry.demand or Demand()
        if demand not in self._impossible:
            self._impossible[demand] = self._never(entry.queue, demand)
        finding = self._impossible[demand]
        said = parse_message(workload.message.text) if workload.message else None
        if finding and finding.verdict == "never" and not (said and said.cause == finding.cause):
            hidden = finding.cause == "resource-not-covered" and not self._store.knows(CONFIGS)
            if hidden and any(pods.reported is None for pods in workload.pod_sets):
                return unsure(finding, "Kueue's configuration")
        if not finding and said and said.cause in ("invalid-request", "namespace-not-allowed"):
            lacks_labels = said.cause == "namespace-not-allowed" and demand.unmodelled == "the namespace's labels"
            if lacks_labels or (said.cause == "invalid-request" and not self._knows_limits(workload)):
                return Finding("never", said.cause, GATE, entry.queue, said.detail, evidence="reported")
        return finding

    def _knows_limits(self, workload: Workload) -> bool:
        return self._store.knows(LIMIT_RANGES, workload.meta.namespace)

    def _never(self, name: str, demand: Demand) -> Finding | None:
        ceiling = self.tree.branches[name].ceiling
        if demand.foreign:
            return Finding("never", "namespace-not-allowed", GATE, name)
        if demand.violation:
            finding = Finding("never", "invalid-request", GATE, name, violation=demand.violation)
        elif demand.uncovered:
            finding = Finding("never", "resource-not-covered", GATE, name, demand.uncovered)
        elif demand.no_flavor:
            finding = Finding("never", "no-flavor", GATE, name, demand.no_flavor)
        elif could_ever_fit(demand, ceiling):
            return None
        else:
            finding = Finding(
                "never",
                "exceeds-quota",
                GATE,
                name,
                excess=lacking(demand, ceiling),
                smaller=fewer_pods(demand, ceiling),
            )
        finding = replace(finding, shortfall=lacking(demand, self._room(name)))
        return unsure(finding, demand.doubt) if demand.doubt else finding

    def _room(self, name: str) -> Callable[[Slot], int]:
        branch = self.tree.branches[name]
        return lambda slot: self.usage.available(branch, slot)

    def shortfall(self, entry: Entry) -> tuple[Short, ...]:
        return lacking(entry.demand, self._room(entry.queue)) if entry.demand else ()

    def finding(self, entry: Entry, workload: Workload) -> Finding:
        """For a waiter that is in line and could fit."""
        offer, starts = self._at_once.get(entry.uid), entry.uid in self._end.admitted
        is_head = self._heads[entry.queue] is entry
        victims = tuple(victim.job for victim in offer.victims) if offer else None
        key = entry.demand, entry.priority, victims, starts, is_head
        if not (finding := self._findings.get(key)):
            finding = self._findings[key] = self._qualified(self._outlook(entry, victims, starts, is_head), entry)
        if finding.verdict == "starts" and (workload.stage == "backoff" or workload.requeue_at > self._context.now):
            return replace(finding, cause="backoff", until=workload.requeue_at)
        if finding.cause != "starting":
            return finding
        said = parse_message(workload.message.text) if workload.message else None
        if said and said.cause == "unmodelled":
            return unsure(finding, "topology-aware placement")
        if said and said.detail == "PodsReady":
            return Finding("starts", "behind", GATE, entry.queue, "another job's pods to be ready")
        return replace(finding, clear_since=max(finding.clear_since, workload.requeue_at))

    def _outlook(self, entry: Entry, victims: tuple[str, ...] | None, starts: bool, is_head: bool) -> Finding:
        name, queue = entry.queue, self.tree.queues[entry.queue]
        shortfall = self.shortfall(entry)
        if victims:
            return Finding("starts", "preempting", GATE, name, shortfall=shortfall, blockers=victims)
        if victims is not None:
            return Finding("starts", "starting", GATE, name, clear_since=self._last_movement)
        holders = self._holders(name, shortfall) if shortfall else Holders()
        has_room_later = bool((offer := self._end.offer(entry)) and (offer.fits or offer.victims))
        if shortfall and (holders.count or holders.unseen) and (starts or not has_room_later):
            smaller = fewer_pods(entry.demand, self._room(name)) if entry.demand else None
            blockers = () if starts or holders.staying else self._newcomers[:3]
            return Finding(
                "starts" if starts else "stuck",
                "quota",
                GATE,
                name,
                "",
                shortfall,
                (),
                holders,
                blockers,
                smaller=smaller,
            )
        if starts:
            return Finding("starts", "behind", GATE, name, shortfall=shortfall, holders=holders)
        head = self._heads[name]
        if not has_room_later:
            blockers = self._newcomers[:3]
        elif head and not is_head and queue.strict:
            blockers = (head.job,)
        else:
            blockers = tuple(other.job for other in self._end.setting_aside)
        return Finding("stuck", "behind", GATE, name, shortfall=shortfall, holders=holders, blockers=blockers)

    def _qualified(self, finding: Finding, entry: Entry) -> Finding:
        queue = self.tree.queues[entry.queue]
        if entry.demand and entry.demand.unmodelled:
            return unsure(finding, entry.demand.unmodelled)
        reordered = finding.cause == "behind" and (queue.orders_by_usage or self._config.fair_sharing)
        may_preempt = self._config.fair_sharing and queue.preemption.reclaim_within_cohort != "Never"
        return unsure(finding, "fair sharing") if finding.verdict == "stuck" and (reordered or may_preempt) else finding

    @cached_property
    def _by_queue(self) -> dict[str, list[Entry]]:
        by_queue: dict[str, list[Entry]] = {name: [] for name in self.tree.queues}
        for holder in self.holders:
            by_queue[holder.queue].append(holder)
        return by_queue

    def _holders(self, name: str, shortfall: Iterable[Short]) -> Holders:
        """The queue's own, and where it is they who leave it short, those who draw on the shared pool."""
        branch, slots = self.tree.branches[name], frozenset((short.flavor or "", short.resource) for short in shortfall)
        alone = Usage()
        alone.add(branch, [(slot, self.usage.of(branch, slot)) for slot in slots])
        shared = frozenset(s for s in slots if alone.available(branch, s) > self.usage.available(branch, s))
        own = frozenset(s for s in slots if self.usage.of(branch, s) and not (s in shared and self._draws(name, s)))
        key = shared, own, name if own else ""
        if key not in self._ranked:
            used = [
                (holder, slot, amount)
                for other in (self.tree.queues if shared else (name,))
                if (wanted := {s for s in shared if self._draws(other, s)} | (own if other == name else set()))
                for holder in self._by_queue[other]
                for slot, amount in holder.usage
                if slot in wanted
            ]
            holds = (
                Hold(h.job, slot[1], amount, h.job in self._staying) for h, slot, amount in used if h.job != UNSEEN
            )
            self._ranked[key] = rank_holders(holds, any(holder.job == UNSEEN for holder, _, _ in used))
        return self._ranked[key]

    def _draws(self, name: str, slot: Slot) -> bool:
        branch = self.tree.branches[name]
        return self.usage.of(branch, slot) > branch.kept.get(slot, 0)
