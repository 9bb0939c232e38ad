"""A picture as Prometheus gauges, which docs/alerts.md lists. What is unknown has no sample."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from ktop import __version__
from ktop.kube.quantity import as_number
from ktop.model.findings import SEVERITY
from ktop.model.gpu_use import gpu_totals
from ktop.model.queues import Queue
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.problems import ProblemKind
from ktop.report.health import unseen
from ktop.report.lens import Selection, jobs_in
from ktop.report.problems import problems_of
from ktop.report.units import prominence

MOST_QUEUES = 500
MOST_METERS = 40
"""Pairs of a resource and a flavor, for each queue."""
MOST_PROBLEMS = 100
_PROBLEMS_OF_NODES = ("outage", "overpromised")

GAUGES = {
    "ktop_build_info": "Always 1, with the version of ktop as a label.",
    "ktop_picture_timestamp_seconds": "The time that these figures are of, by the cluster's clock.",
    "ktop_loading": "1 until everything has been listed. There are no figures about the cluster until then.",
    "ktop_stale": "1 while some kind cannot be refreshed. The other figures are then as they were last seen.",
    "ktop_stale_seconds": "For how long the picture has been stale. Absent if the kind was never read.",
    "ktop_reads_jobs": "0 if neither jobs nor pods can be read.",
    "ktop_unreadable": "1 for each kind that is forbidden, failing, or readable only in some namespaces.",
    "ktop_malformed_objects": "Objects that were skipped because they could not be understood.",
    "ktop_omitted": "Queues, resources and problems that were left out, to bound the number of series.",
    "ktop_gpu_source": "1, with the phase of the source of GPU use as a label.",
    "ktop_jobs": "Jobs that ktop can read, by state.",
    "ktop_jobs_by_verdict": "Waiting jobs that ktop can read, by what happens to them if nobody acts.",
    "ktop_problems": "Things that need a person, by kind.",
    "ktop_problem_jobs": "Jobs that a problem holds up or is about. The id is that of `ktop problems -o json`.",
    "ktop_queue_jobs": "Jobs in a queue and in those beneath it, by state.",
    "ktop_queue_jobs_by_verdict": "Waiting jobs in a queue, by what happens to them if nobody acts.",
    "ktop_queue_oldest_wait_seconds": "For how long the oldest waiting job of a queue has waited.",
    "ktop_queue_resource_used": "What a queue's jobs hold, in cores, bytes or devices.",
    "ktop_queue_resource_quota": "A queue's own share, in cores, bytes or devices.",
    "ktop_queue_resource_ceiling": "The most that a queue may hold by borrowing, in cores, bytes or devices.",
    "ktop_queue_gpus_reserved": "GPUs that a queue's pods hold on nodes.",
    "ktop_queue_gpus_measured": "Those of the reserved GPUs whose use is known.",
    "ktop_queue_gpus_busy": "The work that the measured GPUs do, as a number of fully busy GPUs.",
    "ktop_queue_gpus_idle": "Those of the measured GPUs that have done nothing for a while.",
}

Labels = Mapping[str, str]


class Sample(NamedTuple):
    gauge: str
    labels: Labels
    value: float


def samples(selection: Selection, now: float) -> list[Sample]:
    """A live picture stands still while the cluster does, so `now` may be later than its time."""
    picture = selection.picture
    is_loading = not picture.has_jobs or bool(picture.kinds_in("loading"))
    found = list(_own_health(selection, now, is_loading))
    if not is_loading:
        # With a kind that has never been read, finding no job or problem does not show that there is none.
        has_read_all = all(picture.states[kind].has_data for kind in picture.kinds_in("stale"))
        sees_jobs = has_read_all and picture.reads_jobs(selection.lens.namespace)
        found += _jobs(selection, sees_jobs)
        found += _problems(selection, sees_jobs)
        seen_until = picture.stale.since if picture.stale and picture.stale.since else now
        found += _queues(selection, seen_until, sees_jobs)
    return found


def _own_health(selection: Selection, now: float, is_loading: bool) -> Iterator[Sample]:
    picture = selection.picture
    yield Sample("ktop_build_info", {"version": __version__}, 1)
    if now:
        yield Sample("ktop_picture_timestamp_seconds", {}, now)
    yield Sample("ktop_loading", {}, is_loading)
    yield Sample("ktop_stale", {}, picture.stale is not None)
    if picture.stale and picture.stale.since:
        yield Sample("ktop_stale_seconds", {}, max(0, now - picture.stale.since))
    elif not picture.stale and not is_loading:
        yield Sample("ktop_stale_seconds", {}, 0)
    if not is_loading:
        yield Sample("ktop_reads_jobs", {}, picture.reads_jobs(selection.lens.namespace))
        yield Sample("ktop_malformed_objects", {}, len(picture.malformed))
    reasons = {
        gap.kind.key: "some-namespaces" if picture.states[gap.kind].has_data else "forbidden" for gap in unseen(picture)
    }
    reasons |= {kind.key: "failing" for kind in picture.kinds_in("stale")}
    for resource, reason in sorted(reasons.items()):
        yield Sample("ktop_unreadable", {"resource": resource, "reason": reason}, 1)
    yield Sample("ktop_gpu_source", {"phase": picture.gpu_source.phase}, 1)


def _counts(
    gauge: str, labels: Labels, by: str, values: Iterable[str], counts: Mapping[str, int], is_whole: bool
) -> Iterator[Sample]:
    """Where some jobs cannot be seen, a count of none is unknown, and any other is the least that it can be."""
    for value in values:
        count = counts.get(value, 0)
        if count or is_whole:
            yield Sample(gauge, {**labels, by: value}, count)


def _jobs(selection: Selection, sees_jobs: bool) -> Iterator[Sample]:
    totals = selection.totals
    yield from _counts("ktop_jobs", {}, "state", ("running", "waiting"), totals, is_whole=sees_jobs)
    yield from _counts("ktop_jobs_by_verdict", {}, "verdict", SEVERITY, totals, is_whole=sees_jobs)


def _problems(selection: Selection, sees_jobs: bool) -> Iterator[Sample]:
    problems = problems_of(selection)
    kinds = Counter[str](problem.kind for problem in problems)
    for kind in get_args(ProblemKind):
        can_be_seen = bool(selection.picture.nodes) if kind in _PROBLEMS_OF_NODES else sees_jobs
        if kinds[kind] or can_be_seen:
            yield Sample("ktop_problems", {"kind": kind}, kinds[kind])
    for problem in problems[:MOST_PROBLEMS]:
        jobs = {view.job.uid for view in (*problem.affected, *problem.culprits)}
        yield Sample("ktop_problem_jobs", {"id": problem.id, "kind": problem.kind}, len(jobs))
    yield Sample("ktop_omitted", {"what": "problems"}, len(problems[MOST_PROBLEMS:]))


def _queues(selection: Selection, seen_until: float, sees_jobs: bool) -> Iterator[Sample]:
    def busiest_first(queue: Queue) -> tuple[int, int, tuple[str, ...]]:
        return -(queue.jobs.waiting or 0), -(queue.jobs.running or 0), queue.key

    queues = sorted(selection.queues.values(), key=busiest_first)
    for queue in queues[:MOST_QUEUES]:
        # Prometheus Operator gives every series a `namespace` label of its own, so the queue's is part of its name.
        labels = {"system": queue.key.system, "kind": queue.key.kind, "queue": queue.key.title}
        views = jobs_in(selection.picture, queue)
        yield from _queue_jobs(queue, views, labels, seen_until, sees_jobs)
        yield from _queue_resources(queue, labels)
        yield from _queue_gpus(selection.picture, views, labels)
    yield Sample("ktop_omitted", {"what": "queues"}, len(queues[MOST_QUEUES:]))
    omitted_meters = sum(len(queue.meters[MOST_METERS:]) for queue in queues[:MOST_QUEUES])
    yield Sample("ktop_omitted", {"what": "resources"}, omitted_meters)


def _queue_jobs(
    queue: Queue, views: Sequence[JobView], labels: Labels, seen_until: float, sees_jobs: bool
) -> Iterator[Sample]:
    for state, count in {"running": queue.jobs.running, "waiting": queue.jobs.waiting}.items():
        if count is not None:
            yield Sample("ktop_queue_jobs", {**labels, "state": state}, count)
    # A queue may count jobs of its own accord that the user cannot read.
    is_whole = sees_jobs and queue.jobs.waiting == sum(view.job.state == "waiting" for view in views)
    verdicts = Counter[str](view.finding.verdict for view in views if view.finding)
    yield from _counts("ktop_queue_jobs_by_verdict", labels, "verdict", SEVERITY, verdicts, is_whole=is_whole)
    if is_whole:
        longest = max(0, seen_until - queue.jobs.oldest) if queue.jobs.oldest else 0
        yield Sample("ktop_queue_oldest_wait_seconds", labels, longest)


def _queue_resources(queue: Queue, labels: Labels) -> Iterator[Sample]:
    for meter in sorted(queue.meters, key=lambda meter: prominence(meter.resource))[:MOST_METERS]:
        of_meter = {**labels, "resource": meter.resource, "flavor": meter.flavor or ""}
        amounts = {
            "ktop_queue_resource_used": meter.used,
            "ktop_queue_resource_quota": meter.quota,
            "ktop_queue_resource_ceiling": meter.ceiling,
        }
        for gauge, amount in amounts.items():
            if amount is not None:
                yield Sample(gauge, of_meter, as_number(amount))


def _queue_gpus(picture: Picture, views: Sequence[JobView], labels: Labels) -> Iterator[Sample]:
    totals = gpu_totals(picture.gpu_use, (view.job for view in views))
    if totals.reserved:
        yield Sample("ktop_queue_gpus_reserved", labels, totals.reserved)
    if totals.measured:
        yield Sample("ktop_queue_gpus_measured", labels, totals.measured)
        yield Sample("ktop_queue_gpus_busy", labels, round(totals.busy, 4))
        uses = (picture.gpu_use.get(view.job.uid) for view in views)
        # A GPU that does nothing may not yet have been watched for long enough to be called idle.
        is_undecided = any(use and use.measured and use.idle_gpus is None for use in uses)
        if totals.idle or not is_undecided:
            yield Sample("ktop_queue_gpus_idle", labels, totals.idle)
