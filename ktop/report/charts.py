"""Bars, sparklines and charts. None relies on colour."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from ktop.kube.quantity import ONE
from ktop.model.gpu_use import GpuTotals
from ktop.model.queues import Meter
from ktop.report import units
from ktop.report.text import Line, Role, Span, cell
from ktop.sources.history.trends import Sample

# None fills its cell, so that the bars of neighbouring rows stay apart.
_IN_USE = "■"
_BORROWED = "+"
_IDLE = "×"
_NOT_BUSY = "□"
_FREE = "·"
_UNKNOWN = "╌"
LEGEND: tuple[tuple[Span, str], ...] = (
    ((_IN_USE, "good"), "in use"),
    ((_NOT_BUSY, "warn"), "GPUs reserved and not busy"),
    ((_BORROWED, "borrowed"), "borrowed"),
    ((_IDLE, "bad"), "held by jobs that run nothing"),
    ((_FREE, "track"), "free"),
    ((_UNKNOWN, "track"), "unknown"),
)
_EIGHTHS_UP = " ▁▂▃▄▅▆▇█"
_BUSY_FROM = 0.75


def _fullness(meter: Meter) -> float:
    if not meter.used or meter.scale is None:
        return 0
    return meter.used / meter.scale if meter.scale else 1


def tightest(meters: Iterable[Meter]) -> Meter | None:
    """One meter stands for several, because their sum would hide a full flavor."""

    def tightness(meter: Meter) -> tuple[float, bool, bool, int]:
        return min(1, _fullness(meter)), meter.idle > 0, bool(meter.scale), meter.used or 0

    return max(meters, key=tightness, default=None)


def borrowing(meter: Meter) -> int:
    if meter.used is None or meter.scale is None:
        return 0
    return max(0, meter.used - meter.scale)


def _load_role(meter: Meter) -> Role:
    fullness = _fullness(meter)
    if fullness >= 1:
        return "warn"
    return "busy" if fullness >= _BUSY_FROM else "good"


def bar(meter: Meter, width: int, gpus: GpuTotals | None = None) -> Line:
    """From the left: what runs nothing, what is measured and not busy, what is in use, what is borrowed, the rest."""
    if meter.used is None or meter.scale is None:
        glyph = _FREE if meter.unlimited else _UNKNOWN
        return cell(glyph * width, "track")
    whole = max(meter.used, meter.scale)
    if not whole:
        return cell(" " * width)

    def cells_for(amount: int) -> int:
        """Even the smallest amount stays visible."""
        return max(1, round(width * amount / whole)) if amount > 0 else 0

    used_cells = _cells_filled(meter.used / whole, width)
    idle = min(cells_for(min(meter.idle, meter.used)), used_cells)
    not_busy = min(_cells_not_busy(gpus, width * ONE / whole, used_cells), used_cells - idle) if gpus else 0
    borrowed = min(cells_for(borrowing(meter)), used_cells - idle - not_busy)
    in_use = _IN_USE * (used_cells - idle - not_busy - borrowed)
    # Beneath a ceiling that others share, what it does not use need not be free.
    rest = _UNKNOWN if meter.quota is None and meter.available is None else _FREE
    return [
        (_IDLE * idle, "bad"),
        (_NOT_BUSY * not_busy, "warn" if gpus and gpus.idle else _load_role(meter)),
        (in_use, _load_role(meter)),
        (_BORROWED * borrowed, "borrowed"),
        (rest * (width - used_cells), "track"),
    ]


def _cells_filled(fraction: float, width: int) -> int:
    """A bar is empty only if nothing is used, and full only if nothing is left."""
    if fraction <= 0:
        return 0
    if fraction >= 1:
        return width
    return max(1, min(width - 1, round(fraction * width)))


def _cells_not_busy(gpus: GpuTotals, cells_per_gpu: float, used_cells: int) -> int:
    """One cell is kept for GPUs that work or are not measured, however few, and then one for those that are idle."""
    not_busy = gpus.measured - gpus.busy
    if max(not_busy, gpus.idle) >= gpus.reserved:
        return used_cells
    cells = max(round(not_busy * cells_per_gpu), 1 if gpus.idle else 0)
    return min(cells, used_cells - 1) if used_cells else 0


def fraction_bar(fraction: float | None, width: int) -> Line:
    if fraction is None:
        return cell(_UNKNOWN * width, "track")
    filled = _IN_USE * _cells_filled(fraction, width)
    return [(filled, "good"), (_FREE * (width - len(filled)), "track")]


def figures(meter: Meter) -> Line:
    if meter.used is None:
        return cell("?", "dim")
    if meter.scale is None:
        return [(units.number(meter.resource, meter.used), ""), ("/∞" if meter.unlimited else "/?", "dim")]
    return cell(units.fraction(meter.resource, meter.used, meter.scale), "" if meter.used else "dim")


def percentage(meter: Meter) -> Line:
    """For where there is no room for a bar. It says 100% only if nothing is left."""
    if meter.used is None or meter.scale is None:
        return cell("∞" if meter.unlimited else "?", "dim")
    if not meter.used:
        return cell("0%", "dim")
    return cell(f"{max(1, int(100 * _fullness(meter)))}%", _load_role(meter))


def resampled(
    samples: Sequence[Sample], value_of: Callable[[Sample], float | None], start: float, end: float, width: int
) -> list[float | None]:
    """The peak in each of `width` steps, or None for a step before anything was seen."""
    times = [sample.time for sample in samples]
    edges = [bisect_right(times, start + (end - start) * step / width) for step in range(width + 1)]
    peaks = []
    for first, last in pairwise(edges):
        # The last sample before a step still holds when the step begins.
        values = map(value_of, samples[max(0, first - 1) : last])
        peaks.append(max((value for value in values if value is not None), default=None))
    return peaks


def top_of(points: Iterable[float | None]) -> float:
    """The top of a chart's axis, which is at least 1."""
    return max([1.0, *(point for point in points if point)])


def chart(points: Sequence[float | None], top: float, height: int) -> list[str]:
    """The rows from the top down. Zero keeps a baseline, to differ from unknown, and the top keeps a gap."""
    steps = 8 * height - 2
    levels = [0 if point is None else 1 + round(min(1, point / top) * steps) for point in points]
    rows = []
    for row in reversed(range(height)):
        eighths = (max(0, min(8, level - 8 * row)) for level in levels)
        rows.append("".join(_EIGHTHS_UP[eighth] for eighth in eighths))
    return rows


def sparkline(points: Sequence[float | None], top: float) -> str:
    return "".join(chart(points, top, height=1))
