"""The real app under Pilot, and real sessions to look into."""

import asyncio
import contextlib
import time

from textual import events
from textual.keys import key_to_character

from ktop.cli.arguments import parse
from ktop.cli.common import lens_for
from ktop.cli.screen import backend_for
from ktop.monitor.live import LiveSession
from ktop.sources.cluster import Cluster
from ktop.sources.connection import Timing
from ktop.sources.kubeconfig import Target
from ktop.sources.preferences import save_preferences
from ktop.ui.app import KtopApp
from tests.lab.world import SETUP

QUICK = Timing(
    connect=2,
    silence=3,
    watch=2,
    watch_grace=0.5,
    first_retry=0.05,
    longest_retry=0.3,
    poll=0.3,
    recheck=0.5,
    doubt=0.5,
    probe=0.5,
    discovery=0.5,
    plugin=1,
)


async def eventually(condition, seconds=30, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting at line {condition.__code__.co_firstlineno}\n{explain()}"
        await asyncio.sleep(0.03)
    return result


class Screen:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def text(self):
        assert not self.app.crash, self.app.crash
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    def line(self, containing):
        return next((line for line in self.text.splitlines() if containing in line), "")

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self._until_keys_took_effect()
        await self.pilot.pause(0.02)
        return self.text

    async def burst(self, *keys):
        """All at once, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(events.Key(key, key_to_character(key)))
        await self._until_keys_took_effect()
        assert not self.app.crash, f"{self.app.crash!r} after: {' '.join(keys)}"
        return self.text

    async def _until_keys_took_effect(self):
        await self.pilot.pause(0)
        await eventually(lambda: self.app.crash or not self.app.input_queue.unfinished, explain=lambda: self.text)
        await eventually(lambda: self.app.crash or self._shows_its_answers(), explain=lambda: self.text)

    def _shows_its_answers(self):
        """Remedies come a moment after the row that they are for."""
        state, answers = self.app.state, self.app.backend.answers
        if answers.question != state.question:
            return not self.app.is_running
        return answers.is_empty or state.answers.question == state.question

    async def type(self, text):
        return await self.press(*text)

    async def see(self, text, seconds=30):
        await eventually(lambda: text in self.text, seconds, lambda: self.text)
        return await self.press()


@contextlib.asynccontextmanager
async def screen(*arguments, size=(120, 40)):
    """A replay opens paused."""
    args = parse([str(argument) for argument in arguments])
    backend = backend_for(args)
    await asyncio.to_thread(backend.start)
    try:
        if backend.player and not backend.player.paused:
            await backend.play("pause")
        async with KtopApp(backend, lens_for(args), args.theme, ascii_only=args.ascii, save=save_preferences).run_test(
            size=size
        ) as pilot:
            await eventually(lambda: pilot.app.picture.has_jobs)
            opened = Screen(pilot)
            await opened._until_keys_took_effect()  # the first row's remedies, too
            await opened.press()
            yield opened
    finally:
        await asyncio.to_thread(backend.stop)


def live_session(kubeconfig, timing=QUICK):
    return LiveSession(SETUP, Cluster(Target(str(kubeconfig)), SETUP.decoder, timing))


@contextlib.asynccontextmanager
async def watching(kubeconfig, timing=QUICK):
    session = live_session(kubeconfig, timing)
    await session.connect()
    running = asyncio.create_task(session.run())
    try:
        await eventually(
            lambda: running.done() or (session.picture.has_jobs and not session.picture.kinds_in("loading"))
        )
        yield session
        assert not running.done(), running.exception()
    finally:
        running.cancel()
        await asyncio.wait([running])


def contents(session):
    store = session.monitor.store
    watched = (kind for kind in store.kinds if kind.access == "watch")
    return {
        (kind.key, record.meta.namespace, record.meta.name): record for kind in watched for record in store.all(kind)
    }


async def differences_from_a_fresh_list(session, kubeconfig, seconds=30):
    """Controllers may still be writing, so it is tried until the two agree."""
    deadline = time.monotonic() + seconds
    while True:
        fresh = live_session(kubeconfig, Timing())
        await fresh.connect()
        await fresh.once()
        ours, theirs = contents(session), contents(fresh)
        differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)] + session.picture.kinds_in(
            "stale"
        )
        if not differing or time.monotonic() > deadline:
            return differing
        await asyncio.sleep(0.2)


def job_in(session, namespace, name):
    return next((v for v in session.picture.jobs.values() if (v.job.namespace, v.job.name) == (namespace, name)), None)
