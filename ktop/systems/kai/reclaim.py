"""When one queue may take room from another. They are compared where their paths in the tree part."""

import math

from ktop.systems.kai.gang import Gang
from ktop.systems.kai.ledger import Ledger, Turn
from ktop.systems.kai.lines import Lines
from ktop.systems.kai.quantities import Quantities

# Ordering so many waiting gangs takes about as long as examining one victim.
_WAITERS_PER_VICTIM = 10


class Reclaim:
    """For one gang. It is made before that gang is charged or anything is evicted."""

    def __init__(self, ledger: Ledger, lines: Lines, gang: Gang) -> None:
        self._lines = lines
        self.effort_of_a_comparison = len(lines) // _WAITERS_PER_VICTIM
        self._gang = gang
        self._ledger = ledger
        self._queue = gang.queue
        self._need = gang.need
        path = ledger.tree.paths[gang.queue]
        self._turns = {name: ledger.turn(name, self._need) for name in path}
        self._latest_turns: dict[str, Turn] = {}

    def is_within_quota_against(self, queue: str) -> bool:
        ours, _ = self._ledger.tree.rivals(self._queue, queue)
        return not self._turns[ours].goes_over_its_quota

    def may_take_from(self, queue: str) -> bool:
        """From a queue over its fair share, or from one over its quota if the gang stays within its own."""
        ledger = self._ledger
        _, theirs = ledger.tree.rivals(self._queue, queue)
        allocated = ledger.allocated[theirs]
        if not allocated.is_within(ledger.allowance[theirs]):
            return True
        return self.is_within_quota_against(queue) and not allocated.is_within(ledger.tree.queues[theirs].quota)

    def goes_before(self, victim: Gang, evicted: Quantities) -> bool:
        """KAI tries the eviction out, and gives it up if the victim would be reached first and get its room back."""
        ours, theirs = self._ledger.tree.rivals(self._queue, victim.queue)
        if ours not in self._latest_turns:
            self._latest_turns[ours] = self._lines.latest_turn(ours, self._gang, self._need)
        return self._latest_turns[ours] < self._lines.latest_turn(theirs, victim, evicted)

    def leaves_it_fairer_than(self, queue: str, evicted: Quantities) -> bool:
        """Once the gang is charged, its side must not be further over its fair share than the other."""
        ledger = self._ledger
        ours, theirs = ledger.tree.rivals(self._queue, queue)
        for index, involved in enumerate(self._need.plus(evicted)):
            our_saturation, their_saturation = (self._saturation(name, index) for name in (ours, theirs))
            if (
                involved
                and ledger.fair_share[theirs][index]
                and our_saturation > 1
                and our_saturation >= their_saturation
            ):
                return False
        return True

    def _saturation(self, name: str, index: int) -> float:
        allocated, fair_share = self._ledger.allocated[name][index], self._ledger.fair_share[name][index]
        if not fair_share:
            return math.inf if allocated else 0
        return allocated / fair_share
