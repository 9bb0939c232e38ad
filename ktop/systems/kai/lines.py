"""A waiting line for each leaf queue, and the order in which the tree serves them."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from ktop.model.waiting_line import WaitingLine
from ktop.systems.kai.gang import Gang
from ktop.systems.kai.ledger import Ledger, Turn
from ktop.systems.kai.quantities import Quantities
from ktop.systems.kai.tree import TOP


class _Ticket(NamedTuple):
    """A gang's place in line. It is void once the gang has left the line, or has joined it again."""

    gang: Gang


class _Offer(NamedTuple):
    """The gang that a queue would start next."""

    turn: Turn
    gang: Gang


class Lines:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lines: dict[str, WaitingLine[_Ticket]] = {name: WaitingLine() for name in ledger.tree.leaves}
        self._tickets: dict[Gang, _Ticket] = {}

    def update(self, gang: Gang, in_this_pass: bool = False) -> None:
        """Gives it the place that it has now, if it has pods to place."""
        self._tickets.pop(gang, None)
        if not gang.pending:
            return
        ticket = self._tickets[gang] = _Ticket(gang)
        if in_this_pass:
            self._lines[gang.queue].add_to_this_pass(gang.rank, ticket)
        else:
            self._lines[gang.queue].add(gang.shape, gang.rank, ticket)

    def latest_turn(self, name: str, gang: Gang, need: Quantities) -> Turn:
        """The worst turn that a queue on the gang's path has until the gang is reached.

        Each job before it is offered first, so one large job at the head holds the queue back for all.
        """
        ledger, tree = self._ledger, self._ledger.tree
        needs = {need, *(other.need for other in self._waiting_in(gang.queue) if other.rank < gang.rank)}
        for level in takewhile(name.__ne__, tree.paths[gang.queue]):
            latest = max(ledger.turn(level, each) for each in needs)
            for sibling in tree.children[tree.queues[level].parent]:
                if sibling != level:
                    needs.update(self._needs_offered_before(latest, sibling))
        return max(ledger.turn(name, each) for each in needs)

    def _needs_offered_before(self, turn: Turn, name: str) -> Iterator[Quantities]:
        tree = self._ledger.tree
        for leaf in [name] if name in self._lines else [each for each in tree.leaves if name in tree.paths[each]]:
            for gang in sorted(self._waiting_in(leaf), key=lambda gang: gang.rank):
                if self._ledger.turn(name, gang.need) > turn:
                    break
                yield gang.need

    def _waiting_in(self, leaf: str) -> list[Gang]:
        line = self._lines.get(leaf, ())
        return [ticket.gang for ticket in line if self._tickets.get(ticket.gang) is ticket]

    def __len__(self) -> int:
        return len(self._tickets)

    def one_pass(self, is_worth_trying: Callable[[Gang], bool] = lambda gang: True) -> Iterator[Gang]:
        """A gang that is not updated before the next is asked for has been refused, and so have all of its shape."""
        tree = self._ledger.tree
        offers: dict[str, dict[str, _Offer]] = {name: {} for name in (TOP, *tree.paths)}
        for name, line in self._lines.items():
            line.reopen()
            if gang := self._head(name, is_worth_trying):
                self._renew_offers(name, gang, offers)
        while offers[TOP]:
            gang = min(offers[TOP].values()).gang
            ticket = self._tickets.get(gang)
            if gang is self._head(gang.queue, is_worth_trying):
                yield gang
                if self._tickets.get(gang) is ticket:
                    self._lines[gang.queue].park()
            self._renew_offers(gang.queue, self._head(gang.queue, is_worth_trying), offers)

    def _renew_offers(self, leaf: str, gang: Gang | None, offers: dict[str, dict[str, _Offer]]) -> None:
        """`offers` are by parent and then by child. Each queue passes up the best of its children's."""
        tree = self._ledger.tree
        for name in tree.paths[leaf]:
            siblings = offers[tree.queues[name].parent]
            if gang:
                siblings[name] = _Offer(self._ledger.turn(name, gang.need), gang)
            else:
                siblings.pop(name, None)
            gang = min(siblings.values()).gang if siblings else None

    def _head(self, queue: str, is_worth_trying: Callable[[Gang], bool]) -> Gang | None:
        """Void tickets are dropped only here, as they reach the head."""
        line = self._lines[queue]
        while ticket := line.head:
            if self._tickets.get(ticket.gang) is not ticket:
                line.pop()
            elif is_worth_trying(ticket.gang):
                return ticket.gang
            else:
                line.park()
        return None
