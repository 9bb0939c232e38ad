"""What can be wrong with a store."""

from typing import Literal, NamedTuple

Problem = Literal["locked", "full", "read-only", "damaged", "newer", "slow", "failing"]


class Fault(NamedTuple):
    problem: Problem
    detail: str = ""
    """In the words of SQLite or of the operating system."""


class HistoryError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(*fault)
        self.fault = fault
