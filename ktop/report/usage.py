"""Usage by queue, namespace or user, as a table, JSON or CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from statistics import median

from ktop.monitor.usage import JobUsage, Usage
from ktop.report import units
from ktop.report.json_report import VERSION, Json, stamp
from ktop.report.text import Line, aligned, safe, styled

CAVEAT = "This is what pods reserved on nodes. ktop cannot see whether a GPU was busy."
_FIELDS = ("gpu_hours", "core_hours", "jobs", "failures", "median_wait_seconds", "p90_wait_seconds")


def percentile(ordered: Sequence[float], part: float) -> float:
    return ordered[min(len(ordered) - 1, int(part * len(ordered)))]


def _row(name: str, jobs: Sequence[JobUsage]) -> Json:
    hours: dict[str, float] = {}
    for resource, seconds in (pair for job in jobs for pair in job.seconds.items()):
        hours[resource] = hours.get(resource, 0) + seconds / 3600
    waits = sorted(job.wait for job in jobs if job.wait is not None)
    return {
        "name": name or None,
        "gpu_hours": sum(value for resource, value in hours.items() if resource.endswith("/gpu")),
        "core_hours": hours.get("cpu", 0),
        "jobs": len(jobs),
        "failures": sum(job.failed for job in jobs),
        "median_wait_seconds": median(waits) if waits else None,
        "p90_wait_seconds": percentile(waits, 0.9) if waits else None,
        "resource_hours": dict(sorted(hours.items())),
    }


def usage_json(usage: Usage, jobs: Iterable[JobUsage], by: str) -> Json:
    groups: dict[str, list[JobUsage]] = {}
    for job in jobs:
        groups.setdefault(getattr(job, by), []).append(job)
    rows = sorted(
        (_row(*group) for group in groups.items()), key=lambda r: (-r["gpu_hours"], -r["core_hours"], r["name"] or "")
    )
    gaps = [{"from": stamp(start), "to": stamp(end), "seconds": round(end - start, 3)} for start, end in usage.gaps]
    period = {"from": stamp(usage.start), "to": stamp(usage.end), "covered_seconds": round(usage.covered, 3)}
    return {"version": VERSION, "by": by, **period, "gaps": gaps, "note": CAVEAT, "rows": rows}


def period_notes(report: Json) -> list[str]:
    gaps = [gap for gap in report["gaps"] if gap["seconds"] >= 1]
    period = f"From {report['from']} to {report['to']}" if report["from"] else "Nothing was recorded in that period"
    return [
        (
            f"{period}"
            f"{', with these gaps, which are not counted:' if gaps else ', with no gaps.' if report['from'] else '.'}"
        ),
        *(f"  {gap['from']} to {gap['to']} ({units.duration(gap['seconds'])})" for gap in gaps),
        CAVEAT,
    ]


def usage_table(report: Json) -> list[Line]:
    def cells(row: Json) -> list[Line]:
        waits = ("-" if row[field] is None else units.age(row[field]) for field in _FIELDS[4:])
        texts = (
            row["name"] or "(none)",
            f"{row['gpu_hours']:,.2f}",
            f"{row['core_hours']:,.2f}",
            str(row["jobs"]),
            str(row["failures"]),
            *waits,
        )
        return [[(text, "")] for text in texts]

    titles = [report["by"].upper(), ">GPU-HOURS", ">CORE-HOURS", ">JOBS", ">FAILED", ">MEDIAN WAIT", ">P90 WAIT"]
    return [
        *aligned(titles, [cells(row) for row in report["rows"]], 300),
        [],
        *([note] for note in styled(period_notes(report), "dim")),
    ]


def _as_cell_text(name: str) -> str:
    """A spreadsheet would take these for a formula, a number, a date or a truth value."""
    name = safe(name)
    return f"'{name}" if name and (not name[0].isalpha() or name.lower() in ("true", "false")) else name


def usage_csv(report: Json) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([report["by"], *_FIELDS])
    for row in report["rows"]:
        writer.writerow(
            [_as_cell_text(row["name"] or ""), *(row[f] if row[f] is None else round(row[f], 4) for f in _FIELDS)]
        )
    return out.getvalue()
