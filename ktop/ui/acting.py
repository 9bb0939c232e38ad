"""Changing the cluster: choose, confirm, and show what the server said."""

from typing import TYPE_CHECKING

from ktop.kube.errors import KtopError
from ktop.model.queues import QueueKey
from ktop.report.actions import confirmation
from ktop.report.pages.index import jobs_behind
from ktop.report.sheet import Link, notice
from ktop.ui.dialogs import Confirmation, Picker
from ktop.ui.pages import PageView

if TYPE_CHECKING:
    from ktop.ui.app import KtopApp


async def act_on(app: "KtopApp", link: Link) -> None:
    """Everything refers to the objects as they were when the key was pressed."""
    picture = app.picture
    queue = picture.queues.get(link.id) if isinstance(link.id, QueueKey) else None
    shown = app.scene(0).selection.shown
    jobs = [job for job in jobs_behind(picture, link) if link.view == "job" or job.uid in shown]
    try:
        offers = {offer.action.name: offer for offer in await app.backend.offers(queue or jobs)}
    except KtopError as error:
        return app.flash(str(error), "bad")
    if not offers:
        return app.flash("There is nothing that you may do to this.", "warn")
    if not (name := await app.push_screen_wait(Picker("Action", list(offers)))):
        return None
    action, affected = offers[name]
    choice = await app.push_screen_wait(Picker(name.capitalize(), action.choices)) if action.choices else ""
    if choice is None or not await app.push_screen_wait(
        Confirmation(*confirmation(picture, action, choice, affected, queue))
    ):
        return None
    writes = action.writes(choice)
    if refusals := await app.backend.perform(writes):
        text = f"{len(refusals)} of {len(writes)} refused. " * (len(writes) > 1) + " ".join(dict.fromkeys(refusals[:5]))
        app.push_screen(PageView(lambda width: notice(f"{name} refused", text, width)))
        return None
    return app.flash(f"Done: {name}. The screen shows the effect when the cluster has acted.", "good")
