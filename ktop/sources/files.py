"""What `-f` names: a dump of one moment, or a timeline for each cluster that was recorded."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.meta import rfc3339
from ktop.sources.decode import Decoder
from ktop.sources.documents import Document, OnList, documents
from ktop.sources.dump_kinds import DumpKinds
from ktop.sources.input_file import HOW_TO_DUMP, InputFile, input_files
from ktop.sources.recording_index import Contents, Recording, contents_of, is_recording
from ktop.sources.stream import Change, Moment, Put
from ktop.sources.timeline import Cursor, Timeline, changes_in, stored_kinds

# Only fields that tell of the past: a deletion or a requeue is dated in the future.
_PAST = re.compile(
    rb'"(?:creationTimestamp|lastTransitionTime|lastTimestamp|eventTime|lastObservedTime|startedAt|finishedAt'
    rb'|startTime|endTime|time)":"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d))"'
)
_HASH_SHOWN = 8
# By their kind in v1. Read as dumps, they would show an empty cluster with nothing wrong.
_NOT_DUMPS = {
    "Status": f"holds the server's refusal in place of a list. {HOW_TO_DUMP}",
    "Config": "is a kubeconfig. Give it to --kubeconfig, not to -f.",
}


class Files:
    def __init__(self, paths: Sequence[str], decoder: Decoder) -> None:
        self.name = ", ".join("standard input" if path == "-" else path for path in paths)
        self.notices: list[str] = []
        """What the user must be told about how the files were read."""
        self._decoder = decoder
        self._dumps: list[InputFile] = []
        recordings: list[Recording] = []
        for file in input_files(paths):
            if is_recording(file):
                contents = contents_of(file)
                recordings += contents.recordings
                self.notices += _flaws(contents)
            else:
                self._dumps.append(file)
        self.timelines = [Timeline(name, group, decoder) for name, group in _by_cluster(recordings).items()]
        self.is_recording = bool(self.timelines)
        if self.timelines and self._dumps:
            self._place_dumps()
        if len(self.timelines) > 1:
            self.notices += [
                f"{timeline.name} does not say which cluster it is of, so it is taken for one of its own."
                for timeline in self.timelines
                if not timeline.headers
            ]

    @property
    def timeline(self) -> Timeline | None:
        """For whatever shows one cluster. None for a dump."""
        if len(self.timelines) > 1:
            clusters = " and ".join(f"{line.name} in {line.recordings[0].file.name}" for line in self.timelines)
            raise KtopError(
                f"These are recordings of different clusters: {clusters}. "
                "Give those of one cluster; only `ktop usage` adds clusters up."
            )
        return self.timelines[0] if self.timelines else None

    def end(self) -> float:
        return max(timeline.end for timeline in self.timelines)

    def moments(self, cursor: Cursor | None = None) -> Iterator[Moment]:
        if timeline := self.timeline:
            yield from timeline.moments(cursor)
        else:
            kinds = DumpKinds(stored_kinds(self._decoder))
            time, changes = self._read_dumps(kinds.note_list)
            yield Moment(time, kinds.states(changes) + changes)

    def _read_dumps(self, on_list: OnList | None = None) -> tuple[float, list[Change]]:
        """A dump has no time of its own, so it gets the latest that its objects mention."""
        changes: list[Change] = []
        stamps: set[bytes] = set()
        for file in self._dumps:
            for change in changes_in(_cluster_objects(file, on_list), self._decoder):
                if isinstance(change, Put):
                    stamps.update(_PAST.findall(msgspec.json.encode(change.wire)))
                    changes.append(change._replace(wire=None))
                else:
                    changes.append(change)
        times = (msgspec.convert(stamp.decode(), datetime, strict=False).timestamp() for stamp in stamps)
        return max(times, default=0), changes

    def _place_dumps(self) -> None:
        """A dump names neither its cluster nor its time, so it can only be what bare watch events start from."""
        names = ", ".join(file.name for file in self._dumps)
        first = self.timelines[0].recordings[0]
        if len(self.timelines) == 1 and first.kinds is None:
            _, self.timelines[0].initial = self._read_dumps()
            self.notices.append(f"{names}: a dump, taken as what there was when {first.file.name} began.")
        else:
            self.notices.append(f"{names}: not a recording, so left out. To see a dump, give it without recordings.")


def _cluster_objects(file: InputFile, on_list: OnList | None) -> Iterator[Document]:
    for document in documents(file, on_list):
        if document.api_version == "v1" and document.kind in _NOT_DUMPS:
            raise KtopError(f"{file.name} {_NOT_DUMPS[document.kind]}")
        yield document


def _flaws(contents: Contents) -> Iterator[str]:
    name, damaged_after = contents.file.name, contents.damaged_after
    if damaged_after:
        where = f"after {rfc3339(damaged_after[0])}" if damaged_after[0] else "at its start"
        if len(damaged_after) > 1:
            where = f"in {len(damaged_after)} places, first {where}"
        yield f"{name} is damaged {where}. The rest was read; any change recorded there is missing."
    if moved := [run for recording in contents.recordings for run in recording.runs if run.shift]:
        count = sum(run.lines for run in moved)
        lines = "1 line was" if count == 1 else f"{count:,} lines were"
        seconds = max(abs(run.shift) for run in moved)
        yield f"The clock in {name} jumps back, so {lines} moved by up to {seconds:,.0f} s."


def _by_cluster(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    """By a name to show: the context's, with the start of the cluster's hash if several clusters have that name."""
    hashes_of_context: dict[str, set[str]] = {}
    for recording in recordings:
        if recording.header and recording.header.cluster:
            hashes_of_context.setdefault(recording.header.context, set()).add(recording.header.cluster)

    groups: dict[tuple[str, str], list[Recording]] = {}
    unnamed = []
    for recording in sorted(recordings, key=lambda recording: (recording.start, recording.file.name)):
        header = recording.header
        if not header:
            unnamed.append(recording)
        elif header.cluster:
            groups.setdefault(("hash", header.cluster), []).append(recording)
        elif len(hashes := hashes_of_context.get(header.context, set())) == 1:
            # Earlier releases wrote no hash. Theirs is the one cluster that is known by this context's name.
            groups.setdefault(("hash", min(hashes)), []).append(recording)
        else:
            groups.setdefault(("context", header.context), []).append(recording)

    contexts = {key: group[0].header.context for key, group in groups.items() if group[0].header}
    named = {}
    for (basis, value), context in contexts.items():
        is_ambiguous = basis == "hash" and list(contexts.values()).count(context) > 1
        name = f"{context} ({value[:_HASH_SHOWN]})" if is_ambiguous else context
        if name in named:
            name = f"{context} ({value})"
        named[name] = groups[basis, value]
    if len(named) == 1:
        next(iter(named.values())).extend(unnamed)
    elif unnamed:
        named.setdefault(unnamed[0].file.name, []).extend(unnamed)
    return dict(sorted(named.items()))
