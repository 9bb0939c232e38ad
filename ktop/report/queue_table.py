"""The tree of queues, with a bar for each resource."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.model.queues import Queue, QueueKey
from ktop.report import charts, gauges, units
from ktop.report.capacity import Capacity, capacity_of, free_in_words, total_of
from ktop.report.fair_share import share_of
from ktop.report.filters import queue_filter_in_words
from ktop.report.gauges import Gauge, gauge_cell, meters_under
from ktop.report.gpu_use import flavors_with_idle_gpus, measured_under
from ktop.report.lens import Selection
from ktop.report.queue_tree import QueueRow
from ktop.report.remembered import for_each_selection
from ktop.report.sheet import Link, Scene, Sheet
from ktop.report.text import Column, Line, cell, fit, shortened, table_header, table_row, width_of

ALL_JOBS = Link("queue", None)
_COUNT_COLUMNS = (Column("RUN", 4, right=True), Column("WAIT", 4, right=True))
_SHARE_COLUMNS = (Column("SHARE", 5, right=True), Column("WEIGHT", 6, right=True))
_TREND_WIDTH = 15
_WIDTH_FOR_TRENDS = 156
_GAP_BETWEEN_BARS = 2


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
        facts=free_in_words(table.capacity),
    )


class _Contents(NamedTuple):
    resources: list[str]
    """Those that get a column."""
    name_width: int
    """What the longest name needs, with its notes."""
    has_shares: bool
    capacity: Capacity
    gauges: gauges.Choices


@for_each_selection
def _contents(selection: Selection, most_bars: int, idle_in: frozenset[str | None]) -> _Contents:
    queues = [selection.queues[row.key] for row in selection.queue_rows]
    capacity = capacity_of(selection.picture, selection.lens.resources)
    meters = [*capacity.meters, *(meter for queue in selection.queues.values() for meter in queue.meters)]
    present = {units.column_of(meter.resource) for meter in meters}
    resources = [resource for resource in selection.lens.resources if resource in present][:most_bars]
    widths = (
        len(_marker(row) + row.key.title) + width_of(_notes(queue, resources))
        for row, queue in zip(selection.queue_rows, queues, strict=True)
    )
    # What a queue deserves shows in its bar, so only the other kinds of share earn columns.
    has_shares = any(queue.fair_share and queue.fair_share.basis != "deserved" for queue in queues)
    choices = gauges.choices_for(queues, capacity.meters, resources, idle_in)
    return _Contents(resources, max([10, *widths]), has_shares, capacity, choices)


class _Table:
    """The columns that fit into the scene's width, and the rows drawn in them."""

    def __init__(self, scene: Scene, on_screen: bool) -> None:
        width = scene.width
        most_bars = max(1, (width - 26) // 15)
        contents = _contents(scene.selection, most_bars, flavors_with_idle_gpus(scene))
        self.capacity = contents.capacity
        self._scene = scene
        self._resources = contents.resources
        self._gap = 2 if width >= 100 else 1
        self._has_oldest = width >= (110 if on_screen else 90)
        self._has_shares = contents.has_shares and width >= 100
        self._has_trends = on_screen and width >= _WIDTH_FOR_TRENDS and scene.picture.origin.mode != "dump"
        name_width = min(contents.name_width, max(14, width // 4)) if on_screen else contents.name_width
        self._name_column = Column("QUEUE", name_width)

        self._left = [self._name_column, *_COUNT_COLUMNS]
        if self._has_oldest:
            self._left.append(Column("OLDEST", 6, right=True))
        if self._has_shares:
            self._left += _SHARE_COLUMNS
        self._trend_step = _trend_step(scene) if self._has_trends else 0
        trends = _trend_columns(self._trend_step) if self._has_trends else []
        room = width - width_of(table_header(self._left, self._gap)) - _GAP_BETWEEN_BARS
        room -= sum(column.width + _GAP_BETWEEN_BARS for column in trends)
        fitted = gauges.fitted_to_screen if on_screen else gauges.fitted_to_print
        self._gauges = fitted(contents.gauges, room, _GAP_BETWEEN_BARS)
        self._are_flavors_apart = any(gauge.subject.flavor for gauge in self._gauges)
        self._right = [Column(gauge.title, gauge.width, right=gauge.is_percentage) for gauge in self._gauges] + trends

    def _row(self, left: Sequence[Line], right: Sequence[Line]) -> Line:
        """Columns without a cell stay blank."""

        def part(columns: Sequence[Column], cells: Sequence[Line], gap: int) -> Line:
            return table_row(columns, [*cells, *[[]] * (len(columns) - len(cells))], gap)

        between = cell(" " * _GAP_BETWEEN_BARS)
        return part(self._left, left, self._gap) + between + part(self._right, right, _GAP_BETWEEN_BARS)

    def header(self) -> Line:
        left, right = ([cell(column.title, "dim") for column in columns] for columns in (self._left, self._right))
        return self._row(left, right)

    def all_jobs_row(self) -> Line:
        totals = self._scene.selection.totals
        counts = [totals["running"], totals["waiting"]] if self._scene.sees_jobs else [None, None]
        return self._row([cell("  All jobs", "strong"), *map(_count, counts)], [*map(self._total, self._gauges)])

    def _total(self, gauge: Gauge) -> Line:
        meters = meters_under(gauge.subject, self.capacity.meters, flavors_apart=True)
        if not (total := total_of(meters)):
            return []
        if len(meters) > 1:  # It has no one name, and no one set of figures.
            return gauge_cell(gauge, total, [], None)
        return gauge_cell(gauge, total, meters, measured_under(self._scene, None, total))

    def queue_row(self, row: QueueRow) -> Line:
        scene = self._scene
        queue = scene.picture.queues.get(row.key) or scene.selection.queues[row.key]
        left = [self._name(row, queue), _count(queue.jobs.running), _count(queue.jobs.waiting)]
        if self._has_oldest:
            left.append(cell(units.age(scene.now - queue.jobs.oldest)) if queue.jobs.oldest else [])
        if self._has_shares:
            left += _share_and_weight(queue)
        right = [self._gauge(gauge, queue) for gauge in self._gauges]
        if self._has_trends:
            right += _trends(scene, queue.key, self._trend_step)
        return self._row(left, right)

    def _gauge(self, gauge: Gauge, queue: Queue) -> Line:
        meters = meters_under(gauge.subject, queue.meters, self._are_flavors_apart)
        meter = charts.tightest(meters)
        return gauge_cell(gauge, meter, meters, measured_under(self._scene, queue.key, meter)) if meter else []

    def _name(self, row: QueueRow, queue: Queue) -> Line:
        marker = _marker(row)
        notes = _notes(queue, self._resources)
        if len(marker + row.key.title) + width_of(notes) > self._name_column.width:
            notes = cell("!", "warn") if notes else []  # The name matters more, and its details say what is wrong.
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


def _trend_step(scene: Scene) -> int:
    """The charts span half an hour once there is more than a quarter to show."""
    firsts = (history.samples[0].time for history in scene.picture.history.values() if history.samples)
    is_young = scene.now - min(firsts, default=scene.now) < _TREND_WIDTH * units.MINUTE
    return units.MINUTE if is_young else 2 * units.MINUTE


def _trend_columns(step: int) -> list[Column]:
    span = units.age(step * _TREND_WIDTH)
    return [Column(f"{what}, last {span}", _TREND_WIDTH, right=True) for what in ("USED", "WAIT")]


def _trends(scene: Scene, key: QueueKey, step: int) -> list[Line]:
    """The sparklines of its use and of its waiting jobs."""
    history = scene.picture.history.get(key)
    if not history or not history.samples:
        return []
    end = (scene.now // step + 1) * step  # It moves in whole steps, so that a quiet chart does not crawl.
    start = end - step * _TREND_WIDTH
    use = charts.resampled(history.samples, lambda sample: sample.use, start, end, width=_TREND_WIDTH)
    waiting = charts.resampled(history.samples, lambda sample: sample.waiting, start, end, width=_TREND_WIDTH)
    charted = charts.sparkline(use, top=1), charts.sparkline(waiting, charts.top_of(waiting))
    return [cell(line, "track") for line in charted]
