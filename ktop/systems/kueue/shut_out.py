"""Sees that nobody in a line can be admitted, which spares a full cohort a cycle for each size of Workload."""

from collections.abc import Callable
from typing import NamedTuple

from ktop.systems.kueue.demand import MINIMUM_SIZE, Demand
from ktop.systems.kueue.fair_sharing.usage_line import UsageLine
from ktop.systems.kueue.lines import Line
from ktop.systems.kueue.objects import FlavorAmounts, FlavorResource
from ktop.systems.kueue.preemptor import Preemptor
from ktop.systems.kueue.shortages import Room
from ktop.systems.kueue.workload_info import WorkloadInfo


class _Proof(NamedTuple):
    """That a line was shut out. It is quick to check again, for as long as nobody joins the line."""

    additions: int
    first: WorkloadInfo
    """The one of the line that may preempt the most."""
    lacking: FlavorAmounts
    """No Workload of the line fits while the queue can get none of these amounts."""


class ShutOut:
    """For the line of one BestEffortFIFO ClusterQueue."""

    def __init__(self, available: Room, preemptor: Preemptor) -> None:
        self._available = available
        self._preemptor = preemptor
        self._proof: _Proof | None = None

    def applies_to_all(self, line: Line, is_admissible: Callable[[WorkloadInfo], bool]) -> bool:
        """`is_admissible` is the full test, for those of which the amounts alone do not tell."""
        if self._proof and self._proof.additions == line.additions and self._still_holds(self._proof):
            return True
        waiters = line.one_of_each_shape()
        proof = _Proof(line.additions, first=min(waiters, key=lambda waiter: waiter.rank), lacking={})
        if self._preemptor.has_candidates_in_queue(proof.first):
            # In a line that is ordered by past use, nothing tells which Workload of a shape is tried first.
            return not isinstance(line, UsageLine) and not any(map(is_admissible, waiters))
        is_proven = True
        for waiter in waiters:
            if not self._lacks_quota(waiter.need, proof.lacking):
                if is_admissible(waiter):
                    return False
                is_proven = False
        self._proof = proof if is_proven else None
        return True

    def _still_holds(self, proof: _Proof) -> bool:
        if self._preemptor.has_candidates_in_queue(proof.first):
            return False
        return all(self._is_out_of_reach(key, amount) for key, amount in proof.lacking.items())

    def _lacks_quota(self, demand: Demand, lacking: FlavorAmounts) -> bool:
        """Whether some pod set lacks it in every flavor. What it lacks is added to `lacking`."""
        for request in demand.requests:
            for amounts in request.options(MINIMUM_SIZE, {}).values():
                if not self._lacks_some(amounts, lacking):
                    break
            else:
                return True
        return demand.is_inadmissible

    def _lacks_some(self, amounts: FlavorAmounts, lacking: FlavorAmounts) -> bool:
        for key, least in lacking.items():
            if amounts.get(key, 0) >= least:
                return True
        for key, amount in amounts.items():
            if self._is_out_of_reach(key, amount):
                lacking[key] = amount
                return True
        return False

    def _is_out_of_reach(self, key: FlavorResource, amount: int) -> bool:
        return amount > self._available(key) and not self._preemptor.may_take_from_cohort(key, amount)
