"""The tree of queues, with a bar for each resource."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ktop.model.queues import Meter, Queue, QueueKey
from ktop.report import charts, units
from ktop.report.fair_share import share_of
from ktop.report.filters import queue_filter_in_words
from ktop.report.gpu_use import measured_under
from ktop.report.lens import Selection
from ktop.report.queue_tree import QueueRow
from ktop.report.sheet import Link, Scene, Sheet
from ktop.report.text import Column, Line, cell, fit, shortened, table_header, table_row, width_of

ALL_JOBS = Link("queue", None)
_COUNT_COLUMNS = (Column("RUN", 4, right=True), Column("WAIT", 4, right=True))
_SHARE_COLUMNS = (Column("SHARE", 5, right=True), Column("WEIGHT", 6, right=True))
_TREND_WIDTH = 10
_TREND_COLUMNS = (Column("USE", _TREND_WIDTH), Column("LINE", _TREND_WIDTH))
_TREND_SECONDS = 30 * units.MINUTE
_NARROWEST_BAR = 3
_WIDEST_GAUGE = 40
_LABELS_THAT_THE_TITLE_GIVES = ("GPU", "CPU", "memory")


def queue_table(scene: Scene, on_screen: bool = True) -> Sheet:
    """On the screen, the first row stands for all jobs."""
    table = _Table(scene, on_screen)
    rows: list[QueueRow | None] = [None] if on_screen else []
    rows += scene.selection.queue_rows

    def draw(index: int) -> Line:
        row = rows[index]
        return table.queue_row(row) if row else table.all_jobs_row()

    return Sheet(
        title="Queues",
        links=[Link("queue", row.key) if row else ALL_JOBS for row in rows],
        draw=draw,
        header=fit(table.header(), scene.width) if on_screen else table.header(),
        note=queue_filter_in_words(scene.selection),
    )


class _Contents(NamedTuple):
    resources: list[str]
    """Those that get a column."""
    name_width: int
    """What the longest name needs, with its notes."""
    has_shares: bool


@lru_cache(maxsize=1)
def _contents(selection: Selection, most_bars: int) -> _Contents:
    queues = selection.queues
    present = {units.column_of(meter.resource) for queue in queues.values() for meter in queue.meters}
    resources = [resource for resource in selection.lens.resources if resource in present][:most_bars]
    widths = (
        len(_marker(row) + row.key.title) + width_of(_notes(queues[row.key], resources)) for row in selection.queue_rows
    )
    # What a queue deserves shows in its bar, so only the other kinds of share earn columns.
    shares = (queues[row.key].fair_share for row in selection.queue_rows)
    has_shares = any(share and share.basis != "deserved" for share in shares)
    return _Contents(resources, max([10, *widths]), has_shares)


class _Table:
    """The columns that fit into the scene's width, and the rows drawn in them."""

    def __init__(self, scene: Scene, on_screen: bool) -> None:
        width = scene.width
        contents = _contents(scene.selection, most_bars=max(1, (width - 26) // 15))
        self._scene = scene
        self._resources = contents.resources
        self._gap = 2 if width >= 100 else 1
        self._has_oldest = width >= 90
        self._has_shares = contents.has_shares and width >= 100
        self._has_trends = on_screen and width >= 140 and scene.picture.origin.mode != "dump"
        name_width = min(contents.name_width, max(14, width // 4)) if on_screen else contents.name_width
        self._name_column = Column("QUEUE", name_width)

        left = [self._name_column, *_COUNT_COLUMNS]
        if self._has_oldest:
            left.append(Column("OLDEST", 6, right=True))
        if self._has_shares:
            left += _SHARE_COLUMNS
        right = _TREND_COLUMNS if self._has_trends else ()
        self._gauge_width = self._share_of_the_rest([*left, *right])
        gauges = [Column(units.column_title(resource), self._gauge_width) for resource in self._resources]
        self._columns = [*left, *gauges, *right]

    def _share_of_the_rest(self, other_columns: Sequence[Column]) -> int:
        rest = self._scene.width - sum(column.width + self._gap for column in other_columns)
        with_gap = (rest + self._gap) // max(1, len(self._resources))  # The last column needs no gap.
        return min(_WIDEST_GAUGE, with_gap - self._gap)

    def header(self) -> Line:
        return table_header(self._columns, self._gap)

    def all_jobs_row(self) -> Line:
        totals = self._scene.selection.totals
        counts = [totals["running"], totals["waiting"]] if self._scene.sees_jobs else [None, None]
        cells = [cell("  All jobs", "strong"), *map(_count, counts)]
        return table_row([self._name_column, *_COUNT_COLUMNS], cells, self._gap)

    def queue_row(self, row: QueueRow) -> Line:
        scene = self._scene
        queue = scene.picture.queues.get(row.key) or scene.selection.queues[row.key]
        cells = [self._name(row, queue), _count(queue.jobs.running), _count(queue.jobs.waiting)]
        if self._has_oldest:
            cells.append(cell(units.age(scene.now - queue.jobs.oldest)) if queue.jobs.oldest else [])
        if self._has_shares:
            cells += _share_and_weight(queue)
        for resource in self._resources:
            meters = [meter for meter in queue.meters if units.column_of(meter.resource) == resource]
            cells.append(_gauge(scene, row.key, meters, self._gauge_width))
        if self._has_trends:
            cells += _trends(scene, queue)
        return table_row(self._columns, cells, self._gap)

    def _name(self, row: QueueRow, queue: Queue) -> Line:
        marker = _marker(row)
        notes = _notes(queue, self._resources)
        room = self._name_column.width - len(marker) - width_of(notes)
        return [(marker, "dim"), (shortened(row.key.title, max(6, room)), ""), *notes]


def _marker(row: QueueRow) -> str:
    if row.is_open is None:
        return row.stem or "  "
    return row.stem + ("▾ " if row.is_open else "▸ ")


def _notes(queue: Queue, resources: Sequence[str]) -> Line:
    """Its state, and each resource that refuses jobs and has no bar to show it."""
    without_a_bar = {units.label(resource) for resource in queue.refusing if units.column_of(resource) not in resources}
    notes = [queue.state] if queue.state else []
    notes += [f"{label}!" for label in sorted(without_a_bar)]
    return [(f" {note}", "warn") for note in notes]


def _count(value: int | None) -> Line:
    if value is None:
        return cell("?", "dim")
    return cell(str(value), "" if value else "dim")


def _share_and_weight(queue: Queue) -> list[Line]:
    if not (fair := queue.fair_share):
        return [[], []]
    return [cell(share_of(fair), "" if fair.share else "dim"), cell(units.short(fair.weight), "dim")]


def _gauge(scene: Scene, key: QueueKey, meters: Sequence[Meter], width: int) -> Line:
    """The bar and the figures of the tightest meter, with as many remarks as fit."""
    meter = charts.tightest(meters)
    if not meter:
        return []
    text = charts.figures(meter)
    text_width = _text_width(width)
    gpus = measured_under(scene, key, meter)
    for remark in _remarks(meter, meters, idle_gpus=gpus.idle if gpus else 0):
        if width_of([*text, remark]) <= text_width:
            text.append(remark)
    bar_width = width - max(text_width, width_of(text)) - 1
    if bar_width < _NARROWEST_BAR:
        return text
    return [*charts.bar(meter, bar_width, gpus), (" ", ""), *text]


def _text_width(gauge_width: int) -> int:
    if gauge_width >= 26:
        return 15
    return 10 if gauge_width >= 18 else 8


def _remarks(meter: Meter, among: Sequence[Meter], idle_gpus: int) -> Line:
    remarks: Line = []
    if borrowed := charts.borrowing(meter):
        remarks.append((f" +{units.number(meter.resource, borrowed)}", "borrowed"))
    is_one_of_several = len({(each.flavor, each.resource) for each in among}) > 1
    needs_a_name = is_one_of_several or units.label(meter.resource) not in _LABELS_THAT_THE_TITLE_GIVES
    if needs_a_name and (name := _name_within_column(meter)):
        remarks.append((f" {name}", "dim"))
    if idle_gpus:
        remarks.append((f" {idle_gpus} idle", "warn"))
    return remarks


def _name_within_column(meter: Meter) -> str:
    if meter.flavor:
        return meter.flavor
    if meter.resource.startswith("limits."):
        return "limit"
    return units.label(meter.resource) if "/" in meter.resource else ""


def _trends(scene: Scene, queue: Queue) -> list[Line]:
    """The sparklines of its use and of its waiting jobs."""
    history = scene.picture.history.get(queue.key)
    if not history or not history.samples:
        return [[], []]
    is_young = scene.now - history.samples[0].time < _TREND_WIDTH * units.MINUTE
    step = units.MINUTE if is_young else _TREND_SECONDS // _TREND_WIDTH
    end = (scene.now // step + 1) * step  # It moves in whole steps, so that a quiet chart does not crawl.
    start = end - step * _TREND_WIDTH
    use = charts.resampled(history.samples, lambda sample: sample.use, start, end, width=_TREND_WIDTH)
    waiting = charts.resampled(history.samples, lambda sample: sample.waiting, start, end, width=_TREND_WIDTH)
    return [cell(charts.sparkline(use, top=1), "dim"), cell(charts.sparkline(waiting, charts.top_of(waiting)), "dim")]
