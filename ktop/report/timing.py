"""When a job will start, in words."""

from ktop.model.reasons import Preempting, Starting
from ktop.monitor.picture import Estimate, JobView, Picture
from ktop.report import units
from ktop.report.reasons.words import Wait

_IMMINENT_SECONDS = 5


def when(estimate: Estimate, now: float, prefix: str = "in") -> str:
    estimate = estimate.from_now(now)
    left = estimate.likely - now
    if estimate.basis.source == "deadline":
        return f"within {units.at_most(left)}"
    if left < _IMMINENT_SECONDS:
        return "any moment"
    spread = estimate.latest - estimate.earliest if estimate.latest else float("inf")
    return f"{prefix} ~{units.roughly(left, spread)}"


def basis_in_words(estimate: Estimate) -> str:
    basis = estimate.basis
    match basis.source:
        case "progress":
            return f"the progress of {basis.name}"
        case "runs":
            return f"{units.counted(basis.runs, 'earlier run')} of {basis.name}"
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
    bounds = _bounds(estimate.from_now(now), now)
    return f"Should start {when(estimate, now)} ({bounds}), going by {basis_in_words(estimate)}."


def _why_no_estimate(wait: Wait) -> str:
    leaving = [holding.uid for holding in wait.finding.holders.largest if not holding.stays]
    return f"No estimate: nothing tells when {wait.names_of(leaving)} will end." if leaving else ""


def _bounds(estimate: Estimate, now: float) -> str:
    least = estimate.earliest - now
    soonest = "now" if least < _IMMINENT_SECONDS else units.age(least)
    if estimate.latest is None:
        return f"{soonest} at the soonest, with no upper bound"
    return f"{soonest} to {units.at_most(max(_IMMINENT_SECONDS, estimate.latest - now))}"
