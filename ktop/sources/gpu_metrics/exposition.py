"""Readings from the text that an exporter serves."""

from collections.abc import Mapping

import msgspec

from ktop.kube.errors import KtopError
from ktop.sources.gpu_metrics.readings import (
    BUSY_GAUGES,
    EXPORTER_LAG_SECONDS,
    MEMORY_GAUGES,
    MOST_MEBIBYTES,
    Reading,
    Series,
    in_slices,
)

_NAMES = [gauge.name for gauge in BUSY_GAUGES] + [name for each in MEMORY_GAUGES for name in (each.used, each.other)]
_STARTS_OF_LINES = tuple(f"{name}{{".encode() for name in _NAMES)
_LONGEST_LINE = 16 << 10


class Exposition:
    """Reads one exporter's pages.

    The library takes a quarter of a millisecond for a line, nearly all of it for the labels. Those repeat in every
    metric and on every page, so it is given only the lines that are wanted, and only when their labels are new.
    """

    def __init__(self, node: str) -> None:
        self._node = node
        self._known_labels: dict[bytes, Series] = {}

    async def readings(self, page: bytes, now: float) -> list[Reading]:
        known, self._known_labels = self._known_labels, {}
        values: dict[Series, dict[str, float]] = {}
        try:
            async for lines in in_slices(page.split(b"\n")):
                for line in lines:
                    if not line.startswith(_STARTS_OF_LINES):
                        continue
                    name, _, rest = line.partition(b"{")
                    labels, _, figures = rest.rpartition(b"}")
                    series = self._known_labels.get(labels) or known.get(labels) or self._series_in(line)
                    self._known_labels[labels] = series
                    value, *milliseconds = map(float, figures.split())
                    if not milliseconds or now - milliseconds[0] / 1000 <= EXPORTER_LAG_SECONDS:
                        values.setdefault(series, {})[name.decode()] = value
        except (ValueError, IndexError, OverflowError):
            raise KtopError("its metrics are not in Prometheus's text format") from None
        return [Reading(series, _busy(series, gauges), _memory(gauges)) for series, gauges in values.items()]

    def _series_in(self, line: bytes) -> Series:
        # Most clusters never need this, and importing it takes as long as reading a small cluster.
        from prometheus_client.parser import text_string_to_metric_families

        if len(line) > _LONGEST_LINE:
            raise ValueError
        [family] = text_string_to_metric_families(line.decode())
        labels = family.samples[0].labels
        return msgspec.convert(labels | {"hostname": self._node} if self._node else labels, Series)


def _busy(series: Series, values: Mapping[str, float]) -> float | None:
    for gauge in BUSY_GAUGES:
        is_trusted = not (gauge.whole_cards_only and series.mig_instance)
        if is_trusted and 0 <= values.get(gauge.name, -1) <= gauge.full:
            return values[gauge.name] / gauge.full
    return None


def _memory(values: Mapping[str, float]) -> float | None:
    for gauges in MEMORY_GAUGES:
        used, other = values.get(gauges.used, -1), values.get(gauges.other, -1)
        total = used + other if gauges.other_is_free else other
        if 0 <= used <= total and 0 < total < MOST_MEBIBYTES:
            return used / total
    return None
