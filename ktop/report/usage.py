"""Usage by queue, namespace, user, flavor or model, as the JSON from which the table and the CSV are made too."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from ktop.kube.selectors import matches_all
from ktop.monitor.usage import JobUsage, Reserved, Usage, is_gpu
from ktop.monitor.usage_splits import SPLITS
from ktop.report.json_report import VERSION, Json, stamp
from ktop.report.lens import Lens

CAVEAT = "This is what pods reserved on nodes. ktop cannot see whether a GPU was busy."
_CAVEAT_WITH_GPU_USE = (
    "GPU-hours and core-hours are what pods reserved on nodes. Busy hours are of the GPU-hours that were measured; "
    "the unmeasured ones may have been busy or idle."
)


class _Counted(NamedTuple):
    job: JobUsage
    usage: Usage


def percentile(ordered: Sequence[float], part: float) -> float:
    return ordered[min(len(ordered) - 1, int(part * len(ordered)))]


def usage_json(usages: Sequence[Usage], by: str, lens: Lens, me: Sequence[str]) -> Json:
    """`usages` has one entry for each cluster. `me` is every name that `--mine` accepts."""
    me = [name for name in dict.fromkeys(me) if name]
    shown: list[_Counted] = []
    hidden: list[JobUsage] = []
    for usage in usages:
        for job in usage.jobs:
            if lens.namespace not in ("", job.namespace):
                continue
            if matches_all(lens.selector, job.labels) and (not lens.mine or job.user in me):
                shown.append(_Counted(job, usage))
            elif not job.is_further_part:
                hidden.append(job)
    coverages = [usage.coverage for usage in usages]
    clusters = [_cluster(usage) for usage in usages]
    rows = _rows(shown, by)
    return {
        "version": VERSION,
        "by": by,
        "from": stamp(min((coverage.start for coverage in coverages if coverage.start), default=0)),
        "to": stamp(max(coverage.end for coverage in coverages)),
        "covered_seconds": round(sum(coverage.seconds for coverage in coverages), 3),
        "gaps": [gap | {"cluster": cluster["name"]} for cluster in clusters for gap in cluster["gaps"]],
        "clusters": clusters,
        "me": me if lens.mine else None,
        "hidden_jobs": len(hidden),
        "hidden_jobs_without_user": sum(not job.user for job in hidden),
        "note": _CAVEAT_WITH_GPU_USE if has_gpu_use(rows) else CAVEAT,
        "rows": rows,
    }


def has_gpu_use(rows: Sequence[Json]) -> bool:
    return any(row["busy_gpu_hours"] is not None for row in rows)


def _period(start: float, end: float) -> Json:
    return {"from": stamp(start), "to": stamp(end), "seconds": round(end - start, 3)}


def _cluster(usage: Usage) -> Json:
    coverage = usage.coverage
    return {
        "name": usage.cluster,
        "from": stamp(coverage.start),
        "to": stamp(coverage.end),
        "covered_seconds": round(coverage.seconds, 3),
        "gaps": [_period(gap.start, gap.end) | {"reasons": gap.reasons} for gap in coverage.gaps],
        "partial": [
            _period(view.start, view.end) | {"namespaces": list(view.namespaces)} for view in coverage.partial_views
        ],
    }


def _rows(shown: Sequence[_Counted], by: str) -> list[Json]:
    groups: dict[tuple[str, str | None], list[_Counted]] = {}
    for counted in shown:
        # A user or a namespace spans clusters, but two queues of one name have nothing to do with each other.
        cluster = counted.usage.cluster if by == "queue" else None
        name = counted.job.part if by in SPLITS else getattr(counted.job, by)
        groups.setdefault((name, cluster), []).append(counted)
    rows = [_row(name, cluster, group) for (name, cluster), group in groups.items()]
    return sorted(rows, key=lambda row: (-(row["gpu_hours"] or 0), -(row["core_hours"] or 0), row["name"] or ""))


def _row(name: str, cluster: str | None, group: Sequence[_Counted]) -> Json:
    jobs = [counted.job for counted in group]
    reserved = Reserved()
    for job in jobs:
        reserved.add(job.reserved)
    hours = {resource: seconds / 3600 for resource, seconds in reserved.seconds.items()}
    gpu_hours = sum(value for resource, value in hours.items() if is_gpu(resource))
    measured_hours = reserved.measured_gpu_seconds / 3600
    saw_pods = bool(hours) or any(usage.coverage.saw_pods_in(job.namespace) for job, usage in group)
    waits = sorted(job.wait for job in jobs if job.wait is not None)
    return {
        "name": name or None,
        "cluster": cluster,
        "gpu_hours": gpu_hours if saw_pods else None,
        "busy_gpu_hours": reserved.busy_gpu_seconds / 3600 if measured_hours else None,
        "unmeasured_gpu_hours": max(0, round(gpu_hours - measured_hours, 9)) if saw_pods else None,
        "core_hours": hours.get("cpu", 0) if saw_pods else None,
        "jobs": len(jobs),
        "failures": sum(job.failed for job in jobs),
        "median_wait_seconds": median(waits) if waits else None,
        "p90_wait_seconds": percentile(waits, 0.9) if waits else None,
        "resource_hours": dict(sorted(hours.items())),
    }
