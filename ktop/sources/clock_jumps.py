"""Puts the times of one recording in order, when its clock jumped back.

A recording's time is the server's, and a proxy with a wrong Date header or a clock that is being set can move it by
hours. A jump forward that lasts is a gap. A jump back is impossible, so one side of it is wrong: the shorter side is
moved, as a whole, until the two meet. That keeps every duration, whether one line was wrong or the clock was reset.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

# Bounds the work for each jump, in a file whose lines are in no order at all.
_MOST_RUNS_MOVED = 100


@dataclass(slots=True)
class Run:
    """Consecutive lines with no jump between them."""

    start: float
    end: float
    lines: int = 1
    shift: float = 0
    """What must be added to the times in its lines. `start` and `end` include it."""

    def move(self, seconds: float) -> None:
        self.start += seconds
        self.end += seconds
        self.shift += seconds


def put_in_order(runs: list[Run]) -> None:
    for index in range(1, len(runs)):
        previous, run = runs[index - 1], runs[index]
        if run.start >= previous.end:
            continue
        earlier = _moves_back((runs[i] for i in range(index - 1, -1, -1)), to_end_by=run.start)
        later = _moves_forward((runs[i] for i in range(index, len(runs))), to_start_at=previous.end)
        if len(earlier) < _MOST_RUNS_MOVED and _length(earlier) <= _length(later):
            for moved, seconds in earlier:
                moved.move(seconds)
        else:
            run.move(previous.end - run.start)


def _moves_back(latest_first: Iterable[Run], to_end_by: float) -> list[tuple[Run, float]]:
    """Each run pushes the one before it, until a gap takes up the rest."""
    moves = []
    for run in islice(latest_first, _MOST_RUNS_MOVED):
        seconds = to_end_by - run.end
        if seconds >= 0:
            break
        moves.append((run, seconds))
        to_end_by = run.start + seconds
    return moves


def _moves_forward(earliest_first: Iterable[Run], to_start_at: float) -> list[tuple[Run, float]]:
    moves = []
    for run in islice(earliest_first, _MOST_RUNS_MOVED):
        seconds = to_start_at - run.start
        if seconds <= 0:
            break
        moves.append((run, seconds))
        to_start_at = run.end + seconds
    return moves


def _length(moves: Iterable[tuple[Run, float]]) -> float:
    """In seconds. A run of one line counts as a second."""
    return sum(run.end - run.start + 1 for run, _ in moves)
