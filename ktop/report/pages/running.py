"""What a job's row does not say of a job that runs: where it is, and who waits for its room."""

from collections import defaultdict

from ktop.kube.shape import requests_of
from ktop.model.job import Job
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.lens import Selection
from ktop.report.names import name_of
from ktop.report.remembered import until_figures_change
from ktop.report.sheet import Scene

_MOST_NAMED = 3


def where_it_runs(job: Job, now: float) -> str:
    nodes = sorted({pod.node for pod in job.placed_pods})
    place = f"On {units.first_few(nodes, _MOST_NAMED)}" if nodes else "Placed"
    return units.sentences(f"{place}{and_holding(job)}.", when_it_is_stopped(job, now))


def and_holding(job: Job) -> str:
    held = units.amounts(requests_of(job.live) or job.requests)
    return f", holding {held}" if held else ""


def when_it_is_stopped(job: Job, now: float) -> str:
    return f"It will be stopped in {units.duration(job.deadline - now)}." if job.deadline > now else ""


@until_figures_change
def _waiters_by_holder(picture: Picture, selection: Selection) -> dict[str, list[str]]:
    waiters: dict[str, list[str]] = defaultdict(list)
    for uid, view in picture.jobs.items():
        if view.finding and view.finding.reason.is_lack_of_room:
            for holder in view.finding.holders.largest:
                if len(waiters[holder.uid]) <= _MOST_NAMED:
                    waiters[holder.uid].append(uid)
    return dict(waiters)


def who_waits_for_it(scene: Scene, job: Job) -> str:
    """A finding names only its largest holders, so there may be more waiters than are known, and none are counted."""
    uids = _waiters_by_holder(scene.picture, scene.selection).get(job.uid, [])
    names = [name_of(scene.picture, uid, beside=job) for uid in uids[:_MOST_NAMED]]
    if len(uids) > _MOST_NAMED:
        names.append("others")
    return f"It holds some of what {units.listed(names)} {'waits' if len(names) == 1 else 'wait'} for." if names else ""
