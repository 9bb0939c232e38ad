"""Who holds a queue's room: the biggest jobs, and the shares of each user and namespace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ktop.kube.quantity import Amounts, add_to
from ktop.kube.shape import requests_of
from ktop.model.job import Job
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.gpu_use import idle_note
from ktop.report.names import name_of
from ktop.report.outlook import outlook
from ktop.report.sheet import Link, Page, Scene
from ktop.report.text import Line, Span, cell

_GROUPINGS: Mapping[str, Callable[[Job], str]] = {"user": lambda job: job.user, "namespace": lambda job: job.namespace}
_MOST_HOLDERS = 10
_MOST_SHARES_IN_BRIEF = 6
_MOST_SHARES = 30


@dataclass
class _Share:
    name: str
    held: dict[str, int] = field(default_factory=dict)
    running: int = 0
    waiting: int = 0


def _held_by(picture: Picture, view: JobView) -> Amounts:
    job = view.job
    if job.state == "finished":
        return {}
    if job.state == "waiting":
        is_admitted = not job.queued and any(admission.reserves_quota for admission in job.admissions)
        if not is_admitted and not view.idle:
            return {}
        if job.admissions:
            return job.requests  # Admission charges the whole job, whether or not its pods exist.
        # Pods without a node hold only what their namespace's quota counts.
        queue = picture.queues.get(view.queue) if view.queue else None
        counted = {units.base_resource(meter.resource) for meter in queue.meters} if queue else set()
        return {resource: amount for resource, amount in requests_of(job.live).items() if resource in counted}
    return requests_of(job.live) or job.requests


def _largest_first(amounts: Amounts) -> tuple[int, int]:
    return -units.accelerators(amounts), -amounts.get("cpu", 0)


def _shares(picture: Picture, views: Sequence[JobView], grouping: str) -> list[_Share]:
    shares: dict[str, _Share] = {}
    for view in views:
        if view.job.state == "finished":
            continue
        name = _GROUPINGS[grouping](view.job)
        if name not in shares:
            shares[name] = _Share(name)
        share = shares[name]
        add_to(share.held, _held_by(picture, view))
        if view.job.state == "waiting":
            share.waiting += 1
        else:
            share.running += 1
    return sorted(shares.values(), key=lambda share: (_largest_first(share.held), share.name))


def shares_in_brief(picture: Picture, views: Sequence[JobView]) -> Iterator[Line]:
    for grouping in _GROUPINGS:
        shares = [share for share in _shares(picture, views, grouping) if share.held]
        is_one_namespace = grouping == "namespace" and len(shares) == 1
        if is_one_namespace or not any(share.name for share in shares):
            continue
        named = (f"{share.name or 'nobody named'} {units.amounts(share.held, most=1)}" for share in shares)
        yield [(f"By {grouping}: ", "dim"), (units.first_few(named, _MOST_SHARES_IN_BRIEF), "")]


def add_share_tables(page: Page, picture: Picture, views: Sequence[JobView]) -> None:
    for grouping in _GROUPINGS:
        shares = _shares(picture, views, grouping)
        if any(share.name for share in shares):
            page.heading(f"Use by {grouping}")
            rows = [_share_row(share) for share in shares[:_MOST_SHARES]]
            page.table([grouping.upper(), ">RUN", ">WAIT", "HOLDS"], rows)


def _share_row(share: _Share) -> list[Line]:
    return [
        cell(share.name or "-"),
        cell(str(share.running)),
        cell(str(share.waiting)),
        cell(units.amounts(share.held)),
    ]


def add_biggest_holders(page: Page, scene: Scene, views: Sequence[JobView]) -> None:
    holders = [view for view in views if _held_by(scene.picture, view)]
    if not holders:
        return
    holders.sort(key=lambda view: (_largest_first(_held_by(scene.picture, view)), view.job.name))
    biggest = holders[:_MOST_HOLDERS]
    rows = [_holder_row(scene, view) for view in biggest]
    page.heading("Biggest holders")
    page.table(["JOB", "USER", "HOLDS", ">FOR", ""], rows, [Link("job", view.job.uid) for view in biggest])


def _holder_row(scene: Scene, view: JobView) -> list[Line]:
    job = view.job
    is_healthy_service = job.ends is False and not view.needs_a_person
    state: Span = ("service", "dim") if is_healthy_service else outlook(scene.picture, view, scene.now)
    return [
        cell(name_of(scene.picture, job.uid)),
        cell(job.user),
        cell(units.amounts(_held_by(scene.picture, view), most=2)),
        cell(units.age(scene.now - job.since), "dim"),
        [idle_note(scene.picture, [view], scene.now) or state],
    ]
