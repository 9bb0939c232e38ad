"""Bars, sparklines and charts. None relies on colour."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence

from ktop.model.queues import Meter
from ktop.monitor.picture import Sample
from ktop.report import units
from ktop.report.text import Line, Role

_EIGHTHS = " ▏▎▍▌▋▊▉"
_LEVELS = " ▁▂▃▄▅▆▇█"
LEGEND = (("█", "in use"), ("▓", "borrowed"), ("▚", "held by jobs that run nothing"), ("░", "free"), ("▒", "unknown"))


def fullness(meter: Meter) -> float:
    if not meter.used or meter.scale is None:
        return 0
    return meter.used / meter.scale if meter.scale else 1


def tightest(meters: Iterable[Meter]) -> Meter | None:
    """Never a sum, which would hide a full flavor."""
    return max(meters, key=lambda m: (min(1, fullness(m)), m.idle > 0, bool(m.scale), m.used or 0), default=None)


def load_role(part: float) -> Role:
    return "warn" if part >= 1 else "busy" if part >= 0.75 else "good"


def bar(meter: Meter, width: int) -> Line:
    used, scale = meter.used, meter.scale
    if used is None or scale is None:
        return [(("░" if meter.unlimited else "▒") * width, "track")]
    whole = max(used, scale)
    if not whole:
        return [(" " * width, "")]

    def cells(amount: int) -> int:
        return max(amount > 0, round(width * amount / whole))

    eighths = max(used > 0, width * 8 * used // whole)
    idle = min(cells(min(meter.idle, used)), -(-eighths // 8))
    borrowed = min(cells(max(0, used - scale)), width - idle)
    own = max(0, eighths - 8 * (idle + borrowed))
    # Beneath a ceiling that others share, what it does not use need not be free.
    rest = "▒" if meter.quota is None and meter.available is None else "░"
    solid = "█" * (own // 8) + _EIGHTHS[own % 8].strip()
    return [
        ("▚" * idle, "bad"),
        (solid, load_role(fullness(meter))),
        ("▓" * borrowed, "borrowed"),
        (rest * (width - idle - len(solid) - borrowed), "track"),
    ]


def figures(meter: Meter) -> Line:
    if meter.used is None:
        return [("?", "dim")]
    if meter.scale is None:
        return [(units.number(meter.resource, meter.used), ""), ("/∞" if meter.unlimited else "/?", "dim")]
    return [(units.fraction(meter.resource, meter.used, meter.scale), "" if meter.used else "dim")]


def borrowing(meter: Meter) -> int:
    return max(0, meter.used - meter.scale) if meter.used is not None and meter.scale is not None else 0


def resampled(
    samples: Sequence[Sample], value: Callable[[Sample], float | None], start: float, end: float, width: int
) -> list[float | None]:
    """The peak in each of `width` steps. None is before anything was seen."""
    times = [sample.time for sample in samples]
    points = []
    for step in range(width):
        first, last = (bisect_right(times, start + (end - start) * edge / width) for edge in (step, step + 1))
        points.append(
            max((v for sample in samples[max(0, first - 1) : last] if (v := value(sample)) is not None), default=None)
        )
    return points


def chart(points: Sequence[float | None], top: float, height: int) -> list[str]:
    """Rows from the top down. Zero keeps a baseline, to differ from unknown; the top keeps a gap."""
    levels = [0 if point is None else 1 + round(min(1, point / top) * (8 * height - 2)) for point in points]
    return ["".join(_LEVELS[max(0, min(8, level - 8 * row))] for level in levels) for row in reversed(range(height))]
