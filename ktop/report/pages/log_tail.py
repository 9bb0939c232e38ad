"""The last lines of a failed container's log, as the details, a job's page and `ktop why` show them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from ktop.model.job import Family, Job
from ktop.monitor.log_tails import MOST_LINES, LogSource, LogTail, log_source
from ktop.monitor.picture import Picture
from ktop.report.lens import Fold, Selection
from ktop.report.reading import clean_log_line
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Line, Span, fit, wrap

_GUTTER: Span = ("│ ", "dim")
_FEWEST_LINES = 3
_MOST_LINES_ON_A_PAGE = 10
_FAULTS = {
    "forbidden": "You may not read its log (pods/log).",
    "gone": "Its log is gone.",
    "slow": "Its log did not come in time.",
    "error": "Its log cannot be read: ",
}


def job_with_the_log(picture: Picture, selection: Selection, link: Link | None) -> Job | None:
    """The job whose log belongs under this row. For a family, it is the member that its details are about."""
    uid = link.id if link and link.view == "job" else None
    if link and isinstance(link.id, Family) and (member := _member_to_show(selection, link.id)):
        uid = member.uid
    view = picture.jobs.get(str(uid))
    return view.job if view else None


def _member_to_show(selection: Selection, family: Family) -> Job | None:
    views = selection.members_of(family)
    if not any(view.job.trouble or view.job.outcome == "failed" for view in views):
        return None
    explained = Fold(family, views).most_telling
    if explained.needs_a_person or explained.finding:
        return explained.job
    return latest_failure(view.job for view in views)


def latest_failure(jobs: Iterable[Job]) -> Job | None:
    """Of those that failed in the same second, it is the one that a list has first."""
    failed = (job for job in jobs if job.outcome == "failed")
    return min(failed, key=lambda job: (-job.finished, job.name), default=None)


def _lines_of(tail: LogTail) -> list[str]:
    lines = (clean_log_line(line).rstrip() for line in tail.lines)
    return [line for line in lines if line][-MOST_LINES:]


def _log_of(scene: Scene, job: Job) -> tuple[list[str], str]:
    """Its lines, or else why there are none. Both are empty where no log is called for."""
    if scene.picture.origin.mode != "live" or scene.answers.what_if:
        return [], ""
    source = log_source(job)
    if not source:
        has_lost_its_pods = job.outcome == "failed" and not job.members.pods and not job.runs_elsewhere
        return [], "No log: ktop sees no pod of it." if has_lost_its_pods else ""
    tail = scene.answers.log_tails.get(source)
    if not tail:
        return [], "Fetching its log…"
    if tail.fault:
        return [], _FAULTS[tail.fault] + tail.error
    lines = _lines_of(tail)
    return lines, "" if lines else "Its log is empty."


def _title(source: LogSource) -> str:
    return f"{'previous log' if source.previous else 'log'} of {source.pod.name}/{source.container}"


def add_log_tail(page: Page, scene: Scene, job: Job, most: int = _MOST_LINES_ON_A_PAGE) -> None:
    lines, excuse = _log_of(scene, job)
    page.say(excuse, "dim")
    if lines and (source := log_source(job)):
        page.heading(f"End of the {_title(source)}")
        for line in lines[-most:]:
            for row in wrap([(line, "")], page.width - len(_GUTTER[0]), indent=2):
                page.row([_GUTTER, *row])


def with_log_tail(sheet: Sheet, scene: Scene, link: Link) -> Sheet:
    """For the details, where a line of the log gets one row, and the newest are in sight at any height."""
    job = job_with_the_log(scene.picture, scene.selection, link)
    if not job:
        return sheet
    lines, excuse = _log_of(scene, job)
    rows: list[Line] = [[_GUTTER, (line, "")] for line in lines]
    if excuse:
        rows.append([(excuse, "dim")])
    if not rows:
        return sheet
    rows = [fit(row, scene.width) for row in rows]
    if lines and (source := log_source(job)):
        sheet = replace(sheet, note=_title(source))
    sheet = replace(sheet, lead=sheet.lead + min(_FEWEST_LINES, len(rows)))
    whole = _inserted(sheet, rows, len(sheet.links), scene.width)
    return replace(whole, fitted=lambda height: _fitted(sheet, rows, height, scene.width))


def _fitted(sheet: Sheet, rows: Sequence[Line], height: int, width: int) -> Sheet:
    """Old lines give way first. If that is not enough, the explanation's end moves below the log."""
    room = max(height - len(sheet.links), min(_FEWEST_LINES, height - 1), 1)
    newest = rows[-room:]
    return _inserted(sheet, newest, min(len(sheet.links), max(0, height - len(newest))), width)


def _inserted(sheet: Sheet, rows: Sequence[Line], at: int, width: int) -> Sheet:
    def draw(index: int) -> Line:
        if index == at - 1 and at < len(sheet.links):
            return fit([*sheet.draw(index), ("…", "dim")], width)
        if index < at:
            return sheet.draw(index)
        return rows[index - at] if index < at + len(rows) else sheet.draw(index - len(rows))

    return replace(sheet, links=[*sheet.links[:at], *[None] * len(rows), *sheet.links[at:]], draw=draw)


def log_json(scene: Scene, job: Job) -> dict[str, Any] | None:
    source = log_source(job)
    if not source or not (tail := scene.answers.log_tails.get(source)):
        return None
    return {
        "pod": source.pod.name,
        "container": source.container,
        "previous": source.previous,
        "lines": None if tail.fault else _lines_of(tail),
        "unreadable": tail.fault,
    }
