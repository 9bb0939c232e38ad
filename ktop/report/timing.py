"""When a job will start, in words."""

from ktop.monitor.picture import Estimate, JobView, Picture
from ktop.report import units
from ktop.report.names import name_of
from ktop.report.outlook import when


def basis_in_words(estimate: Estimate) -> str:
    source, name, runs = estimate.basis
    return {
        "progress": f"the progress of {name}",
        "runs": f"{units.counted(runs, 'earlier run')} of {name}",
        "deadline": f"the deadline of {name}",
        "retry": "its controller's next attempt",
    }[source]


def timing(picture: Picture, view: JobView, now: float) -> str:
    finding = view.finding
    if not finding or finding.verdict != "starts" or finding.cause in ("starting", "preempting"):
        return ""
    if not (found := picture.estimates.get(view.job.uid)):
        waits_for = [name_of(picture, hold.uid, view.job) for hold in finding.holders.largest if not hold.stays]
        return (
            f"No estimate: nothing tells when {units.listed(waits_for[:2], len(waits_for))} will end."
            if waits_for
            else ""
        )
    estimate = found.from_now(now)
    soonest = "now" if estimate.earliest - now < 5 else units.age(estimate.earliest - now)
    latest = estimate.latest and estimate.latest - now
    spread = (
        f"{soonest} to {units.at_most(max(5, latest))}"
        if latest is not None
        else f"{soonest} at the soonest, with no upper bound"
    )
    return f"Should start {when(found, now)} ({spread}), going by {basis_in_words(estimate)}."
