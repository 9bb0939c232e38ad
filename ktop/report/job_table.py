"""The jobs of a queue, with families folded."""

from ktop.model.job import Family
from ktop.model.queues import QueueKey
from ktop.monitor.people import Who, who_of
from ktop.monitor.picture import JobView
from ktop.report import units
from ktop.report.filters import filters_in_words
from ktop.report.gpu_use import busy_cell, idle_note
from ktop.report.job_columns import (
    Format,
    Row,
    asks_in_brief,
    columns_for,
    member_count,
    position_of,
    priority_in_brief,
    queue_name,
)
from ktop.report.lens import Fold, Lens, Selection
from ktop.report.outlook import outlook, why
from ktop.report.real_use import pods_of, real_use
from ktop.report.remembered import for_each_selection
from ktop.report.sheet import Link, Scene, Sheet, notice
from ktop.report.text import Column, Line, Role, Span, cell, joined, shortened, table_header, table_row, width_of
from ktop.report.what_if_screen import effect_note

_WIDTH_FOR_A_FOLDS_REASON = 150
# Failures come first, so that a narrow column cannot hide them.
_FOLD_COUNTS: dict[str, Span] = {
    "failed": ("failed", "bad"),
    "trouble": ("in trouble", "bad"),
    "waiting": ("waiting", ""),
    "running": ("running", "good"),
    "succeeded": ("done", "dim"),
}


class _Table:
    """It is kept while the rows stay the same, since sizing the columns takes a pass over all of them."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.links = [link_of(row) for row in rows]
        self._columns: dict[Format, list[Column]] = {}

    def columns(self, form: Format) -> list[Column]:
        if form not in self._columns:
            self._columns[form] = columns_for(self.rows, form)
        return self._columns[form]


@for_each_selection
def _table(selection: Selection, key: QueueKey | Who | None) -> _Table:
    if isinstance(key, Who):
        # A page cannot unfold a family, so each job has a row.
        return _Table([*selection.ordered(view for view in selection.in_scope if who_of(view.job) == key)])
    return _Table(selection.job_rows(key))


def _title(key: QueueKey | Who | None) -> str:
    if isinstance(key, Who):
        return key.user or f"no user in {key.namespace}"
    return f"Jobs in {key.title}" if key else "All jobs"


def job_table(scene: Scene, key: QueueKey | Who | None, wide: bool = False, on_screen: bool = True) -> Sheet:
    """The jobs of a queue or of a person, or all of them."""
    title = _title(key)
    filters = "" if isinstance(key, Who) else filters_in_words(scene.selection)
    table = _table(scene.selection, key)
    if not table.rows:
        return notice(title, f"No jobs here match: {filters}." if filters else "No jobs here.", scene.width)
    form = Format(
        width=scene.width,
        is_wide=wide,
        lists_all_queues=key is None,
        has_metrics=bool(scene.picture.using),
        has_gpu_use=bool(scene.picture.gpu_use),
        has_marks=bool(scene.lens.followed) or any(isinstance(each, Family) for each in scene.lens.toggled),
        sorts_by_priority=scene.lens.sort == "priority",
        on_screen=on_screen,
    )
    columns = table.columns(form)
    widths = {column.title: column.width for column in columns}
    gap = form.gap

    def draw(index: int) -> Line:
        cells = _cells(scene, table.rows[index], form, widths)
        return table_row(columns, [cells[column.title] for column in columns], gap)

    return Sheet(title=title, links=table.links, draw=draw, header=table_header(columns, gap), note=filters)


def link_of(row: Row) -> Link:
    return Link("family", row.family) if isinstance(row, Fold) else Link("job", row.job.ref.uid)


def fold_counts(fold: Fold) -> Line:
    counts = fold.counts
    return joined((f"{counts[key]} {word}", role) for key, (word, role) in _FOLD_COUNTS.items() if counts[key])


def _cells(scene: Scene, row: Row, form: Format, widths: dict[str, int]) -> dict[str, Line]:
    """The cells by the titles of their columns. A fold shows the member that is first in line."""
    picture = scene.picture
    if isinstance(row, Fold):
        view, members = row.lead, row.views
        prospect, notes = _fold_outlook(scene, row, view), fold_counts(row)
        if idle := idle_note(picture, members, scene.now):
            notes += [(" · ", "dim"), idle]
        if form.on_screen and form.width >= _WIDTH_FOR_A_FOLDS_REASON and view.finding:
            notes += [(" · next: ", "dim"), *joined(why(picture, view, scene.now), " · ")]
    else:
        view = picture.jobs.get(row.job.uid, row)  # The rows outlive pictures that differ only in pods.
        members = [view]
        prospect, notes = outlook(picture, view, scene.now), joined(why(picture, view, scene.now), " · ")
    if (what_if := scene.answers.what_if) and (effect := what_if.by_job.get(view.job.uid)):
        notes = [effect_note(what_if, effect), (" · " if notes else "", "dim"), *notes]
    job = view.job
    is_mine = scene.selection.has_users and scene.selection.is_mine(view)
    priority = priority_in_brief(view)
    used = real_use(picture, pods_of(members)) if "USING" in widths else {}
    return {
        "#": cell(position_of(view), "dim"),
        "NAMESPACE": cell(job.namespace, "dim"),
        "JOB": _name_cell(scene.lens, row, _name_role(view, is_mine), widths["JOB"]),
        "KIND": cell(job.ref.kind, "dim"),
        "QUEUE": _queue_cell(view, widths) if "QUEUE" in widths else [],
        "USER": cell(job.user, "accent" if is_mine else ""),
        "PRI": cell(priority, "" if job.waits and priority != "0" else "dim"),
        "ASKS": cell(asks_in_brief(view, form), "dim" if job.outcome else ""),
        "BUSY": busy_cell(picture, members) if "BUSY" in widths else [],
        "USING": cell(units.amounts(used), "dim"),
        "FOR": cell(units.age(scene.now - job.since), "" if job.waits else "dim"),
        "OUTLOOK": [prospect],
        "WHY": _whole_notes(notes, widths.get("WHY", 0)),
    }


def _whole_notes(notes: Line, width: int) -> Line:
    """A note that does not fit is left out, since half of one says nothing. A width of 0 has room for all."""
    if not width or width_of(notes) <= width:
        return notes
    ends = [index for index, (text, _) in enumerate(notes) if index and text.startswith((" · ", ", "))]
    for end in reversed(ends):
        if width_of(shorter := [*notes[:end], *cell(" …", "dim")]) <= width:
            return shorter
    return notes


def _queue_cell(view: JobView, widths: dict[str, int]) -> Line:
    if "#" in widths or not view.position:
        return cell(queue_name(view), "dim")
    position = f" #{view.position}"
    return [(shortened(queue_name(view), widths["QUEUE"] - len(position)), "dim"), (position, "")]


def _name_role(view: JobView, is_mine: bool) -> Role:
    if view.job.outcome:
        return "dim"
    return "strong" if is_mine else ""


def _name_cell(lens: Lens, row: Row, role: Role, width: int) -> Line:
    if isinstance(row, Fold):
        name, suffix = row.family.name, member_count(row)
        marks = "▾ " if row.family in lens.toggled else "▸ "
        is_followed = row.family in lens.followed
    else:
        name, suffix = row.job.name, ""
        marks = "  " if row.job.family in lens.toggled else ""
        is_followed = row.job.family in lens.followed or row.job.uid in lens.followed
    if is_followed:
        marks += "★ "
    return [(marks, "accent"), (shortened(name, width - len(marks + suffix)), role), (suffix, "accent")]


def _fold_outlook(scene: Scene, fold: Fold, lead: JobView) -> Span:
    worst = fold.worst
    if lead.finding and not worst.needs_a_person:
        return outlook(scene.picture, lead, scene.now, estimate_prefix="next")
    if worst.job.outcome and fold.counts["failed"]:
        return "failed", "bad"
    return outlook(scene.picture, worst, scene.now)
