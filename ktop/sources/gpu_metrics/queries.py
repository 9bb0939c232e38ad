"""The PromQL. It is fixed, so nothing from the cluster enters it, and it covers any number of pods."""

from ktop.kube.gpu_metrics import ABOUT_ZERO
from ktop.sources.gpu_metrics.readings import (
    BUSY_GAUGES,
    DEVICE_LABELS,
    MEMORY_GAUGES,
    MOST_MEBIBYTES,
    SERIES_LABELS,
    BusyGauge,
    MemoryGauges,
)

AVERAGED_SECONDS = 120
STEP_SECONDS = 300
LOOKBACK_SECONDS = 24 * 3600


def _selector(gauge: BusyGauge) -> str:
    return f'{gauge.name}{{GPU_I_ID=""}}' if gauge.whole_cards_only else gauge.name


def _merged(labels: tuple[str, ...], alternatives: list[str]) -> str:
    """One series for each set of these labels, whichever replicas and scrape jobs have it. NaN passes no bound."""
    first_valid = " or ".join(f"({each})" for each in alternatives)
    return f"max by ({','.join(labels)}) ({first_valid})"


def _mean_busy(gauge: BusyGauge) -> str:
    """The `and` drops a series as soon as it ends, so a card's last holder does not linger for the whole window."""
    series = _selector(gauge)
    return f"avg_over_time({series}[{AVERAGED_SECONDS}s]) / {gauge.full} >= 0 <= 1 and {series}"


def _latest_size(name: str) -> str:
    return f"(last_over_time({name}[{AVERAGED_SECONDS}s]) < {MOST_MEBIBYTES})"


def _memory(gauges: MemoryGauges) -> str:
    used, other = _latest_size(gauges.used), _latest_size(gauges.other)
    total = f"({used} + {other})" if gauges.other_is_free else other
    return f"{used} / {total} >= 0 <= 1 and {gauges.used}"


def _peak(seconds: int, ago: int = 0) -> str:
    """By device alone, since the labels of its pod and of its exporter come and go."""
    window = f"[{seconds}s] offset {ago}s" if ago else f"[{seconds}s]"
    peaks = [f"max_over_time({_selector(gauge)}{window}) / {gauge.full} >= 0 <= 1" for gauge in BUSY_GAUGES]
    return _merged(DEVICE_LABELS, peaks)


def _quiet(seconds: int, ago: int = 0) -> str:
    return f"({_peak(seconds, ago)} <= {ABOUT_ZERO})"


def _last_step_with(condition: str) -> str:
    return f"max_over_time((({condition}) * 0 + time())[{LOOKBACK_SECONDS}s:{STEP_SECONDS}s])"


_NAMES = [gauge.name for gauge in BUSY_GAUGES] + [gauges.used for gauges in MEMORY_GAUGES]
HAS_GPUS = f"count({' or '.join(_NAMES)})"
BUSY = _merged(SERIES_LABELS, [_mean_busy(gauge) for gauge in BUSY_GAUGES])
MEMORY = _merged(SERIES_LABELS, [_memory(gauges) for gauges in MEMORY_GAUGES])

# These two are asked for the end of the present step, which may have no sample yet. Each gives one number for each
# device that is quiet now. A step with no samples is not quiet, so a gap ends a spell just as work does.
_IS_QUIET_NOW = _quiet(2 * STEP_SECONDS)
_SPELL_BEGINS = f"{_quiet(STEP_SECONDS)} unless {_quiet(STEP_SECONDS, ago=STEP_SECONDS)}"
_START_OF_LOOKBACK = f"{_quiet(STEP_SECONDS, ago=LOOKBACK_SECONDS)} * 0 + time() - {LOOKBACK_SECONDS}"
FIRST_QUIET_STEP = f"({_last_step_with(_SPELL_BEGINS)} or {_START_OF_LOOKBACK}) and {_IS_QUIET_NOW}"
LAST_BUSY_STEP = f"{_last_step_with(f'{_peak(STEP_SECONDS)} > {ABOUT_ZERO}')} and {_IS_QUIET_NOW}"
