"""`ktop activity`: what happened to jobs, a line for each event."""

import asyncio
import contextlib
import io
import json
import select
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

from ktop.cli import exit_status
from ktop.cli.common import lens_for, picture_once, print_lines, session_for, warn
from ktop.cli.unattended import StoreFaults, stop_on_signals
from ktop.kube.errors import KtopError
from ktop.monitor.news import News, NewsItem
from ktop.monitor.picture import Picture
from ktop.monitor.replay import FileSession
from ktop.monitor.session import Session
from ktop.report.health import why_blind
from ktop.report.lens import Lens, Selection
from ktop.report.news import Entry, Staleness, is_selected, job_entry
from ktop.report.sheet import Scene

_SECONDS_FOR_A_SLOW_READER = 0.05


class _Reader:
    """Whoever reads standard output. Asking shows that it has left even when there is nothing to write."""

    def __init__(self) -> None:
        self._poll: select.poll | None = None
        with contextlib.suppress(io.UnsupportedOperation):
            descriptor = sys.stdout.fileno()
            self._poll = select.poll()
            self._poll.register(descriptor, select.POLLOUT)

    def _events(self) -> int:
        if not self._poll:
            return select.POLLOUT
        return sum(events for _, events in self._poll.poll(0))

    @property
    def has_left(self) -> bool:
        return bool(self._events() & (select.POLLERR | select.POLLHUP))

    @property
    def is_behind(self) -> bool:
        """Whether a write would block."""
        return not self._events()


def _print(args: Namespace, entry: Entry) -> None:
    if args.output:
        print(json.dumps(entry.json).replace("\x7f", "\\u007f"))
    else:
        print_lines(args, [entry.line])
    sys.stdout.flush()


def _selected(items: Iterable[NewsItem], picture: Picture, lens: Lens) -> list[Entry]:
    selection = Selection(picture, lens)
    return [job_entry(item, picture) for item in items if is_selected(item, selection)]


class _Feed:
    def __init__(self, session: Session, lens: Lens) -> None:
        self._news = News(session.monitor, session.now)
        self._staleness = Staleness()
        self._lens = lens

    def take(self, picture: Picture) -> list[Entry]:
        """All since the last call. What was caught up on comes before the word that the picture is current."""
        entries = _selected(self._news.take(), picture, self._lens)
        if change := self._staleness.entry_for(picture):
            entries.append(change)
        return entries


async def _follow(args: Namespace, session: Session) -> None:
    feed, reader = _Feed(session, lens_for(args)), _Reader()
    await session.connect(may_prompt=True)
    stop = stop_on_signals()
    store_faults, has_loaded = StoreFaults(), False
    async with contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            if not has_loaded and picture.has_jobs and not picture.kinds_in("loading"):
                has_loaded = True
                warn(f"Following {picture.origin.label}. Ctrl-C stops.")
            store_faults.update(picture)
            await _write(args, feed.take(picture), reader, stop)
            if stop.is_set() or reader.has_left:
                return


async def _write(args: Namespace, entries: Iterable[Entry], reader: _Reader, stop: asyncio.Event) -> None:
    """A write that blocked would stop the watches too, so it waits until the reader can take a line."""
    for entry in entries:
        while reader.is_behind and not stop.is_set():
            await asyncio.sleep(_SECONDS_FOR_A_SLOW_READER)
        if reader.is_behind or reader.has_left:
            return
        _print(args, entry)


def _in_recording(args: Namespace, session: FileSession) -> Iterator[Entry]:
    if session.monitor.origin.mode == "dump":
        raise KtopError(
            f"{session.monitor.origin.label} is a dump of one moment, and activity needs a recording. "
            "Make one with `ktop record`."
        )
    feed = _Feed(session, lens_for(args))
    for now in session.each_second():
        session.monitor.settle(now)
        yield from feed.take(session.monitor.picture(now))
    if session.notice:
        warn(session.notice)


def _print_the_past(args: Namespace, session: Session) -> None:
    session.look_back()
    picture, lens = picture_once(session), lens_for(args)
    StoreFaults().update(picture)
    items = [NewsItem(activity, picture.jobs.get(activity.uid)) for activity in picture.activity]
    entries = _selected(items, picture, lens)
    for entry in entries:
        _print(args, entry)
    scene = Scene(picture, Selection(picture, lens), picture.time, width=0)
    if not scene.sees_jobs:
        raise KtopError(why_blind(scene))
    if not entries:
        warn("No activity is known. `ktop activity --follow` waits for some.")


def run(args: Namespace) -> int:
    session = session_for(args)
    if isinstance(session, FileSession):
        reader = _Reader()
        for entry in _in_recording(args, session):
            _print(args, entry)
            if reader.has_left:
                break
    elif args.follow:
        asyncio.run(_follow(args, session))
    else:
        _print_the_past(args, session)
    return exit_status.SUCCESS
