"""One layout for the rows of flavors, topology domains and nodes, so that their bars line up."""

from collections.abc import Sequence

from ktop.model.queues import Meter, NodeRoom
from ktop.report import charts, node_room, units
from ktop.report.text import Column, Line, cell, shortened, table_header, table_row, width_of

_FIGURES_WIDTH = 11
_NARROWEST_BAR = 3
_NARROWEST_GAUGE = 10
_GAUGE_WITH_A_BAR = 19
_WIDEST_GAUGE = 28
_GAP = 2


def _gauge_widths(resources: Sequence[str], room: int) -> dict[str, int]:
    """Where there is not room for every bar, the first resource gets one and the others only their figures."""
    shown = resources[: max(1, room // (_NARROWEST_GAUGE + _GAP))]
    even_share = room // len(shown) - _GAP
    if even_share >= _GAUGE_WITH_A_BAR:
        return dict.fromkeys(shown, min(_WIDEST_GAUGE, even_share))
    widths = dict.fromkeys(shown, _NARROWEST_GAUGE)
    widths[shown[0]] += max(0, room - len(shown) * (_NARROWEST_GAUGE + _GAP))
    return widths


def node_count(rooms: Sequence[NodeRoom]) -> Line:
    if out_of_service := sum(1 for room in rooms if room.node.outage):
        return [(f" ({len(rooms)}, ", "dim"), (f"{out_of_service} out", "bad"), (")", "dim")]
    return cell(f" ({len(rooms)})", "dim")


class NodeTable:
    def __init__(self, rooms: Sequence[NodeRoom], widest_name: int, width: int) -> None:
        self._has_accelerators = node_room.has_accelerators(rooms)
        self._has_several_models = node_room.has_several_models(rooms)
        self._name_width = min(max(10, widest_name), width * 3 // 10)
        self._free_width = min(max(4, width_of(node_room.free_accelerators(rooms))), width // 4)
        for_gauges = width - self._name_width - _GAP - (26 if width >= 100 else 11)
        if self._has_accelerators:
            self._gauges = _gauge_widths(units.MAIN_COLUMNS, for_gauges - self._free_width - _GAP)
        else:  # The largest pod takes more words than the largest job.
            self._gauges = _gauge_widths(("cpu", "memory"), for_gauges - 12)

    def _columns(self, first: str = "", last: str = "") -> list[Column]:
        columns = [Column(first, self._name_width)]
        if self._has_accelerators:
            columns.append(Column("FREE", self._free_width))
        columns += [Column(units.column_title(resource), width) for resource, width in self._gauges.items()]
        return [*columns, Column(last, 0)]

    def header(self, first: str, has_groups: bool) -> Line:
        largest = "LARGEST JOB" if self._has_accelerators else "LARGEST POD"
        return table_header(self._columns(first, largest if has_groups else ""), _GAP)

    def node_row(self, marker: str, room: NodeRoom, notes: Line) -> Line:
        return self._row(marker, room.node.meta.name, [], [room], notes)

    def group_row(self, marker: str, name: str, rooms: Sequence[NodeRoom]) -> Line:
        return self._row(marker, name, node_count(rooms), rooms, self._largest(rooms))

    def _row(self, marker: str, name: str, count: Line, rooms: Sequence[NodeRoom], last: Line) -> Line:
        room_for_the_name = self._name_width - len(marker) - width_of(count)
        cells: list[Line] = [[(marker, "dim"), (shortened(name, room_for_the_name), ""), *count]]
        if self._has_accelerators:
            cells.append(node_room.free_accelerators(rooms))
        meters = node_room.meters_of(rooms)
        cells += [self._gauge(meters, resource) for resource in self._gauges]
        return table_row(self._columns(), [*cells, last], _GAP)

    def _largest(self, rooms: Sequence[NodeRoom]) -> Line:
        if not node_room.has_accelerators(rooms) or not node_room.is_use_known(rooms):
            return cell(node_room.largest_pod(rooms))
        job = node_room.largest_job(rooms)
        if not job:
            return cell("none", "dim")
        return cell(str(job if self._has_several_models else job._replace(model="GPU")))

    def _gauge(self, meters: Sequence[Meter], resource: str) -> Line:
        tightest = charts.tightest(meter for meter in meters if units.column_of(meter.resource) == resource)
        if not tightest:
            return []
        bar_width = self._gauges[resource] - _FIGURES_WIDTH
        if bar_width < _NARROWEST_BAR:
            return charts.figures(tightest)
        return [*charts.bar(tightest, bar_width), (" ", ""), *charts.figures(tightest)]
