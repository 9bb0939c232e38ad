"""Finds the recordings in a file, and reads any one of them with its times in order and its gaps marked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from ktop.kube.errors import KtopError
from ktop.sources.clock_jumps import Run, put_in_order
from ktop.sources.input_file import InputFile
from ktop.sources.recording import FORMAT_VERSION, GAP_SECONDS, LINE_TYPES, Damage, Line, read_line
from ktop.sources.salvage import MAX_LINE, Piece, lines_of, pieces_of

_LINES_THAT_TELL = 100


class Place(NamedTuple):
    """Where a line is in a file. Damage can leave several in one line of text."""

    piece: int
    text_line: int
    part: int


class TimedLine(NamedTuple):
    time: float
    """Never earlier than that of the line before."""
    line: Line
    after_gap: bool
    after_damage: bool


class Bookmark(NamedTuple):
    """The last line that was read of a recording, with all that it takes to read on from there."""

    recording: "Recording"
    place: Place
    run: int
    lines_of_run: int
    time: float


@dataclass(eq=False)
class Recording:
    """What one recorder wrote, or one stream of watch events."""

    file: InputFile
    pieces: list[Piece]
    place: Place
    header: Line | None
    follows_damage: bool
    runs: list[Run] = field(default_factory=list)
    stated_kinds: set[str] = field(default_factory=set)
    """Those that a STATE line names."""

    @property
    def start(self) -> float:
        return self.runs[0].start

    @property
    def end(self) -> float:
        return self.runs[-1].end

    @property
    def kinds(self) -> set[str] | None:
        """Those that were recorded. None for bare watch events, which do not say."""
        if self.header:
            return set(self.header.kinds)
        if self.follows_damage and self.stated_kinds:
            return self.stated_kinds
        return None

    def note(self, line: Line) -> None:
        time = line.time.timestamp()
        if self.runs and abs(time - self.runs[-1].end) <= GAP_SECONDS:
            self.runs[-1].end = max(self.runs[-1].end, time)
            self.runs[-1].lines += 1
        else:
            self.runs.append(Run(start=time, end=time))
        if line.type == "STATE":
            self.stated_kinds.add(line.kind)

    def lines(self) -> Iterator[TimedLine]:
        return (timed for timed, _ in self.lines_after(None))

    def lines_after(self, bookmark: Bookmark | None) -> Iterator[tuple[TimedLine, Bookmark]]:
        """Each with its own bookmark. With none given, it begins at the first line."""
        # Only a recorder writes ticks, so silence among bare watch events is no gap.
        has_ticks = self.kinds is not None
        if bookmark:
            first_run, lines_read, clock = bookmark.run, bookmark.lines_of_run, bookmark.time
            whole_lines = self._whole_lines(bookmark.place)
            next(whole_lines, None)
            last_shift = self.runs[first_run].shift
        else:
            first_run, lines_read, clock = 0, 0, self.start
            whole_lines = self._whole_lines(self.place)
            last_shift = 0.0
        for run_index in range(first_run, len(self.runs)):
            run = self.runs[run_index]
            for place, line, after_damage in islice(whole_lines, run.lines - lines_read):
                time = max(clock, line.time.timestamp() + run.shift)
                # A run that was moved lies against one neighbour, which leaves two silences in one on its other side.
                longest_silence = GAP_SECONDS if run.shift == last_shift else 2 * GAP_SECONDS
                after_gap = after_damage or (has_ticks and time - clock > longest_silence)
                lines_read += 1
                after_line = Bookmark(self, place, run=run_index, lines_of_run=lines_read, time=time)
                yield TimedLine(time, line, after_gap, after_damage), after_line
                clock, last_shift = time, run.shift
            lines_read = 0

    def _whole_lines(self, start: Place) -> Iterator[tuple[Place, Line, bool]]:
        after_damage = False
        for place, entry in _entries(self.file, self.pieces, start):
            if isinstance(entry, Line):
                yield place, entry, after_damage
            after_damage = isinstance(entry, Damage)


class Contents(NamedTuple):
    file: InputFile
    recordings: list[Recording]
    damaged_after: list[float]
    """For each damaged place, the time of the line before it; 0 at the start of the file."""


def _entries(file: InputFile, pieces: list[Piece], start: Place) -> Iterator[tuple[Place, Line | Damage]]:
    with file.raw() as stored:
        for piece in range(start.piece, len(pieces)):
            skipped = start.text_line if piece == start.piece else 0
            for text_line, text in islice(enumerate(lines_of(stored, pieces[piece])), skipped, None):
                for part, entry in enumerate(read_line(text)):
                    place = Place(piece, text_line, part)
                    if place >= start:
                        yield place, entry


def is_recording(file: InputFile) -> bool:
    """Its first lines may be damaged, so a later one can tell too."""
    with file.raw() as stored:
        texts = (text for piece in pieces_of(stored, limit=MAX_LINE) for text in lines_of(stored, piece))
        entries = (entry for text in texts for entry in read_line(text))
        for number, entry in enumerate(islice(entries, _LINES_THAT_TELL)):
            if isinstance(entry, Line) and (number == 0 or entry.type in LINE_TYPES):
                return True
    return False


def contents_of(file: InputFile) -> Contents:
    with file.raw() as stored:
        pieces = list(pieces_of(stored))
    recordings: list[Recording] = []
    damaged_after: list[float] = []
    last_time, after_damage, lost_header = 0.0, False, False
    for place, entry in _entries(file, pieces, Place(0, 0, 0)):
        if isinstance(entry, Damage):
            if not after_damage:
                damaged_after.append(last_time)
            after_damage = True
            lost_header = lost_header or entry.was_header
            continue
        _check_version(file, entry)
        header = entry if entry.type == "HEADER" else None
        if header or lost_header or not recordings:
            recordings.append(Recording(file, pieces, place, header, follows_damage=after_damage))
        recordings[-1].note(entry)
        last_time, after_damage, lost_header = entry.time.timestamp(), False, False
    for recording in recordings:
        put_in_order(recording.runs)
    return Contents(file, recordings, damaged_after)


def _check_version(file: InputFile, line: Line) -> None:
    if line.version > FORMAT_VERSION:
        raise KtopError(
            f"{file.name} is a version {line.version} recording; this ktop reads up to version "
            f"{FORMAT_VERSION}. Upgrade ktop."
        )
