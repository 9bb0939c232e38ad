"""Judges Volcano's waiters under one policy, by playing enqueue and allocate forward."""

from collections.abc import Iterable, Sequence

from ktop.kube.quantity import Amounts, larger_of
from ktop.kube.shape import requests_of
from ktop.model.findings import Finding, Hold, Holders, Short, rank_holders, unsure
from ktop.model.system import UNSEEN
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.objects import GATE
from ktop.systems.volcano.scheduler import Gang, Scheduler

# After this many waves, each remaining job is tried alone beside what never leaves.
_EXACT_ROUNDS = 30
SET_BY_NODES = "the nodes and other queues' guarantees set this ceiling"


class PolicyJudge:
    def __init__(self, limits: Limits, gangs: Sequence[Gang], others: Amounts, staying: set[str], now: float) -> None:
        self.limits = limits
        self._gangs = gangs
        self._others = others
        self._staying = staying
        self._findings: dict[object, Finding | None] = {}
        self._ranked: dict[object, Holders] = {}
        self.present = self.scheduler()
        self._halted_by = limits.broken or next(
            (gang.queue for gang in gangs if limits.policy.hierarchical and gang.job and gang.queue in limits.children),
            "",
        )
        self._at_once: set[str] = set()
        if any(gang.first for gang in gangs):
            self._play(now)

    def scheduler(self) -> Scheduler:
        return Scheduler(self.limits, self._gangs, self._others)

    def _play(self, now: float) -> None:
        self._end = scheduler = self.scheduler()
        scheduler.step(now)
        self._at_once = set(scheduler.started)
        self._is_settled = False
        for round in range(_EXACT_ROUNDS + 1):
            if not (leaving := [uid for uid in scheduler.holders() if uid not in self._staying]):
                self._is_settled = True
                break
            for uid in leaving:
                scheduler.finish(uid)
            if round < _EXACT_ROUNDS:
                scheduler.step(now)

    def _starts(self, gang: Gang) -> bool:
        if gang.job in self._end.started:
            return True
        later = next((other for other in self._end.gangs.get(gang.job, ()) if other.rank == gang.rank), None)
        if not later or (later.cannot_run and later.admitted):
            return True  # as far as the queue goes
        return not self._is_settled and self._end.would_start_alone(later)

    def finding(self, gang: Gang) -> Finding | None:
        """None when the queue is not what it waits for."""
        key = gang.queue, gang.shape, gang.admitted, gang.has_pods, gang.job in self._at_once, self._starts(gang)
        if key not in self._findings:
            self._findings[key] = self._never(gang) or self._obstacle(gang) or self._outlook(gang, *key[-2:])
        return self._findings[key]

    def _never(self, gang: Gang) -> Finding | None:
        limits = self.limits
        tested = (gang.minimum or {}) if limits.policy.enqueues and not gang.admitted else {}
        needs = {} if gang.held else larger_of(tested, requests_of(gang.full_size[0]))
        excess, beyond_capability = [], False
        for resource, need in needs.items():
            ceiling, where = min((limits.real(level, resource), level) for level in limits.levels(gang.queue))
            if need > ceiling:
                excess.append(Short(resource, None, need - ceiling, need, where))
                beyond_capability |= need > limits.queues[where].capability.get(resource, need)
        if not excess:
            return None
        detail = "" if beyond_capability else SET_BY_NODES
        return Finding("never", "exceeds-quota", GATE, excess[0].where, detail, self._shortfall(gang), tuple(excess))

    def _obstacle(self, gang: Gang) -> Finding | None:
        if (state := self.limits.queues[gang.queue].status.state) != "Open":
            return Finding("blocked", "queue-stopped", GATE, gang.queue, state.lower())
        if self._halted_by:
            fault = "has a missing or circular parent" if self.limits.broken else "has child queues, yet holds a job"
            return Finding("blocked", "queue-inactive", GATE, self._halted_by, f"it {fault}, which halts every queue")
        return None

    def _shortfall(self, gang: Gang) -> tuple[Short, ...]:
        shorts = [
            *([] if gang.admitted else self.present.enqueue_shortfall(gang)),
            *self.present.allocate_shortfall(gang, gang.first),
        ]
        return tuple({short.resource: short for short in sorted(shorts, key=lambda short: short.amount)}.values())

    def _outlook(self, gang: Gang, at_once: bool, starts: bool) -> Finding | None:
        shortfall = self._shortfall(gang)
        if not shortfall and (at_once or gang.cannot_run):
            finding = None if gang.admitted else Finding("starts", "starting", GATE, gang.queue)
        else:
            holders = self._holders(shortfall)
            is_short = bool(shortfall and (holders.count or holders.unseen))
            ahead = () if starts or holders.staying else self._stranded(gang.queue)
            finding = Finding(
                "starts" if starts else "stuck",
                "quota" if is_short else "behind",
                GATE,
                gang.queue,
                "",
                shortfall,
                (),
                holders,
                ahead,
            )
        if plugins := self.limits.policy.unknown_plugins:
            return unsure(
                finding or Finding("starts", "starting", GATE, gang.queue), f"the plugin {', '.join(plugins)}"
            )
        if finding and finding.verdict == "stuck" and self.limits.policy.evicts:
            return unsure(finding, "Volcano's preemption and reclaim")
        return finding

    def _stranded(self, queue: str) -> tuple[str, ...]:
        """Those that end up admitted in its queue for good."""
        key = "stranded", queue
        if key not in self._ranked:
            gangs = (
                gang for gangs in self._end.gangs.values() for gang in gangs if gang.admitted and gang.queue == queue
            )
            self._ranked[key] = rank_holders(Hold(gang.job, "", 1, True) for gang in gangs)
        return tuple(hold.uid for hold in self._ranked[key].largest[:4])

    def _holders(self, shortfall: Iterable[Short]) -> Holders:
        key = frozenset((short.resource, short.where) for short in shortfall)
        if key not in self._ranked:
            used = [
                (gang, resource, amount)
                for gang in self._gangs
                for resource, where in sorted(key)
                if not where or where in self.limits.levels(gang.queue)
                if (amount := max(gang.held.get(resource, 0), (gang.minimum or {}).get(resource, 0) * gang.admitted))
            ]
            holds = (
                Hold(gang.job, r, amount, gang.job in self._end.gangs and self._is_left(gang))
                for gang, r, amount in used
                if gang.job
            )
            self._ranked[key] = rank_holders(holds, any(gang.job == UNSEEN for gang, _, _ in used))
        return self._ranked[key]

    def _is_left(self, gang: Gang) -> bool:
        return gang.job in self._staying or not (gang.held or self._starts(gang))
