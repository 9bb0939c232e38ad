"""Dumps and recordings as one stream of moments."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.kind import LOADING, SYNCED, Kind, KindState
from ktop.kube.meta import group_of
from ktop.sources.decode import Decoder, identify
from ktop.sources.documents import Document, InputFile, documents, objects_in
from ktop.sources.recording import TICK_SECONDS, Line, first_line, lines
from ktop.sources.stream import Change, Delete, Moment, Prune, Put, SetState

# Only fields that tell of the past: a deletion or a requeue is dated in the future.
_PAST = re.compile(
    rb'"(?:creationTimestamp|lastTransitionTime|lastTimestamp|eventTime|lastObservedTime|startedAt|finishedAt'
    rb'|startTime|endTime|time)":"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d))"'
)
_IN_FILE = KindState("synced", assumed=True)
_NOT_IN_FILE = KindState("forbidden", "not in the file")
_NOT_RECORDED = KindState("forbidden", "not in the recording")


class _Inference:
    """A file that states nothing of its kinds: one with no objects is empty, unless something refers to it."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self._kinds = kinds
        self._seen: set[str] = set()
        self._referred: set[str] = set()
        self._missing: set[str] | None = None

    def states(self, changes: Sequence[Change]) -> list[Change]:
        for change in changes:
            if isinstance(change, Put):
                self._seen.add(change.kind.key)
                self._referred.update(change.kind.refers_to(change.record))
        before, self._missing = self._missing, self._referred - self._seen
        if before == self._missing:
            return []
        return [SetState(kind, _NOT_IN_FILE if kind.key in self._missing else _IN_FILE) for kind in self._kinds]


class Files:
    def __init__(self, paths: Sequence[str], decoder: Decoder) -> None:
        self._decoder = decoder
        self._kinds = {kind.key: kind for kind in decoder.kinds if kind.access != "manifest"}
        heads = [(file, first_line(file)) for file in map(InputFile, paths)]
        self._dumps = [file for file, head in heads if not head]
        self._recordings = sorted(((file, head) for file, head in heads if head), key=lambda pair: pair[1].time)
        self.name = ", ".join(file.name for file, _ in heads)
        self.is_recording = bool(self._recordings)
        self.header = self._recordings[0][1] if self._recordings else None

    def end(self) -> float:
        return max(line.time.timestamp() for file, _ in self._recordings for line in lines(file))

    def moments(self) -> Iterator[Moment]:
        """In order of time. Where recordings overlap, the later one catches up in no time at all."""
        inference = _Inference(list(self._kinds.values()))
        clock = 0.0
        if self._dumps:
            yield (moment := self._dumped(inference))
            clock = 0 if self._recordings else moment.time
        for file, head in self._recordings:
            for line in lines(file):
                before, clock = clock, max(clock, line.time.timestamp())
                changes = self._recorded(file, line)
                if head.type == "HEADER":
                    yield Moment(clock, changes, line.type == "HEADER" or clock - before > 3 * TICK_SECONDS)
                else:
                    yield Moment(clock, inference.states(changes) + changes, line.time == head.time)

    def _dumped(self, inference: _Inference) -> Moment:
        changes: list[Change] = []
        stamps: set[bytes] = set()
        for file in self._dumps:
            for change in (change for document in documents(file) for change in self._changes(document)):
                if isinstance(change, Put):
                    stamps.update(_PAST.findall(msgspec.json.encode(change.wire)))
                changes.append(change._replace(wire=None) if isinstance(change, Put) else change)
        times = (msgspec.convert(stamp.decode(), datetime, strict=False).timestamp() for stamp in stamps)
        return Moment(0 if self._recordings else max(times, default=0), inference.states(changes) + changes)

    def _changes(self, document: Document) -> Iterator[Change]:
        for kind in self._decoder.kinds_named(group_of(document.api_version), document.kind):
            if document.deleted:
                named = identify(document.raw)
                yield Delete(kind, str(named.namespace), str(named.name))
            elif kind.access != "manifest":
                yield self._decoder.change(kind, document.raw)

    def _recorded(self, file: InputFile, line: Line) -> list[Change]:
        if line.type == "HEADER":
            states = {key: LOADING if key in line.kinds else _NOT_RECORDED for key in self._kinds}
            states |= {key: SYNCED for key, kind in self._kinds.items() if kind.access == "poll"}
            return [
                change
                for key, kind in self._kinds.items()
                for change in (SetState(kind, states[key]), Prune(kind, None, frozenset()))
            ]
        if line.type == "STATE":
            return [SetState(self._kinds[line.kind], line.state)] if line.kind in self._kinds and line.state else []
        if line.type not in ("ADDED", "MODIFIED", "DELETED"):
            return []
        try:
            found = [d._replace(deleted=line.type == "DELETED") for d in objects_in(line.object)]
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise KtopError(
                f"{file.name}, at {line.time}: not a Kubernetes object ({error}). Remove that line."
            ) from None
        return [change for document in found for change in self._changes(document)]
