"""The jobs of a queue, with families folded."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from ktop.model.queues import QueueKey
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.filters import who_i_am
from ktop.report.lens import Fold, Selection
from ktop.report.outlook import asks, outlook, why
from ktop.report.real_use import pods_of, real_use
from ktop.report.sheet import Link, Scene, Sheet, notice
from ktop.report.text import Column, Line, Span, joined, shortened, table_header, table_row

# Failures come first, so that a narrow column cannot hide them.
_FOLD_COUNTS: tuple[tuple[str, Span], ...] = (
    ("failed", ("failed", "bad")),
    ("trouble", ("in trouble", "bad")),
    ("waiting", ("waiting", "")),
    ("running", ("running", "good")),
    ("succeeded", ("done", "dim")),
)


def fold_counts(fold: Fold) -> Line:
    counts = fold.counts
    return joined((f"{counts[key]} {word}", role) for key, (word, role) in _FOLD_COUNTS if counts[key])


def link_of(row: JobView | Fold) -> Link:
    return Link("family", row.family) if isinstance(row, Fold) else Link("job", row.job.ref.uid)


def _fold_outlook(picture: Picture, fold: Fold, lead: JobView, now: float) -> Span:
    worst = fold.worst
    if worst.needs_a_person or not lead.finding:
        return ("failed", "bad") if worst.job.outcome and fold.counts["failed"] else outlook(picture, worst, now)
    text, role = outlook(picture, lead, now)
    return text.replace("in ~", "next ~"), role


def _columns(
    scene: Scene, rows: Sequence[JobView | Fold], key: QueueKey | None, wide: bool, on_screen: bool
) -> list[Column]:
    width = scene.width
    views = [row.views[0] if isinstance(row, Fold) else row for row in rows]

    def longest(texts: Callable[[JobView], str], least: int, most: int) -> int:
        found = max([least, *map(len, set(map(texts, views)))])
        return min(found, most) if on_screen else found

    name = max(
        [
            8,
            *(
                len(row.family.name) + len(str(len(row.views))) + 4 if isinstance(row, Fold) else len(row.job.name)
                for row in rows
            ),
        ]
    )
    name += 2 * bool(scene.lens.followed or scene.lens.toggled)
    spans_namespaces = len({view.job.namespace for view in views}) > 1
    wanted = [
        (Column("#", longest(lambda view: str(view.position or ""), 1, 5), True), width >= 50),
        (Column("NAMESPACE", longest(lambda view: view.job.namespace, 9, 18)), spans_namespaces and width >= 100),
        (Column("JOB", min(name, max(14, width // 4)) if on_screen else name), True),
        (Column("KIND", longest(lambda view: view.job.ref.kind, 4, 12)), wide),
        (Column("QUEUE", longest(lambda view: view.queue.title if view.queue else "", 5, 16)), wide and key is None),
        (
            Column("USER", longest(lambda view: view.job.user, 4, 12 if width >= 100 else 7)),
            width >= 60 and any(v.job.user for v in views),
        ),
        (Column("ASKS", 14 if width >= 100 else 10, True), width >= 70),
        (Column("USING", 22, True), width >= 130 and bool(scene.picture.using)),
        (Column("FOR", 4, True), True),
        (Column("OUTLOOK", 12 if width >= 100 else 11), True),
        (Column("WHY", 0), width >= 50),
    ]
    return [column for column, is_shown in wanted if is_shown]


def _cells(scene: Scene, row: JobView | Fold, name_width: int, wants_use: bool) -> dict[str, Line]:
    picture, selection, now, _ = scene
    lens, fold = scene.lens, row if isinstance(row, Fold) else None
    view = row.lead if isinstance(row, Fold) else picture.jobs.get(row.job.uid, row)
    job = view.job
    marks = "★ " if job.family in lens.followed or (not fold and job.uid in lens.followed) else ""
    if fold:
        marks, suffix = ("▾ " if fold.family in lens.toggled else "▸ ") + marks, f" ×{len(fold.views)}"
    else:
        marks, suffix = ("  " if job.family in lens.toggled else "") + marks, ""
    name = shortened(fold.family.name if fold else job.name, name_width - len(marks + suffix))
    is_mine = selection.has_users and selection.is_mine(view)
    use = real_use(picture, pods_of(v.job for v in (fold.views if fold else [view]))) if wants_use else None
    return {
        "#": [(str(view.position or ""), "dim")],
        "NAMESPACE": [(job.namespace, "dim")],
        "JOB": [(marks, "accent"), (name, "dim" if job.outcome else "strong" if is_mine else ""), (suffix, "accent")],
        "KIND": [(job.ref.kind, "dim")],
        "QUEUE": [(view.queue.title if view.queue else "", "dim")],
        "USER": [(job.user, "accent" if is_mine else "")],
        "ASKS": [(asks(job), "dim" if job.outcome else "")],
        "USING": [(units.amounts(use), "dim")] if use else [],
        "FOR": [(units.age(now - job.since), "" if job.waits else "dim")],
        "OUTLOOK": [_fold_outlook(picture, fold, view, now) if fold else outlook(picture, view, now)],
        "WHY": fold_counts(fold) if fold else joined(why(picture, view), " · "),
    }


def filters_in_words(selection: Selection) -> str:
    lens, words = selection.lens, []
    if lens.mine:
        words.append(f"mine ({who_i_am(selection)})")
    if lens.attention:
        words.append("needs a person")
    if lens.text:
        words.append(f"/{lens.text}")
    if hidden := len(selection.in_namespace) - len(selection.shown):
        words.append(f"{hidden:,} hidden")
    if lens.sort != "position" or lens.reverse:
        words.append(f"by {lens.sort} reversed" if lens.reverse else f"by {lens.sort}")
    return " · ".join(words)


class _Layout:
    """Remembered while the rows stay the same, since it takes a pass over all of them."""

    def __init__(self, rows: list[JobView | Fold]) -> None:
        self.rows = rows
        self.links = [link_of(row) for row in rows]
        self.columns: dict[object, list[Column]] = {}


@lru_cache(maxsize=2)
def _layout(selection: Selection, key: QueueKey | None) -> _Layout:
    return _Layout(selection.job_rows(key))


def job_table(scene: Scene, key: QueueKey | None, wide: bool = False, on_screen: bool = True) -> Sheet:
    title, filters = f"Jobs in {key.title}" if key else "All jobs", filters_in_words(scene.selection)
    layout = _layout(scene.selection, key)
    if not layout.rows:
        return notice(title, f"No jobs here{f' match: {filters}' if filters else ''}.", scene.width)
    setting = scene.width, wide, on_screen, bool(scene.picture.using)
    if setting not in layout.columns:
        layout.columns[setting] = _columns(scene, layout.rows, key, wide, on_screen)
    columns, gap = layout.columns[setting], 2 if scene.width >= 100 else 1
    widths = {column.title: column.width for column in columns}

    def draw(index: int) -> Line:
        cells = _cells(scene, layout.rows[index], widths["JOB"], "USING" in widths)
        return table_row(columns, [cells[column.title] for column in columns], gap)

    return Sheet(title, layout.links, draw, table_header(columns, gap), filters)
