"""Kueue's scheduling cycles, played on a copy of one tree."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from ktop.model.system import Moves
from ktop.systems.kueue.assign import Assigner, Entry, Offer
from ktop.systems.kueue.quota import Branch, Usage
from ktop.systems.kueue.tree import Tree
from ktop.systems.line import WaitingLine

# Two jobs may preempt each other for ever; a step gives up on that.
_MOST_EVICTIONS = 500


class Scheduler:
    def __init__(self, tree: Tree, holders: Iterable[Entry], waiters: Iterable[Entry]) -> None:
        self.usage = Usage()
        self.lines: dict[str, WaitingLine[Entry]] = {name: WaitingLine() for name in tree.queues}
        self.admitted: dict[str, Offer] = {}
        """By workload uid, in the order of admission."""
        self.setting_aside: list[Entry] = []
        """The heads that kept room for themselves in the last cycle."""
        self._tree = tree
        self._by_branch: dict[Branch, dict[Entry, None]] = {branch: {} for branch in tree.branches.values()}
        self._by_job: dict[str, list[Entry]] = {}
        self._examples: dict[str, Entry] = {}
        self._offers: dict[object, Offer | None] = {}
        self._assigners = {
            name: Assigner(queue, tree.branches[name], self.usage, self._by_branch)
            for name, queue in tree.queues.items()
        }
        for holder in holders:
            self._hold(holder)
        for waiter in waiters:
            self._enqueue(waiter)

    def holders(self) -> Collection[str]:
        return list(self._by_job)

    def finish(self, uid: str) -> None:
        for holder in list(self._by_job.get(uid, ())):
            self._release(holder)

    def submit(self, uid: str, like: str, now: float) -> None:
        if example := self._examples.get(like):
            self._enqueue(Entry(uid, example.queue, example.priority, now, uid, example.demand))

    def _enqueue(self, entry: Entry) -> None:
        self._examples[entry.job] = entry
        self.lines[entry.queue].add((entry.demand, entry.priority), entry.rank, entry)

    def _hold(self, entry: Entry) -> None:
        branch = self._tree.branches[entry.queue]
        self._examples[entry.job] = entry
        self._by_branch[branch][entry] = None
        self._by_job.setdefault(entry.job, []).append(entry)
        self.usage.add(branch, entry.usage)
        self._offers.clear()

    def _release(self, entry: Entry) -> None:
        branch = self._tree.branches[entry.queue]
        del self._by_branch[branch][entry]
        self._by_job[entry.job].remove(entry)
        if not self._by_job[entry.job]:
            del self._by_job[entry.job]
        self.usage.add(branch, entry.usage, -1)
        self._offers.clear()

    def offer(self, entry: Entry) -> Offer | None:
        key = entry.demand, entry.priority
        if key not in self._offers:
            self._offers[key] = self._assigners[entry.queue].offer(entry)
        return self._offers[key]

    def step(self, now: float, ends_at_once: Callable[[str], bool] = lambda uid: False) -> Moves:
        """Runs cycles until one changes nothing."""
        started: list[str] = []
        evicted: list[Entry] = []
        for line in self.lines.values():
            line.reopen()
        waiting = list(self.lines.values())
        while (waiting := [line for line in waiting if line.head]) and len(evicted) < _MOST_EVICTIONS:
            before = len(evicted)
            if not self._cycle(waiting, now, ends_at_once, started, evicted):
                break
            if len(evicted) > before:  # freed quota wakes every parked workload
                for victim in evicted[before:]:
                    self._enqueue(replace(victim, usage=(), stopping=False))
                waiting = list(self.lines.values())
                for line in waiting:
                    line.reopen()
        return Moves(started, [victim.job for victim in evicted])

    def _cycle(
        self,
        lines: list[WaitingLine[Entry]],
        now: float,
        ends_at_once: Callable[[str], bool],
        started: list[str],
        evicted: list[Entry],
    ) -> bool:
        heads = [(head, self.offer(head)) for line in lines if (head := line.head)]
        heads.sort(key=lambda pair: (pair[1].borrowing if pair[1] else 0, pair[0].rank))
        aside, moved = [], False
        self.setting_aside = []
        for head, offer in heads:
            line, branch = self.lines[head.queue], self._tree.branches[head.queue]
            if offer and (offer.fits or offer.victims):
                if self._has_room(branch, offer):
                    line.pop()
                    started.append(head.job)
                    self.admitted.setdefault(head.uid, offer)
                    if not ends_at_once(head.job):
                        for victim in offer.victims:
                            self._release(victim)
                        evicted += offer.victims
                        self._hold(replace(head, usage=tuple(offer.need.items()), admitted=now))
                    moved = True
                continue
            if offer and any((kept := self._assigners[head.queue].set_aside(offer)).values()):
                self.usage.add(branch, kept.items())
                aside.append((branch, kept))
                self.setting_aside.append(head)
            # Even StrictFIFO parks a workload from a namespace that it does not admit.
            if not self._tree.queues[head.queue].strict or (head.demand and head.demand.foreign):
                line.park()
                moved = True
        for branch, kept in aside:
            self.usage.add(branch, kept.items(), -1)
        return moved

    def _has_room(self, branch: Branch, offer: Offer) -> bool:
        """Earlier heads of this cycle may have taken the room, or the victims."""
        victims = [(self._tree.branches[victim.queue], victim) for victim in offer.victims]
        if not all(victim in self._by_branch[at] for at, victim in victims):
            return False
        for at, victim in victims:
            self.usage.add(at, victim.usage, -1)
        fits = self.usage.fits(branch, offer.need.items())
        for at, victim in victims:
            self.usage.add(at, victim.usage)
        return fits
