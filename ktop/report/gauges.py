"""The columns of bars beside the queues: which there are, how wide, and what stands in one."""

from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from ktop.kube.quantity import ONE, is_in_bytes
from ktop.model.gpu_use import GpuTotals
from ktop.model.queues import Meter, Queue
from ktop.report import charts, units
from ktop.report.capacity import total_of
from ktop.report.text import Line, shortened, width_of

_PERCENTAGE_WIDTH = 4
_BYTES_WIDTH = len("384/512Gi")
_IDLE_WIDTH = len(" 16 idle")
_LONGEST_NAME = 12
_NARROWEST_BAR = 3
_SHORT_BAR = 5
_COMFORTABLE_BAR = 9
_WIDEST_BAR = 28
_LABELS_THAT_THE_TITLE_GIVES = ("GPU", "CPU", "memory")


class Subject(NamedTuple):
    """What a column is about."""

    resource: str
    flavor: str | None = None
    """Without one, the column shows the tightest of the flavors that have no column."""


class Gauge(NamedTuple):
    subject: Subject
    figures_width: int
    name_width: int
    """For the name of the tightest meter, where a queue has several."""
    remarks_width: int
    bar_width: int = 0
    is_percentage: bool = False

    @property
    def text_width(self) -> int:
        return self.figures_width + self.name_width + self.remarks_width

    @property
    def width(self) -> int:
        if self.is_percentage:
            return _PERCENTAGE_WIDTH
        return self.bar_width + 1 + self.text_width

    @property
    def is_accelerator(self) -> bool:
        return self.subject.resource == units.ACCELERATOR

    @property
    def title(self) -> str:
        resource, flavor = self.subject
        title = units.column_title(resource)
        if not flavor:
            return "MEM" if self.is_percentage and resource == "memory" else title
        return f"{title} {flavor}" if len(title) + 1 + len(flavor) <= self.width else shortened(flavor, self.width)


class Choices(NamedTuple):
    """The gauges that some queues call for, before any is given a bar."""

    by_resource: list[Gauge]
    by_flavor: list[Gauge]
    """The same with a column for each flavor of accelerator. It is empty unless there are several."""


def meters_under(subject: Subject, meters: Sequence[Meter], flavors_apart: bool) -> list[Meter]:
    found = [meter for meter in meters if units.column_of(meter.resource) == subject.resource]
    if flavors_apart and subject.resource == units.ACCELERATOR:
        return [meter for meter in found if meter.flavor == subject.flavor]
    return found


def choices_for(
    queues: Sequence[Queue], totals: Sequence[Meter], resources: Sequence[str], idle_in: AbstractSet[str | None]
) -> Choices:
    """`idle_in` has the flavors with idle GPUs, and None if there are any at all."""

    def gauge(subject: Subject, flavors_apart: bool) -> Gauge:
        rows = [meters_under(subject, queue.meters, flavors_apart) for queue in queues]
        if total := total_of(meters_under(subject, totals, flavors_apart=True)):
            rows.append([total])
        return _sized_for(subject, rows, shows_idle=subject.flavor in idle_in)

    by_resource = [gauge(Subject(resource), flavors_apart=False) for resource in resources]
    accelerators = Subject(units.ACCELERATOR)
    flavors = {meter.flavor for queue in queues for meter in meters_under(accelerators, queue.meters, False)}
    if units.ACCELERATOR not in resources or len(flavors - {None}) < 2:
        return Choices(by_resource, [])
    in_order = sorted(flavors, key=lambda flavor: (flavor is None, flavor))
    apart = [gauge(Subject(units.ACCELERATOR, flavor), flavors_apart=True) for flavor in in_order]
    return Choices(by_resource, apart + [each for each in by_resource if not each.is_accelerator])


def _sized_for(subject: Subject, rows: Sequence[Sequence[Meter]], shows_idle: bool) -> Gauge:
    """For the widest figures that these meters can reach, so that the columns stay put as use changes."""
    meters = [meter for row in rows for meter in row]
    largest = max((max(meter.used or 0, meter.scale or 0) for meter in meters), default=0)
    digits = len(str(largest // ONE))
    is_bytes = is_in_bytes(subject.resource)
    remarks = 0
    if any(map(charts.borrowing, meters)):
        remarks += len(" +512Gi") if is_bytes else len(" +") + digits
    if shows_idle and subject.resource == units.ACCELERATOR:
        remarks += _IDLE_WIDTH
    longest_name = max((len(_name_among(meter, row)) for row in rows for meter in row), default=0)
    return Gauge(
        subject,
        figures_width=_BYTES_WIDTH if is_bytes else 2 * digits + 1,
        name_width=longest_name and 1 + min(_LONGEST_NAME, longest_name),
        remarks_width=remarks,
    )


def fitted_to_screen(choices: Choices, room: int, gap: int) -> list[Gauge]:
    """Accelerators keep their flavors apart for as long as they can. The other resources give way."""
    for gauges in filter(None, (choices.by_flavor, choices.by_resource)):
        for plan, shortest_bar in _ever_plainer(gauges):
            if _bar_width(plan, room, gap) >= shortest_bar:
                return _with_bars(plan, room, gap)
    return _with_bars([each._replace(name_width=0, remarks_width=0) for each in choices.by_resource[:1]], room, gap)


def fitted_to_print(choices: Choices, room: int, gap: int) -> list[Gauge]:
    """Printed output has no other place for a figure, so only the bars give way."""
    return _with_bars(choices.by_resource, room, gap)


def _ever_plainer(gauges: Sequence[Gauge]) -> Iterator[tuple[list[Gauge], int]]:
    """Each plan, with the shortest bar at which it is worth having."""

    def bare(gauge: Gauge) -> Gauge:
        return gauge._replace(remarks_width=0, name_width=gauge.name_width if gauge.is_accelerator else 0)

    yield list(gauges), _COMFORTABLE_BAR
    yield [each if each.is_accelerator else bare(each) for each in gauges], _SHORT_BAR + 2
    plan = [bare(each) for each in gauges]
    yield list(plan), _SHORT_BAR + 1
    for index in reversed(range(1, len(plan))):
        if not plan[index].is_accelerator:
            plan[index] = plan[index]._replace(is_percentage=True)
            yield list(plan), _SHORT_BAR


def _bar_width(gauges: Sequence[Gauge], room: int, gap: int) -> int:
    spare = room + gap - sum(each.width + gap for each in gauges)  # The last column needs no gap.
    return spare // max(1, sum(not each.is_percentage for each in gauges))


def _with_bars(gauges: Sequence[Gauge], room: int, gap: int) -> list[Gauge]:
    width = max(0, min(_WIDEST_BAR, _bar_width(gauges, room, gap)))
    return [each._replace(bar_width=width) for each in gauges]


def gauge_cell(gauge: Gauge, meter: Meter, among: Sequence[Meter], gpus: GpuTotals | None) -> Line:
    """The bar and the figures of one meter, with the remarks that the column has room for."""
    if gauge.is_percentage:
        return charts.percentage(meter)
    text = charts.figures(meter)
    if gauge.remarks_width and (borrowed := charts.borrowing(meter)):
        text.append((f" +{units.number(meter.resource, borrowed)}", "borrowed"))
    if gauge.name_width and among and (name := _name_among(meter, among)):
        text.append((f" {shortened(name, _LONGEST_NAME)}", "dim"))
    if gauge.remarks_width and gpus and gpus.idle:
        text.append((f" {gpus.idle} idle", "warn"))
    bar_width = gauge.width - 1 - max(gauge.text_width, width_of(text))
    if bar_width < _NARROWEST_BAR:
        return text
    return [*charts.bar(meter, bar_width, gpus), (" ", ""), *text]


def _name_among(meter: Meter, among: Sequence[Meter]) -> str:
    """What tells it from the others in its cell, or what the column's title does not say."""
    if meter.flavor and any(each.flavor != meter.flavor for each in among):
        return meter.flavor
    if meter.resource.startswith("limits."):
        return "limit"
    label = units.label(meter.resource)
    is_telling = len(among) > 1 or label not in _LABELS_THAT_THE_TITLE_GIVES
    return label if is_telling and "/" in meter.resource else ""
