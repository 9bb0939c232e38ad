"""Reads what happened, for the commands that tell of it: from the kept history and the cluster, or from files."""

import asyncio
import dataclasses
import math
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ktop.cli.common import files_for, session_for, setup_for, warn
from ktop.cli.outcome import failed_read
from ktop.cli.time_arguments import Ago
from ktop.kube.errors import KtopError
from ktop.monitor.past.recorded import Replayer
from ktop.monitor.picture import Picture
from ktop.monitor.replay import FileSession
from ktop.report.pages.kept import fault_in_words, faults_in_words
from ktop.sources.history import reading
from ktop.sources.history.entries import JobQuery, Span
from ktop.sources.history.job_record import JobRecord, merge_into

if TYPE_CHECKING:  # Importing the HTTP client takes longer than reading a small file.
    from ktop.monitor.live import LiveSession


def period_of(args: Namespace, now: float) -> tuple[float, float]:
    """A duration counts back from now, which in a recording is its end."""

    def as_time(moment: float | Ago | None) -> float | None:
        return max(1, now - moment.seconds) if isinstance(moment, Ago) else moment

    since, until = as_time(args.since) or 0, min(as_time(args.until) or math.inf, args.at or math.inf)
    if since >= until:
        raise KtopError("The period is empty: --since is not before its end. Give an earlier --since.")
    return since, until


def past_in_files(args: Namespace) -> Picture:
    setup = setup_for(args)
    files = files_for(args, setup)
    session = FileSession(setup, files, args.at, "demo" if args.demo else "")
    replayer = Replayer(session.monitor)
    past = replayer.past_of(files.moments(), until=args.at or math.inf)
    # --at may lie in a gap, long after the last line before it.
    now = min(args.at, session.end) if args.at else replayer.now
    return dataclasses.replace(session.monitor.picture(now, session.notice_at(now)), past=past)


def past_of_cluster(args: Namespace, query_for: Callable[[Picture], JobQuery]) -> tuple[Picture, list[JobRecord]]:
    """What is stored, with what the cluster shows now if it can be reached. The picture has none of the records."""
    from ktop.monitor.live import LiveSession

    session = session_for(args)
    assert isinstance(session, LiveSession)
    return asyncio.run(_read(session, query_for))


async def _read(session: "LiveSession", query_for: Callable[[Picture], JobQuery]) -> tuple[Picture, list[JobRecord]]:
    keeper, records = session.keeper, dict[str, JobRecord]()
    picture = await _look_at_the_cluster(session)
    query = query_for(picture)
    if keeper.archive:
        await keeper.save()
        spans = await keeper.archive.read(reading.spans, list[Span]())
        records = {record.uid: record for record in await keeper.archive.jobs(query)}
        past = replace(picture.past, spans=spans, store=keeper.archive.state)
        picture = dataclasses.replace(picture, past=past)
    else:
        await keeper.note_every_job()
    for record in keeper.known_jobs():
        merge_into(records, record)
    return picture, [record for record in records.values() if query.accepts(record)]


async def _look_at_the_cluster(session: "LiveSession") -> Picture:
    try:
        await session.connect(may_prompt=True)
    except KtopError as error:
        if not session.keeper.archive:
            raise
        warn(f"{error} This is only what was kept.")
        return dataclasses.replace(session.picture, time=session.now())
    picture = await session.once()
    if fault := failed_read(picture):
        warn(f"Could not read {fault}, so the latest ends may be missing.")
    return picture


def report_faults(picture: Picture) -> None:
    """After the answer. Raises KtopError if that lacks what the store holds."""
    store = picture.past.store
    if store and store.read_fault:
        raise KtopError(fault_in_words(store, store.read_fault, "read"))
    for text in faults_in_words(store):
        warn(text)
