"""Changing the cluster: choose, confirm, and show what the server said."""

from functools import partial

from textual.app import App

from ktop.kube.errors import KtopError
from ktop.model.queues import Queue
from ktop.monitor.backend import Offer
from ktop.monitor.what_if.offers import changes_for_action
from ktop.report import notices, panes
from ktop.report.actions import confirmation
from ktop.report.sheet import Link, notice
from ktop.report.what_if import consequences
from ktop.report.what_if_screen import cannot_tell_consequences
from ktop.ui.dialogs import Confirmation, Picker
from ktop.ui.input_queue import REQUESTS
from ktop.ui.pages import PageView
from ktop.ui.state import State


class Acting:
    """The steps after one press of `x`. They all refer to the objects as they were at that moment."""

    def __init__(self, app: App[None], state: State, link: Link) -> None:
        self._app = app
        self._state = state
        self._view = app.screen
        self._picture = state.picture
        self._subject = panes.action_subject(state.picture, state.selection, link)

    def start(self) -> None:
        self._app.run_worker(self._choose_action(), group=REQUESTS)

    async def _choose_action(self) -> None:
        try:
            offers = await self._state.backend.offers(self._subject)
        except KtopError as error:
            self._state.flash(str(error), "bad")
            return
        if self._has_moved_on():
            return
        if not offers:
            self._state.flash(notices.NO_ACTIONS, "warn")
            return
        by_name = {offer.action.name: offer for offer in offers}
        Picker("Action", list(by_name)).ask(self._app, lambda name: self._choose_value(by_name[name]))

    def _has_moved_on(self) -> bool:
        """A slow answer may find the user in another dialog, or even in another cluster."""
        return self._app.screen is not self._view or self._state.picture.origin.label != self._picture.origin.label

    def _choose_value(self, offer: Offer) -> None:
        action = offer.action
        if action.choices:
            Picker(action.name.capitalize(), action.choices).ask(self._app, partial(self._confirm, offer))
        else:
            self._confirm(offer, choice="")

    def _confirm(self, offer: Offer, choice: str) -> None:
        self._app.run_worker(self._ask_with_consequences(offer, choice), group=REQUESTS)

    async def _ask_with_consequences(self, offer: Offer, choice: str) -> None:
        def go_ahead(answer: str) -> None:
            self._app.run_worker(self._perform(offer, choice), group=REQUESTS)

        changes = changes_for_action(offer.action, choice, offer.jobs)
        try:
            effects = consequences(await self._state.backend.what_if(changes))
        except KtopError as error:
            effects = cannot_tell_consequences(str(error))
        if self._has_moved_on():
            return
        queue = self._subject if isinstance(self._subject, Queue) else None
        title, paragraphs = confirmation(self._picture, offer.action, choice, offer.jobs, queue, effects)
        Confirmation(title, paragraphs).ask(self._app, go_ahead)

    async def _perform(self, offer: Offer, choice: str) -> None:
        name = offer.action.name
        writes = offer.action.writes(choice)
        if refusals := await self._state.backend.perform(writes):
            text = notices.refused(refusals, len(writes))
            self._app.push_screen(PageView(self._state, partial(notice, f"{name} refused", text)))
        else:
            self._state.flash(notices.action_done(name), "good")
