"""The recordings of one cluster as one stream of moments, in order of time, with what was not recorded marked stale."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from ktop.kube.kind import ABSENT, LOADING, SYNCED, Kind, KindState
from ktop.kube.meta import group_of
from ktop.sources.decode import Decoder, identify
from ktop.sources.documents import Document
from ktop.sources.dump_kinds import DumpKinds
from ktop.sources.overlaps import Turn, turns
from ktop.sources.recording_index import Bookmark, Recording, TimedLine
from ktop.sources.stream import NOT_RECORDED, Change, Delete, Moment, Prune, Put, SetState, key_of

_KIND_NOT_RECORDED = KindState("forbidden", "not in the recording")


def stored_kinds(decoder: Decoder) -> list[Kind[Any]]:
    return [kind for kind in decoder.kinds if kind.access != "manifest"]


def changes_in(documents: Iterable[Document], decoder: Decoder) -> Iterator[Change]:
    for document in documents:
        for kind in decoder.kinds_named(group_of(document.api_version), document.kind):
            if kind.access == "manifest":
                continue
            if document.deleted:
                named = identify(document.raw)
                yield Delete(kind, str(named.namespace), str(named.name))
            else:
                yield decoder.change(kind, document.raw)


@dataclass
class Cursor:
    """How far a timeline has been read. A generator cannot be copied, so all that it must remember is kept here."""

    dump_kinds: DumpKinds
    last_time: float
    states: dict[Kind[Any], KindState] = field(default_factory=dict)
    turns_begun: int = 0
    bookmarks: dict[Recording, Bookmark] = field(default_factory=dict)
    """Of the recordings of the present turn."""
    moment_of_last_line: Moment | None = None
    can_resume: bool = False
    """Whether a copy would go on with the next moment. At a gap or a change of recordings, lines are read ahead."""


class Timeline:
    def __init__(self, name: str, recordings: Sequence[Recording], decoder: Decoder) -> None:
        self.name = name
        self.recordings = sorted(recordings, key=lambda recording: (recording.start, recording.file.name))
        self.headers = [recording.header for recording in self.recordings if recording.header]
        self.start = self.recordings[0].start
        self.end = max(recording.end for recording in recordings)
        self.initial: Sequence[Change] = ()
        """What a dump says there was before the first line."""
        self._decoder = decoder
        self._kinds = {kind.key: kind for kind in stored_kinds(decoder)}
        self._turns = list(turns(recordings))

    def new_cursor(self) -> Cursor:
        return Cursor(self._new_dump_kinds(), last_time=self.start)

    def _new_dump_kinds(self) -> DumpKinds:
        return DumpKinds(list(self._kinds.values()))

    def moments(self, cursor: Cursor | None = None) -> Iterator[Moment]:
        """From the start, or from the cursor, which it moves as it goes."""
        cursor = cursor or self.new_cursor()
        for moment in self._recorded_moments(cursor):
            is_of_last_line = moment is cursor.moment_of_last_line
            if moment.after_gap and moment.time > cursor.last_time:
                stale = _stale_since(cursor.last_time, cursor.states)
                cursor.can_resume = False
                # The last moment before the gap was itself recorded.
                yield Moment(math.nextafter(cursor.last_time, math.inf), stale, after_gap=True)
                restored = [SetState(kind, cursor.states[kind]) for kind, _ in stale]
                moment = moment._replace(changes=[*restored, *moment.changes])
            cursor.states.update(change for change in moment.changes if isinstance(change, SetState))
            cursor.last_time = moment.time
            cursor.can_resume = is_of_last_line
            yield moment

    def _recorded_moments(self, cursor: Cursor) -> Iterator[Moment]:
        if cursor.turns_begun:
            turn = self._turns[cursor.turns_begun - 1]
            yield from _until(turn, self._from_the_bookmarks(turn.recordings, cursor))
        elif self.initial:
            yield Moment(self.start, [*cursor.dump_kinds.states(self.initial), *self.initial])
        for turn in self._turns[cursor.turns_begun :]:
            cursor.turns_begun += 1
            cursor.bookmarks = {}
            if turn.joined_at is None:
                yield from _until(turn, self._from_the_start(turn.recordings, cursor))
            else:
                # The recording is read again from its start, so what was inferred from others must not count.
                cursor.dump_kinds = self._new_dump_kinds()
                moments = _until(turn, self._from_the_start(turn.recordings, cursor))
                yield from self._joined(turn.joined_at, moments)

    def _from_the_start(self, recordings: Sequence[Recording], cursor: Cursor) -> Iterator[Moment]:
        recorded_kinds = recordings[0].kinds
        opening = [] if recorded_kinds is None else self._opening(recorded_kinds)
        yield Moment(recordings[0].start, opening, after_gap=True)
        yield from self._from_the_bookmarks(recordings, cursor)

    def _from_the_bookmarks(self, recordings: Sequence[Recording], cursor: Cursor) -> Iterator[Moment]:
        are_bare_events = recordings[0].kinds is None
        streams = [recording.lines_after(cursor.bookmarks.get(recording)) for recording in recordings]
        for timed, bookmark in heapq.merge(*streams, key=lambda marked: marked[1].time):
            changes = self._changes(timed)
            if are_bare_events:
                changes = cursor.dump_kinds.states(changes) + changes
            cursor.bookmarks[bookmark.recording] = bookmark
            cursor.moment_of_last_line = Moment(timed.time, changes, timed.after_gap)
            yield cursor.moment_of_last_line

    def _opening(self, recorded_kinds: set[str]) -> list[Change]:
        """A recorder lists everything anew, so nothing is kept from an earlier recording."""
        changes: list[Change] = []
        for key, kind in self._kinds.items():
            if kind.access == "poll":
                state = SYNCED
            elif key in recorded_kinds:
                state = LOADING
            elif kind.unknown_to_old_recordings:
                state = ABSENT
            else:
                state = _KIND_NOT_RECORDED
            changes += [SetState(kind, state), Prune(kind, None, frozenset())]
        return changes

    def _changes(self, timed: TimedLine) -> list[Change]:
        line = timed.line
        if line.type == "STATE" and line.state and line.kind in self._kinds:
            return [SetState(self._kinds[line.kind], line.state)]
        return list(changes_in(line.documents(), self._decoder))

    def _joined(self, time: float, moments: Iterator[Moment]) -> Iterator[Moment]:
        """All up to that time comes as one moment with only the outcome, so that nothing happens twice."""
        states: dict[Kind[Any], SetState] = {}
        objects: dict[Kind[Any], dict[tuple[str, str], Put | Delete]] = {kind: {} for kind in self._kinds.values()}
        following = []
        for moment in moments:
            if moment.time > time:
                following.append(moment)
                break
            for change in moment.changes:
                if isinstance(change, SetState):
                    states[change.kind] = change
                elif isinstance(change, Delete) and not change.malformed:
                    objects[change.kind].pop(key_of(change), None)
                elif not isinstance(change, Prune):
                    objects[change.kind][key_of(change)] = change
        changes: list[Change] = list(states.values())
        for kind, present in objects.items():
            changes += [Prune(kind, None, present.keys()), *present.values()]
        yield Moment(time, changes)
        yield from following
        yield from moments


def _until(turn: Turn, moments: Iterator[Moment]) -> Iterator[Moment]:
    for moment in moments:
        if moment.time > turn.left_at:
            # This tells whether the time up to the change of recordings was a gap.
            yield Moment(turn.left_at, [], moment.after_gap)
            return
        yield moment


def _stale_since(time: float, states: dict[Kind[Any], KindState]) -> list[SetState]:
    changes = []
    for kind, state in states.items():
        if kind.access == "watch" and state.phase not in ("forbidden", "absent"):
            # A kind that was already stale, or had yet to load, keeps the time that it had.
            since = time if state.phase == "synced" else state.since
            changes.append(SetState(kind, replace(state, phase="stale", reason=NOT_RECORDED, since=since)))
    return changes
