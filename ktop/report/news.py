"""The activity feed a line at a time, as text and as JSON."""

from typing import NamedTuple

from ktop.kube.meta import rfc3339
from ktop.kube.selectors import matches_all
from ktop.monitor.news import NewsItem
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.explanation import explanation
from ktop.report.health import names_of
from ktop.report.json_report import VERSION, Json
from ktop.report.lens import Selection
from ktop.report.pages.activity import happening
from ktop.report.text import Line, as_text

_JOB_FIELDS = ("namespace", "kind", "name", "uid", "user", "queue", "explanation")
_WORTH_EXPLAINING = ("stuck", "blocked", "never", "failed")


class Entry(NamedTuple):
    line: Line
    json: Json


def _entry(time: float, what: str, words: Line, **job: str | None) -> Entry:
    """Every object has every field, so that a hook needs no cases."""
    json = {"version": VERSION, "time": rfc3339(time), "what": what, "text": as_text(words)}
    line: Line = [(f"{units.clock(time)}  ", "dim"), *words]
    return Entry(line, json | dict.fromkeys(_JOB_FIELDS) | job)


def is_selected(item: NewsItem, selection: Selection) -> bool:
    """A job of which only the name is left has no labels, so no selector matches it."""
    activity, view, lens = item.activity, item.view, selection.lens
    if lens.namespace not in ("", activity.namespace):
        return False
    if lens.selector and not (view and matches_all(lens.selector, view.job.labels)):
        return False
    if not lens.mine:
        return True
    # The job may have gone, and with it the only sign that jobs name their users here.
    if activity.family.user or selection.has_users:
        return activity.family.user in selection.me
    return activity.namespace == selection.picture.origin.namespace


def job_entry(item: NewsItem, picture: Picture) -> Entry:
    activity, view = item
    words: Line = [(f"{activity.namespace}/{activity.name} ", ""), *happening(activity)]
    return _entry(
        activity.time,
        activity.what,
        words,
        namespace=activity.namespace,
        kind=view.job.ref.kind if view else None,
        name=activity.name,
        uid=activity.uid,
        user=activity.family.user or None,
        queue=view.queue.name if view and view.queue else None,
        explanation=_explanation(item, picture),
    )


def _explanation(item: NewsItem, picture: Picture) -> str | None:
    activity, view = item
    if not view or activity.what not in _WORTH_EXPLAINING:
        return None
    if activity.what == view.job.outcome:
        return explanation(picture, view, picture.time)
    # A verdict is explained by the jobs in its way, and the picture has those only while the verdict stands.
    latest = picture.jobs.get(activity.uid)
    if latest and latest.finding and latest.finding.verdict == activity.what:
        return explanation(picture, latest, picture.time)
    return None


class Staleness:
    """Says once when the feed can no longer be trusted to be whole, and once when it can again."""

    def __init__(self) -> None:
        self._is_stale = False

    def entry_for(self, picture: Picture) -> Entry | None:
        is_loaded = picture.has_jobs and not picture.kinds_in("loading")
        fault = ""
        if picture.stale:
            fault = f"cannot read {names_of(picture.kinds_in('stale'))} ({picture.stale.reason})"
        elif is_loaded and not picture.reads_jobs(""):
            fault = "cannot read jobs or pods (forbidden)"

        if fault and not self._is_stale:
            self._is_stale = True
            return _entry(picture.time, "stale", [(f"The picture is stale: {fault}.", "bad")])
        if self._is_stale and is_loaded and not fault:
            self._is_stale = False
            return _entry(picture.time, "current", [("The picture is current again.", "good")])
        return None
