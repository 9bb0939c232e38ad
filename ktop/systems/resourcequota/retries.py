"""A namespace played forward. Nobody is woken when quota is freed: the first to retry gets it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from random import Random

from ktop.model.system import Moves

Charges = Mapping[tuple[str, str], int]
"""By quota name and key."""


@dataclass
class Retrier:
    uid: str
    need: Charges
    since: float
    last_try: float
    longest_pause: float

    def next_try(self, after: float) -> float:
        """Each pause is twice the last, which makes it as long as the whole wait so far."""
        time = self.last_try
        while time < after and time - self.since + 1 < self.longest_pause:
            time += max(1, time - self.since + 1)
        return time + max(0, -((time - after) // self.longest_pause)) * self.longest_pause


class Retries:
    def __init__(
        self, room: Charges, held: Mapping[str, Charges], waiters: Collection[Retrier], random: Random
    ) -> None:
        self._room = dict(room)
        self._held = dict(held)
        self._waiting = {w.uid: replace(w, last_try=w.last_try + random.uniform(-1, 2)) for w in waiters}
        self._needs = {**held, **{waiter.uid: waiter.need for waiter in waiters}}

    def holders(self) -> Collection[str]:
        return list(self._held)

    def finish(self, uid: str) -> None:
        for key, amount in self._held.pop(uid, {}).items():
            self._room[key] += amount * (key[1] != "count/pods")

    def submit(self, uid: str, like: str, now: float) -> None:
        if need := self._needs.get(like):
            self._waiting[uid] = Retrier(uid, need, now, now, 60)

    def _fits(self, waiter: Retrier) -> bool:
        return all(amount <= self._room[key] for key, amount in waiter.need.items())

    def step(self, now: float) -> Moves:
        tries = [(waiter.next_try(now - 0.01), uid) for uid, waiter in self._waiting.items() if self._fits(waiter)]
        started: list[str] = []
        for time, uid in sorted(tries):
            if self._fits(waiter := self._waiting[uid]):
                if time > now:
                    return Moves(started, again=time)
                for key, amount in waiter.need.items():
                    self._room[key] -= amount
                before = self._held.get(uid, {})
                self._held[uid] = {key: before.get(key, 0) + waiter.need.get(key, 0) for key in {*before, *waiter.need}}
                started.append(self._waiting.pop(uid).uid)
        return Moves(started)
