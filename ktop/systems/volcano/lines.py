"""A waiting line for each queue, in the order of the configured plugins."""

from collections.abc import Hashable
from dataclasses import dataclass

from ktop.model.waiting_line import WaitingLine
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import Limits


@dataclass(eq=False, slots=True)
class _Ticket:
    """A gang's place in line. It is void once the gang has left the line, or has joined it again."""

    gang: Gang


class Lines:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._lines: dict[str, WaitingLine[_Ticket]] = {name: WaitingLine() for name in limits.queues}
        self._tickets: dict[Gang, _Ticket] = {}

    def add(self, gang: Gang, alone: bool = False) -> None:
        """Gangs of one shape are refused together, unless one is to be tried `alone`."""
        ticket = self._tickets[gang] = _Ticket(gang)
        shape: Hashable = ticket if alone else gang.shape
        self._lines[gang.queue].add(shape, self._limits.job_order(gang), ticket)

    def add_to_this_pass(self, gang: Gang) -> None:
        ticket = self._tickets[gang] = _Ticket(gang)
        self._lines[gang.queue].add_to_this_pass(self._limits.job_order(gang), ticket)

    def discard(self, gang: Gang) -> None:
        self._tickets.pop(gang, None)

    def reopen(self) -> list[str]:
        """Gives every waiter another try, and returns the queues that have any."""
        for line in self._lines.values():
            line.reopen()
        return [name for name in self._lines if self.head(name)]

    def head(self, queue: str) -> Gang | None:
        """Void tickets are dropped only here, as they reach the head."""
        line = self._lines[queue]
        while ticket := line.head:
            if self._tickets.get(ticket.gang) is ticket:
                return ticket.gang
            line.pop()
        return None

    def park(self, queue: str) -> None:
        self._lines[queue].park()
