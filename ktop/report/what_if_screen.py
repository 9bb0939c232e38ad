"""A what-if on the screen: what is offered, the line that marks it, and the page of its effects."""

from collections.abc import Mapping

from ktop.kube.kubectl import written_quantity
from ktop.monitor.picture import Picture
from ktop.monitor.what_if.offers import Offer, OpenOffer
from ktop.monitor.what_if.outcome import Effect, WhatIf
from ktop.report import units
from ktop.report.changes import change_in_words
from ktop.report.outlook import outlook
from ktop.report.sheet import Page, Scene, Sheet, notice
from ktop.report.text import Line, Span, fit, width_of
from ktop.report.what_if import add_what_if, consequences, room_at

LIST_THE_EFFECTS = "list what has changed"
TRYING = "Trying that…"
NOTHING_TO_TRY = "There is nothing to try here. Select a job that has not ended, a queue with a quota, or a node."
_OPEN_OFFERS: Mapping[str, tuple[str, str]] = {
    "pods": ("run it with another number of pods…", "How many pods?"),
    "queue": ("move it to another queue…", "Which queue?"),
    "priority": ("give it another priority class…", "Which priority class?"),
    "nodes": ("add nodes like it…", "How many more nodes?"),
}


def offer_in_words(picture: Picture, offer: Offer, subject: str) -> str:
    """`subject` is the uid of the selected job, if a job is selected."""
    if not isinstance(offer, OpenOffer):
        return change_in_words(picture, offer, subject)
    if line := offer.line:
        present = "none" if line.amount is None else written_quantity(line.resource, line.amount)
        return f"change the quota of {line.resource}{units.aside(line.flavor)}, now {present}…"
    return _OPEN_OFFERS[offer.needs][0]


def question_for(offer: OpenOffer) -> str:
    return f"How much {units.label(offer.line.resource)}?" if offer.line else _OPEN_OFFERS[offer.needs][1]


def cannot_try(fault: str) -> str:
    return f"That cannot be tried: {fault}"


def cannot_tell_consequences(fault: str) -> str:
    return f"ktop cannot tell what this does to other jobs. {fault}"


def banner(result: WhatIf, width: int) -> list[Line]:
    """What was changed, and what comes of it. It takes a second line only where it must."""
    changes = units.listed(change_in_words(result.before, step.change) for step in result.steps)
    first: Line = [(" WHAT IF ", "match"), (f" you {changes}? ", "warn")]
    second: Line = [(consequences(result), "strong"), ("  esc ", "accent"), ("back to what is real", "dim")]
    if width_of(first + second) <= width:
        return [first + second]
    return [fit(first, width), fit([(" ", ""), *second], width)]


def effect_note(result: WhatIf, effect: Effect) -> Span:
    """For the WHY column, since the row itself shows only the new state."""
    if effect.evicted:
        return "evicted", "bad"
    if effect.held_at:
        return f"may still wait for {room_at(result.after, effect.held_at)}", "warn"
    if not effect.before:
        return "new", "warn"
    before, _ = outlook(result.before, effect.before, result.before.time)
    after, _ = outlook(result.after, effect.view, result.after.time)
    if before == after and effect.before.position:
        return f"was number {effect.before.position}", "warn"
    return ("changed", "warn") if before == after else (f"was: {before}", "warn")


def effects_page(scene: Scene) -> Sheet:
    if not scene.answers.what_if:
        return notice("what if", "No change is being tried. `w` tries one.", scene.width)
    page = Page(scene.width)
    add_what_if(page, scene.answers.what_if, scene.cluster_flags)
    return page.sheet("what if")
