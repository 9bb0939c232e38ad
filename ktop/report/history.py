"""Which ended jobs the filters show, and their JSON. docs/history.md describes it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ktop.monitor.past.watching import Period, gaps_in, watched
from ktop.report.json_report import VERSION, Json, stamp
from ktop.report.lens import Selection
from ktop.report.sheet import Scene
from ktop.sources.history.entries import JobQuery
from ktop.sources.history.job_record import JobRecord
from ktop.sources.history.stretches import totals


def query_for(selection: Selection) -> JobQuery:
    lens = selection.lens
    # Where no job names a user, the namespace tells which are mine.
    users = (*selection.me, "") if lens.mine else None
    return JobQuery(namespace=lens.namespace, selector=lens.selector, users=users)


def names_users(selection: Selection, records: Iterable[JobRecord]) -> bool:
    return selection.has_users or any(record.user for record in records)


def ended_jobs(scene: Scene, since: float = 0, until: float | None = None) -> list[JobRecord]:
    """The newest first."""
    picture, selection = scene.picture, scene.selection
    query = query_for(selection)._replace(since=since)
    if until:
        query = query._replace(until=until)
    records = [record for record in picture.past.ended.values() if query.accepts(record)]
    if scene.lens.mine and names_users(selection, picture.past.ended.values()):
        records = [record for record in records if record.user]
    elif scene.lens.mine:
        records = [record for record in records if record.namespace == picture.origin.namespace]
    # A finished job can be started again.
    records = [each for each in records if each.uid not in picture.jobs or picture.jobs[each.uid].job.outcome]
    return sorted(records, key=lambda record: (record.last_time, record.namespace, record.name), reverse=True)


def gaps_of(scene: Scene, since: float = 0, until: float | None = None) -> list[Period]:
    """From when watching began, unless an earlier time is asked for."""
    periods = watched(scene.picture.past.spans, scene.lens.namespace)
    end = min(until or scene.picture.time, scene.picture.time)
    start = since or (periods[0][0] if periods else end)
    return [(began, ended) for began, ended in gaps_in(periods, start, end) if ended - began >= 1]


def waits_of(record: JobRecord) -> list[tuple[str, str, float]]:
    """Each verdict and cause with its seconds, the longest first."""
    waits = []
    for reason, seconds in Counter(totals(record.waits)).most_common():
        verdict, _, cause = reason.partition("/")
        waits.append((verdict, cause, float(seconds)))
    return waits


def gpu_use_of(record: JobRecord) -> tuple[float, float] | None:
    """How busy its GPUs were, from 0 to 1, and over how many GPU-hours that was measured."""
    sums = totals(record.gpu_use)
    if not sums.get("measured"):
        return None
    return sums["busy"] / sums["measured"], sums["measured"] / 3600


def record_entry(record: JobRecord) -> Json:
    queue, ending, gpu_use = record.request.queue, record.ending, gpu_use_of(record)
    busy, measured_hours = gpu_use or (0, 0)
    exit_code, reason = (ending.exit_code, ending.reason) if ending else (0, "")
    return {
        "namespace": record.namespace,
        "group": record.group,
        "kind": record.kind,
        "name": record.name,
        "uid": record.uid,
        "user": record.user or None,
        "queue": queue.name if queue else None,
        "flavors": list(record.flavors) or None,
        "requests": dict(sorted(record.request.amounts.items())),
        "submitted": stamp(record.submitted),
        "started": stamp(record.started),
        "finished": stamp(record.finished),
        "outcome": None if record.fate == "unknown" else record.fate,
        "last_seen": None if record.finished else stamp(record.last_seen),
        "exit_code": exit_code or None,
        "reason": reason or None,
        "evictions": [
            {"time": stamp(each.time), "preempted": each.was_preempted, "by": each.by or None, "message": each.text}
            for each in record.evictions
        ],
        "waits": [
            {"verdict": verdict, "cause": cause, "seconds": round(seconds)}
            for verdict, cause, seconds in waits_of(record)
        ],
        "gpu_use": {"busy": round(busy, 4), "measured_gpu_hours": round(measured_hours, 4)} if gpu_use else None,
    }


def history_json(scene: Scene, records: Sequence[JobRecord], gaps: Sequence[Period]) -> Json:
    periods = watched(scene.picture.past.spans, scene.lens.namespace)
    return {
        "version": VERSION,
        "time": stamp(scene.picture.time),
        "jobs": [record_entry(record) for record in records],
        "watched_from": stamp(periods[0][0]) if periods else None,
        "gaps": [{"from": stamp(start), "to": stamp(end), "seconds": round(end - start)} for start, end in gaps],
    }
