"""The tree of queues, with a bar for each resource."""

from collections.abc import Sequence
from functools import lru_cache

from ktop.model.queues import Meter, Queue
from ktop.monitor.picture import Picture
from ktop.report import charts, units
from ktop.report.lens import QueueRow, Selection
from ktop.report.sheet import Link, Scene, Sheet
from ktop.report.text import Column, Line, fit, shortened, table_header, table_row, width_of

ALL_JOBS = Link("queue", None)
_TREND_WIDTH = 10
_TREND_SECONDS = 30 * 60


def _notes(queue: Queue, resources: Sequence[str]) -> Line:
    unshown = sorted(
        {units.label(resource) for resource in queue.refusing if units.column_of(resource) not in resources}
    )
    return [(f" {note}", "warn") for note in filter(None, [queue.state, *(f"{name}!" for name in unshown)])]


def _marker(row: QueueRow) -> str:
    return row.stem + {True: "▾ ", False: "▸ ", None: "" if row.stem else "  "}[row.is_open]


def _gauge(meters: Sequence[Meter], width: int, text_width: int) -> Line:
    if not (meter := charts.tightest(meters)):
        return []
    text = charts.figures(meter)
    several = len({(m.flavor, m.resource) for m in meters}) > 1 or units.label(meter.resource) not in (
        "GPU",
        "CPU",
        "memory",
    )
    which = (
        meter.flavor
        or ("limit" if meter.resource.startswith("limits.") else "")
        or (units.label(meter.resource) if "/" in meter.resource else "")
    )
    extras: Line = (
        [(f" +{units.number(meter.resource, over)}", "borrowed")] if (over := charts.borrowing(meter)) else []
    )
    for extra in extras + ([(f" {which}", "dim")] if several and which else []):
        text += [extra] if width_of([*text, extra]) <= text_width else []
    bar_width = width - max(text_width, width_of(text)) - 1
    return [*charts.bar(meter, bar_width), (" ", ""), *text] if bar_width >= 3 else text


def _trends(picture: Picture, queue: Queue, now: float) -> list[Line]:
    if not (past := picture.history.get(queue.key)) or not past.samples:
        return [[], []]
    # Whole steps, so that a quiet chart does not crawl.
    step = 60 if now - past.samples[0].time < _TREND_WIDTH * 60 else _TREND_SECONDS // _TREND_WIDTH
    end = (now // step + 1) * step
    start = end - step * _TREND_WIDTH
    use = charts.resampled(past.samples, lambda sample: sample.use, start, end, _TREND_WIDTH)
    waiting = charts.resampled(past.samples, lambda sample: sample.waiting, start, end, _TREND_WIDTH)
    most = max([1.0, *filter(None, waiting)])
    return [[(charts.chart(use, 1, 1)[0], "dim")], [(charts.chart(waiting, most, 1)[0], "dim")]]


def _count(value: int | None) -> Line:
    return [("?", "dim")] if value is None else [(str(value), "" if value else "dim")]


@lru_cache(maxsize=1)
def _contents(selection: Selection, most_bars: int) -> tuple[list[str], int]:
    """The resources that get a column, and the width of the longest name."""
    queues = selection.queues
    present = set(map(units.column_of, {meter.resource for queue in queues.values() for meter in queue.meters}))
    resources = [resource for resource in selection.lens.resources if resource in present][:most_bars]
    widths = (
        len(_marker(row) + row.key.title) + width_of(_notes(queues[row.key], resources)) for row in selection.queue_rows
    )
    return resources, max([10, *widths])


def queue_table(scene: Scene, on_screen: bool = True) -> Sheet:
    picture, selection, now, width = scene
    rows, queues = selection.queue_rows, selection.queues
    resources, longest = _contents(selection, max(1, (width - 26) // 15))
    gap = 2 if width >= 100 else 1
    columns = [
        Column("QUEUE", min(longest, max(14, width // 4)) if on_screen else longest),
        Column("RUN", 4, True),
        Column("WAIT", 4, True),
    ]
    has_oldest, has_trends = width >= 90, on_screen and width >= 140 and picture.origin.mode != "dump"
    columns += [Column("OLDEST", 6, True)] if has_oldest else []
    spare = width - sum(column.width + gap for column in columns) - has_trends * 2 * (_TREND_WIDTH + gap)
    each = min(40, (spare + gap) // max(1, len(resources)) - gap)
    text_width = 15 if each >= 26 else 10 if each >= 18 else 8
    columns += [Column(units.column_title(r), each) for r in resources]
    columns += [Column("USE", _TREND_WIDTH), Column("LINE", _TREND_WIDTH)] if has_trends else []

    def draw(index: int) -> Line:
        if on_screen and not index:
            totals = selection.totals
            counts = [_count(totals[name] if scene.sees_jobs else None) for name in ("running", "waiting")]
            return table_row(columns[:3], [[("  All jobs", "strong")], *counts], gap)
        row = rows[index - on_screen]
        queue = picture.queues.get(row.key) or queues[row.key]
        marker, notes = _marker(row), _notes(queue, resources)
        name = shortened(row.key.title, max(6, columns[0].width - len(marker) - width_of(notes)))
        cells: list[Line] = [
            [(marker, "dim"), (name, ""), *notes],
            _count(queue.jobs.running),
            _count(queue.jobs.waiting),
        ]
        cells += [[(units.age(now - queue.jobs.oldest), "")] if queue.jobs.oldest else []] if has_oldest else []
        cells += [
            _gauge([m for m in queue.meters if units.column_of(m.resource) == r], each, text_width) for r in resources
        ]
        return table_row(columns, cells + (_trends(picture, queue, now) if has_trends else []), gap)

    links = [*([ALL_JOBS] if on_screen else []), *(Link("queue", row.key) for row in rows)]
    note = f"/{scene.lens.queue_text}" if scene.lens.queue_text else ""
    return Sheet(
        "Queues", links, draw, fit(table_header(columns, gap), width) if on_screen else table_header(columns, gap), note
    )
