"""Chooses which of a cluster's recordings to follow at each time."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ktop.kube.kind import LOADING, KindState
from ktop.kube.pod import PODS
from ktop.sources.recording_index import Recording


class Turn(NamedTuple):
    """A time in which one recording is followed, or several of bare watch events together."""

    recordings: Sequence[Recording]
    joined_at: float | None = None
    """When it takes over from another recording. None if it is followed from its start."""
    left_at: float = math.inf


class _Worth(NamedTuple):
    """How much a recording knows at some time. The greater is the better."""

    is_running: bool = False
    is_outside_gaps: bool = False
    sees_pods: bool = False
    namespaces: float = 0
    is_undamaged: bool = False


def turns(recordings: Sequence[Recording]) -> Iterator[Turn]:
    for group in _overlapping_groups(recordings):
        # Streams of watch events may each hold other kinds, and a repeated event does no harm, so they are merged.
        if len(group) == 1 or all(recording.kinds is None for recording in group):
            yield Turn(group)
        else:
            yield from _turns_within(group)


def _overlapping_groups(recordings: Sequence[Recording]) -> list[list[Recording]]:
    groups: list[list[Recording]] = []
    end = -math.inf
    for recording in sorted(recordings, key=lambda r: (r.start, -r.end, r.file.name)):
        if recording.start >= end:
            groups.append([])
        groups[-1].append(recording)
        end = max(end, recording.end)
    return groups


def _turns_within(group: Sequence[Recording]) -> Iterator[Turn]:
    """A recording is followed until it ends or another knows more."""
    worths = {recording: _worth_over_time(recording) for recording in group}
    times = sorted({time for steps in worths.values() for time, _ in steps})
    current, joined_at = group[0], None
    for time, _ in pairwise(times):
        worth = {recording: _worth_at(steps, time) for recording, steps in worths.items()}
        best = max(group, key=worth.__getitem__)
        if worth[best] > worth[current]:
            yield Turn([current], joined_at, left_at=time)
            current, joined_at = best, time
    yield Turn([current], joined_at)


def _worth_at(steps: Sequence[tuple[float, _Worth]], time: float) -> _Worth:
    index = bisect_right(steps, time, key=lambda step: step[0])
    return steps[index - 1][1] if index else _Worth()


def _worth_over_time(recording: Recording) -> list[tuple[float, _Worth]]:
    """Each time at which its worth changes, with the new worth."""
    steps: list[tuple[float, _Worth]] = []
    pods: KindState = LOADING
    is_undamaged, last_time = True, recording.start
    for time, line, after_gap, after_damage in recording.lines():
        if after_gap:
            steps.append((last_time, _Worth(is_running=True)))
        if after_damage:
            is_undamaged = False
        if line.state and line.kind == PODS.key:
            pods = line.state
        worth = _Worth(is_running=True, is_outside_gaps=True, is_undamaged=is_undamaged)
        if recording.kinds is None:
            worth = worth._replace(sees_pods=True)
        elif pods.phase == "synced":
            namespaces = math.inf if pods.namespaces is None else len(pods.namespaces)
            worth = worth._replace(sees_pods=True, namespaces=namespaces)
        if not steps or steps[-1][1] != worth:
            steps.append((time, worth))
        last_time = time
    return [*steps, (recording.end, _Worth())]
