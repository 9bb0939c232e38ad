"""Changing the cluster: choose, confirm, and show what the server said."""

from functools import partial
from typing import TYPE_CHECKING

from ktop.kube.errors import KtopError
from ktop.model.queues import QueueKey
from ktop.monitor.backend import Offer
from ktop.report import notices
from ktop.report.actions import confirmation
from ktop.report.pages.index import jobs_behind
from ktop.report.sheet import Link, notice
from ktop.ui.dialogs import Confirmation, Picker
from ktop.ui.input_queue import REQUESTS
from ktop.ui.pages import PageView

if TYPE_CHECKING:
    from ktop.ui.app import KtopApp


class Acting:
    """The steps after one press of `x`. They all refer to the objects as they were at that moment."""

    def __init__(self, app: "KtopApp", link: Link) -> None:
        self._app = app
        self._picture = app.picture
        self._queue = self._picture.queues.get(link.id) if isinstance(link.id, QueueKey) else None
        shown = app.scene(0).selection.shown
        self._jobs = [job for job in jobs_behind(self._picture, link) if link.view == "job" or job.uid in shown]

    async def choose_action(self) -> None:
        try:
            offers = await self._app.backend.offers(self._queue or self._jobs)
        except KtopError as error:
            self._app.flash(str(error), "bad")
            return
        if not offers:
            self._app.flash("There is nothing that you may do to this.", "warn")
            return
        by_name = {offer.action.name: offer for offer in offers}
        Picker("Action", list(by_name)).ask(self._app, lambda name: self._choose_value(by_name[name]))

    def _choose_value(self, offer: Offer) -> None:
        action = offer.action
        if action.choices:
            Picker(action.name.capitalize(), action.choices).ask(self._app, partial(self._confirm, offer))
        else:
            self._confirm(offer, "")

    def _confirm(self, offer: Offer, choice: str) -> None:
        title, paragraphs = confirmation(self._picture, offer.action, choice, offer.jobs, self._queue)
        Confirmation(title, paragraphs).ask(
            self._app, lambda _: self._app.run_worker(self._perform(offer, choice), group=REQUESTS)
        )

    async def _perform(self, offer: Offer, choice: str) -> None:
        name = offer.action.name
        writes = offer.action.writes(choice)
        if refusals := await self._app.backend.perform(writes):
            text = notices.refused(refusals, len(writes))
            self._app.push_screen(PageView(partial(notice, f"{name} refused", text)))
        else:
            self._app.flash(notices.action_done(name), "good")
