"""Trying a change: choose it, and let the panes show the cluster as it would then be."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from textual.app import App

from ktop.kube.errors import KtopError
from ktop.model.job import Job
from ktop.monitor.remedies.remedy import Remedy
from ktop.monitor.what_if.changes import Change
from ktop.monitor.what_if.offers import OpenOffer
from ktop.report import panes, what_if_screen
from ktop.report.remedies import ShownRemedy, remedy_in_brief
from ktop.report.sheet import Link
from ktop.ui.dialogs import Picker
from ktop.ui.input_queue import REQUESTS
from ktop.ui.navigator import Navigator
from ktop.ui.state import State

_LONGEST_WAIT_FOR_REMEDIES = 1.5
_POLL_SECONDS = 0.02


class Trying:
    """The steps after one press of `w`, or of Enter on a remedy. A change is added to those already being tried."""

    def __init__(self, app: App[None], state: State, navigator: Navigator) -> None:
        self._app = app
        self._state = state
        self._navigator = navigator
        self._view = app.screen

    def start(self, link: Link | None) -> None:
        if link and isinstance(link.id, ShownRemedy):
            self._try(link.id.changes)
        else:
            self._app.run_worker(self._choose(link), group=REQUESTS)

    async def _choose(self, link: Link | None) -> None:
        state = self._state
        picture = state.picture
        subject = panes.what_if_subject(picture, state.selection, link)
        uid = subject.uid if isinstance(subject, Job) else ""
        choices: dict[str, Callable[[], None]] = {}
        if state.answers.what_if:
            choices[what_if_screen.LIST_THE_EFFECTS] = partial(self._navigator.open_view, "what-if")
        elif uid:
            for remedy in await self._remedies(uid):
                choices[remedy_in_brief(picture, remedy)] = partial(self._try, remedy.changes)
        for offer in await state.backend.what_if_offers(subject, state.question.changes) if subject else ():
            words = what_if_screen.offer_in_words(picture, offer, uid)
            then = partial(self._complete, offer) if isinstance(offer, OpenOffer) else partial(self._try, [offer])
            choices.setdefault(words, then)
        if self._app.screen is not self._view:  # A slow answer may find that the user has moved on.
            return
        if choices:
            Picker("What if you…", list(choices)).ask(self._app, lambda words: choices[words]())
        else:
            state.flash(what_if_screen.NOTHING_TO_TRY, "warn")

    async def _remedies(self, uid: str) -> Sequence[Remedy]:
        """Their search is under way for the selected job. Where it is slow, the other changes are offered alone."""
        state = self._state
        deadline = time.monotonic() + _LONGEST_WAIT_FOR_REMEDIES
        while state.question.job == uid and state.backend.answers.question.job != uid and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        remedies = state.backend.answers.remedies_for(state.picture, uid)
        return remedies.found if remedies else ()

    def _complete(self, offer: OpenOffer) -> None:
        def with_value(text: str) -> None:
            try:
                self._try([offer.make(text)])
            except KtopError as error:
                self._state.flash(str(error), "bad")

        Picker(what_if_screen.question_for(offer), offer.suggestions, free_text=True).ask(self._app, with_value)

    def _try(self, changes: Sequence[Change]) -> None:
        self._app.run_worker(self._enter([*self._state.question.changes, *changes]), group=REQUESTS)

    async def _enter(self, changes: Sequence[Change]) -> None:
        """A change that makes no sense leaves the screen as it was."""
        self._state.flash(what_if_screen.TRYING)
        try:
            result = await self._state.backend.what_if(changes)
        except KtopError as error:
            self._state.flash(what_if_screen.cannot_try(str(error)), "bad")
            return
        self._state.flashed = None
        if self._app.screen is self._view:
            self._navigator.go_home()
            self._state.enter_what_if(result)
            self._navigator.overview.show_the_first_jobs()
