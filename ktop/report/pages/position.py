"""Why a job has its position: who is ahead of it, and by which rule."""

from collections import Counter
from typing import NamedTuple

from ktop.model.priority import priority_of
from ktop.model.queues import OrderKey
from ktop.model.reasons import Preempting, Starting
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.fair_share import standing_among_rivals
from ktop.report.lens import jobs_in
from ktop.report.names import name_of
from ktop.report.outlook import asks
from ktop.report.sheet import Link, Page, Scene
from ktop.report.text import Line, cell

_RULES = {
    "enqueued": "already let into the queue",
    "past-use": "from a queue that has used less",
    "priority": "with a higher priority",
    "gang-readiness": "yet to get a whole gang",
    "share": "holding a smaller share",
    "queued-at": "queued earlier",
}
_TIED = "tied with it"
_UNEXPLAINED = "by the scheduler's own order"
_MOST_ROWS = 6


class _Ahead(NamedTuple):
    view: JobView
    rule: str
    """In words."""


def _jobs_ahead(picture: Picture, view: JobView) -> list[_Ahead]:
    """Those that can be read, from the head of the line."""
    queue = picture.queues.get(view.queue) if view.queue else None
    if not queue or not view.position:
        return []
    ahead = [other for other in jobs_in(picture, queue) if other.queue == view.queue and other.position]
    ahead = [other for other in ahead if (other.position or 0) < view.position]
    ahead.sort(key=lambda other: other.position or 0)
    return [_Ahead(other, _deciding_rule(other.order, view.order)) for other in ahead]


def _deciding_rule(first: tuple[OrderKey, ...], second: tuple[OrderKey, ...]) -> str:
    """A position may come from the scheduler itself, and then need not agree with the keys."""
    for key, other in zip(first, second, strict=False):
        if key.value != other.value:
            goes_first = key.value > other.value if key.rule == "priority" else key.value < other.value
            return _RULES[key.rule] if goes_first else _UNEXPLAINED
    return _TIED if first and second else _UNEXPLAINED


def _summary(view: JobView, ahead: list[_Ahead]) -> str:
    if not view.position or view.position == 1:
        return ""
    parts = [f"{count} {rule}" for rule, count in Counter(each.rule for each in ahead).items()]
    if unseen := max(0, view.position - 1 - len(ahead)):
        parts.append(f"{unseen} that ktop cannot see")
    starts_anyway = view.finding and isinstance(view.finding.reason, Starting | Preempting)
    return f"Ahead of it: {units.listed(parts)}{'. That does not hold it up' if starts_anyway else ''}."


def place_in_brief(picture: Picture, view: JobView) -> str:
    return _summary(view, _jobs_ahead(picture, view))


def add_place_in_line(page: Page, scene: Scene, view: JobView) -> None:
    picture = scene.picture
    if not view.position or not view.queue:
        return
    ahead = _jobs_ahead(picture, view)
    rivals = _rivals_of_its_queues(picture, view)
    if view.position == 1 and not rivals:
        return
    page.heading(f"Number {view.position} in line")
    page.say(units.sentences(_summary(view, ahead), *rivals))
    if not ahead:
        return
    # The head of the line, and those just ahead.
    shown = ahead if len(ahead) <= _MOST_ROWS else ahead[: _MOST_ROWS // 2] + ahead[-_MOST_ROWS // 2 :]
    rows = [_row(scene, each.view, view, each.rule) for each in shown] + [_row(scene, view, view, "")]
    links = [Link("job", each.view.job.uid, serial=1) for each in shown]
    page.table([">#", "JOB", "PRIORITY", ">ASKS", ">FOR", "WHY AHEAD"], rows, links)


def _rivals_of_its_queues(picture: Picture, view: JobView) -> list[str]:
    """A job competes at every level of the tree above it."""
    sentences = []
    queue = picture.queues.get(view.queue) if view.queue else None
    visited = set()
    while queue and queue.key not in visited:
        visited.add(queue.key)
        sentences.append(standing_among_rivals(picture, queue))
        queue = picture.queues.get(queue.parent) if queue.parent else None
    return list(filter(None, sentences))


def _row(scene: Scene, view: JobView, subject: JobView, rule: str) -> list[Line]:
    job, priority = view.job, priority_of(view.job)
    value = "?" if priority.value is None else units.short(priority.value)
    return [
        cell(str(view.position), "dim"),
        cell(name_of(scene.picture, job.uid, beside=subject.job), "strong" if view is subject else ""),
        [(value, ""), (f" {priority.name}" if priority.name else "", "dim")],
        cell(asks(job)),
        cell(units.age(scene.now - job.since)),
        cell(rule, "dim"),
    ]
