"""What the overview's panes show, and what follows from the row that the cursor is on."""

from collections.abc import Iterable
from typing import NamedTuple

from ktop.model.job import Family, Job
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.answers import Question
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.what_if.offers import Subject
from ktop.report import health
from ktop.report.job_table import job_table, link_of
from ktop.report.lens import Fold, Selection
from ktop.report.pages.index import jobs_behind, summary
from ktop.report.queue_table import queue_table
from ktop.report.sheet import Link, Scene, Sheet


def jobs_pane(scene: Scene, queue: QueueKey | None, wide: bool) -> Sheet:
    if not scene.picture.has_jobs:
        return health.loading(scene)
    if not queue and not scene.selection.in_scope:
        return health.nothing_here(scene)
    return job_table(scene, queue, wide)


def prepare(scene: Scene, queues: Iterable[QueueKey | None], wide: bool, rows: Iterable[Link | None]) -> None:
    """Does the sorting and counting that the panes will need. The scene's selection keeps the results."""
    health.totals(scene, roomy=True)
    queue_table(scene)
    for queue in queues:
        jobs_pane(scene, queue, wide)
    for row in rows:
        summary(scene, row)


class Opening(NamedTuple):
    """Where the cursor starts."""

    queue: QueueKey | None
    row: Link | None
    in_jobs_pane: bool


def opening(selection: Selection) -> Opening:
    queue, mine = selection.opening()
    if not mine:
        return Opening(queue, row=None, in_jobs_pane=selection.totals["waiting"] > 0)
    for row in selection.job_rows(queue):
        if row is mine or (isinstance(row, Fold) and row.family == mine.job.family):
            return Opening(queue, link_of(row), in_jobs_pane=True)
    return Opening(queue, row=None, in_jobs_pane=True)


def queue_key_of(link: Link | None) -> QueueKey | None:
    return link.id if link and isinstance(link.id, QueueKey) else None


def job_of(picture: Picture, link: Link | None) -> JobView | None:
    return picture.jobs.get(str(link.id)) if link and link.view == "job" else None


def queue_in_focus(picture: Picture, queue: QueueKey | None, row: Link | None) -> QueueKey | None:
    """The selected queue, or under "All jobs" the queue of the selected job."""
    if queue:
        return queue
    view = job_of(picture, row)
    return view.queue if view else None


def namespaces_in_focus(picture: Picture, key: QueueKey | None, row: Link | None) -> frozenset[str]:
    """Those of the selected queue's jobs, and of the selected job or family."""
    namespaces = set()
    if key and (queue := picture.queues.get(key)):
        namespaces = {picture.jobs[uid].job.namespace for uid in queue.jobs.uids if uid in picture.jobs}
    if view := job_of(picture, row):
        namespaces.add(view.job.namespace)
    elif row and isinstance(row.id, Family):
        namespaces.add(row.id.namespace)
    return frozenset(namespaces)


def has_row(selection: Selection, key: QueueKey) -> bool:
    return any(row.key == key for row in selection.queue_rows)


def is_unfolded(selection: Selection, link: Link) -> bool:
    if link.view == "family":
        return link.id in selection.lens.toggled
    return any(row.key == link.id and row.is_open for row in selection.queue_rows)


def row_to_fold(picture: Picture, link: Link) -> Link:
    """Folding on a job folds its family."""
    view = job_of(picture, link)
    return Link("family", view.job.family) if view else link


def question_about(selection: Selection, link: Link | None) -> Question:
    """For a family, it is about the member that its details explain."""
    if link and link.view == "problems":
        return Question(wants_fixes=True)
    view = _job_or_member(selection, link)
    return Question(job=view.job.uid) if view and view.finding else Question()


def _job_or_member(selection: Selection, link: Link | None) -> JobView | None:
    if link and isinstance(link.id, Family):
        views = selection.members_of(link.id)
        return Fold(link.id, views).most_telling if views else None
    return job_of(selection.picture, link)


def what_if_subject(picture: Picture, selection: Selection, link: Link | None) -> Subject | None:
    if view := _job_or_member(selection, link):
        return view.job
    if key := queue_key_of(link):
        return picture.queues.get(key)
    if link and link.view == "node":
        return next((room.node for room in picture.nodes if room.node.meta.name == link.id), None)
    return None


def action_subject(picture: Picture, selection: Selection, link: Link) -> Queue | list[Job]:
    """What an action on this row applies to. Members of a family that a filter hides are left alone."""
    key = queue_key_of(link)
    if key and key in picture.queues:
        return picture.queues[key]
    jobs = jobs_behind(picture, link)
    if link.view == "job":
        return jobs
    return [job for job in jobs if job.uid in selection.shown]
