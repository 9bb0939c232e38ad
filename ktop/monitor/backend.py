"""All that the screen may ask of the monitor, which has its own thread so that a stalled terminal cannot stop it."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ktop.kube.errors import KtopError
from ktop.kube.event import EventObject
from ktop.kube.requests import Address, Write
from ktop.model.job import Job
from ktop.model.queues import Queue, QueueKey
from ktop.model.system import Action
from ktop.monitor import right_of_way
from ktop.monitor.actions import job_actions, queue_actions
from ktop.monitor.advisor import Advisor
from ktop.monitor.answers import Answers, Question
from ktop.monitor.picture import Picture
from ktop.monitor.replay import FileSession
from ktop.monitor.session import Session
from ktop.monitor.what_if import offers as what_if_offers
from ktop.monitor.what_if.changes import Change
from ktop.monitor.what_if.offers import Subject
from ktop.monitor.what_if.outcome import WhatIf, as_it_is, what_if
from ktop.sources.history.entries import JobQuery

if TYPE_CHECKING:
    from ktop.sources.api import Api

T = TypeVar("T")
log = logging.getLogger(__name__)
_CLOSING_SECONDS = 1


class Offer(NamedTuple):
    action: Action
    jobs: Sequence[Job] = ()


def _sample_write(action: Action) -> Write:
    """One write that stands for the whole action when the server is asked whether the user may do it."""
    choice = action.choices[0] if action.choices else ""
    return action.writes(choice)[0]


class Backend:
    def __init__(self, connect: Callable[[str], Session], may_write: bool = False) -> None:
        """`connect` makes a session on the named context, or on the one asked for at the start."""
        self.may_write = may_write
        self.failure: BaseException | None = None
        self.on_picture: Callable[[], None] = lambda: None
        """Called on the monitor's thread."""
        self._connect = connect
        self._session = connect("")
        self._advisor = Advisor(self._session, lambda: self.on_picture())
        self._running: asyncio.Task[None] | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="monitor", daemon=True)

    def start(self, may_prompt: bool = False) -> None:
        """Blocks until the source is open, so that an error or a login prompt comes before the screen."""
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._adopt(self._session, may_prompt), self._loop).result()

    def stop(self) -> None:
        if self._thread.is_alive():
            with contextlib.suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._halt(), self._loop).result(_CLOSING_SECONDS)
            self._loop.call_soon_threadsafe(self._loop.stop)

    async def _halt(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
        self._session.close()

    async def _adopt(self, session: Session, may_prompt: bool) -> None:
        """The present session is stopped only once the new one has connected."""
        await session.connect(may_prompt)
        session.cue()
        if self._running:
            await self._halt()
        self._session = session
        # The screen sets its callback after the session has started, so it is looked up each time.
        session.on_picture = lambda: self.on_picture()
        self._advisor = Advisor(session, session.on_picture)
        self._running = asyncio.create_task(self._run(session, self._advisor))
        self._running.add_done_callback(self._ended)
        self.on_picture()

    async def _run(self, session: Session, advisor: Advisor) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(session.run())
            tasks.create_task(advisor.keep_answering())
            tasks.create_task(advisor.log_tails.keep_fetching())

    def _ended(self, task: "asyncio.Task[None]") -> None:
        """A monitor that died must not leave a screen that looks live."""
        if not task.cancelled():
            self.failure = task.exception()
            self.on_picture()

    async def _call(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs the work on the monitor's thread, and waits for it without blocking the screen's."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def hold_back(self) -> None:
        """The monitor pauses for a moment, or until `carry_on`, so that a key is answered first."""
        right_of_way.claim()
        self._loop.call_soon_threadsafe(right_of_way.give_way)

    def carry_on(self) -> None:
        right_of_way.release()

    @property
    def picture(self) -> Picture:
        return self._session.picture

    def now(self) -> float:
        return self._session.now()

    def focus(self, queue: QueueKey | None, namespaces: frozenset[str]) -> None:
        self._loop.call_soon_threadsafe(self._session.focus, queue, namespaces)

    @property
    def answers(self) -> Answers:
        return self._advisor.answers

    def ask(self, question: Question) -> None:
        """It is answered, and the answer kept up to date, until the next one."""
        self._loop.call_soon_threadsafe(self._advisor.ask, question)

    async def what_if(self, changes: Sequence[Change]) -> WhatIf:
        """Raises KtopError for a change that makes no sense."""
        return await self._call(self._advisor.finish(what_if(self._session.monitor, changes, self.now())))

    async def what_if_offers(self, subject: Subject, earlier: Sequence[Change]) -> list[what_if_offers.Offer]:
        """What could be changed next, once the earlier changes are made."""

        async def find() -> list[what_if_offers.Offer]:
            monitor = self._session.monitor
            if earlier:
                monitor = as_it_is(monitor, self.now()).after(earlier).trial
            return list(what_if_offers.offers_for(monitor, subject))

        return await self._call(find())

    @property
    def player(self) -> FileSession | None:
        """To read only. Changes go through `play`."""
        if isinstance(self._session, FileSession) and self.picture.origin.mode == "replay":
            return self._session
        return None

    async def play(self, control: str) -> None:
        async def act() -> None:
            if self.player:
                self.player.control(control)

        await self._call(act())

    @property
    def contexts(self) -> Sequence[str]:
        return self._session.contexts

    @property
    def is_recording(self) -> bool:
        return self._session.is_recording

    async def switch_context(self, name: str) -> None:
        """On failure the present one goes on."""

        async def switch() -> None:
            await self._adopt(self._connect(name), may_prompt=False)

        await self._call(switch())

    def include_namespace(self, namespace: str) -> None:
        self._loop.call_soon_threadsafe(self._session.include, namespace)

    def recall(self, query: JobQuery) -> None:
        self._loop.call_soon_threadsafe(self._session.recall, query)

    @property
    def _api(self) -> "Api":
        return self._session.api

    async def manifest(self, address: Address) -> dict[str, Any]:
        return await self._call(self._api.get(address))

    async def events(self, address: Address) -> list[EventObject]:
        return await self._call(self._api.events(address))

    async def follow_logs(
        self, pod: Address, container: str, previous: bool, tail: int, take: Callable[[list[str]], None]
    ) -> None:
        """Until the log ends or the caller is cancelled. `take` is called on the monitor's thread."""
        api = self._api

        async def follow() -> None:
            async for lines in api.logs(pod, container, previous, tail):
                take(lines)

        await self._call(follow())

    async def offers(self, subject: Sequence[Job] | Queue) -> list[Offer]:
        """Only what RBAC allows."""
        api = self._writer
        monitor = self._session.monitor

        async def allowed() -> list[Offer]:
            if isinstance(subject, Queue):
                offers = [Offer(action) for action in queue_actions(monitor.systems, subject)]
            else:
                offers = [Offer(*pair) for pair in job_actions(monitor.systems, monitor.store, subject)]
            samples = [_sample_write(offer.action) for offer in offers]
            answers = await asyncio.gather(*(api.may(write.verb, write.address) for write in samples))
            return [offer for offer, may in zip(offers, answers, strict=True) if may]

        return await self._call(allowed())

    async def perform(self, writes: Sequence[Write]) -> list[str]:
        """Returns the server's refusals."""
        api = self._writer

        async def write_all() -> list[str]:
            refusals = []
            for write in writes:
                try:
                    await api.write(write)
                    log.info("%s %s", write.verb, write.subject)
                except KtopError as error:
                    refusals.append(str(error))
            return refusals

        return await self._call(write_all())

    @property
    def _writer(self) -> "Api":
        if not self.may_write:
            raise KtopError("ktop changes nothing unless it is started with --write.")
        return self._api
