"""When a job will start, in words."""

import math

from ktop.model.reasons import Preempting, Starting
from ktop.monitor.picture import PROBABLE, Estimate, JobView, Picture
from ktop.report import units
from ktop.report.reasons.words import Wait

_IMMINENT_SECONDS = 5
# A range is too wide to help if its ends are this many times apart. Any start sooner than a minute counts as a minute.
_TOO_WIDE = 10


def when(estimate: Estimate, now: float, prefix: str = "in") -> str:
    """For a column of eleven cells. On a family's row, a percentage would read as a share of its jobs."""
    estimate = estimate.from_now(now)
    if prefix == "in" and (within := _probably_within(estimate, now)):
        return f"{PROBABLE:.0%} in <{within}"
    return _likely(estimate, now, prefix)


def _probably_within(estimate: Estimate, now: float) -> str:
    """It is empty unless the range is too wide to help."""
    if estimate.latest is None or estimate.probably_by is None:
        return ""
    if estimate.latest - now <= _TOO_WIDE * max(units.MINUTE, estimate.earliest - now):
        return ""
    left = estimate.probably_by - now
    # Single minutes would claim a precision that such a range lacks.
    step = units.HOUR if left > units.HOUR else 5 * units.MINUTE
    return units.at_most(max(1, math.ceil(left / step)) * step)


def _likely(estimate: Estimate, now: float, prefix: str) -> str:
    left = estimate.likely - now
    if estimate.basis.source == "deadline":
        return f"within {units.at_most(left)}"
    if left < _IMMINENT_SECONDS:
        return "any moment"
    spread = estimate.latest - estimate.earliest if estimate.latest else float("inf")
    return f"{prefix} ~{units.roughly(left, spread)}"


def basis_in_words(estimate: Estimate) -> str:
    basis = estimate.basis
    runs = units.counted(basis.runs, "earlier run")
    match basis.source:
        case "progress":
            return f"the progress of {basis.name}"
        case "runs" | "family":
            return f"{runs} of {basis.name}"
        case "user":
            return f"{runs} by {basis.name}" if basis.name else f"{runs} in the same namespace"
        case "size":
            return f"{runs} of the same size in {basis.name}"
        case "queue":
            return f"{runs} in {basis.name}"
        case "cluster":
            return f"{runs} of other jobs"
        case "deadline":
            return f"the deadline of {basis.name}"
        case "retry":
            return "its controller's next attempt"


def timing(picture: Picture, view: JobView, now: float) -> str:
    finding = view.finding
    if not finding or finding.verdict != "starts" or isinstance(finding.reason, Starting | Preempting):
        return ""
    estimate = picture.estimates.get(view.job.uid)
    if not estimate:
        return _why_no_estimate(Wait(picture, view, finding, now))
    estimate = estimate.from_now(now)
    likely = f"{_likely(estimate, now, 'in')} ({_bounds(estimate, now)}), going by {basis_in_words(estimate)}"
    if within := _probably_within(estimate, now):
        return f"Has an {PROBABLE:.0%} chance of starting within {within}. The best guess is {likely}."
    return f"Should start {likely}."


def _why_no_estimate(wait: Wait) -> str:
    leaving = [holding.uid for holding in wait.finding.holders.largest if not holding.stays]
    return f"No estimate: nothing tells when {wait.names_of(leaving)} will end." if leaving else ""


def _bounds(estimate: Estimate, now: float) -> str:
    least = estimate.earliest - now
    soonest = "now" if least < _IMMINENT_SECONDS else units.age(least)
    if estimate.latest is None:
        return f"{soonest} at the soonest, with no upper bound"
    return f"{soonest} to {units.at_most(max(_IMMINENT_SECONDS, estimate.latest - now))}"
