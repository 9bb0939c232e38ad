"""A usage report as a table or as CSV, and the notes that say what it leaves out."""

import csv
import io
from collections.abc import Iterator

from ktop.report import units
from ktop.report.json_report import Json
from ktop.report.text import Line, aligned, safe, styled
from ktop.report.usage import has_gpu_use

_FIELDS = ("gpu_hours", "core_hours", "jobs", "failures", "median_wait_seconds", "p90_wait_seconds")
_TITLES = (">GPU-HOURS", ">CORE-HOURS", ">JOBS", ">FAILED", ">MEDIAN WAIT", ">P90 WAIT")
_GPU_USE_FIELDS = ("busy_gpu_hours", "unmeasured_gpu_hours")
_GPU_USE_TITLES = (">BUSY", ">UNMEASURED")
_WIDEST_TABLE = 300
_NAMESPACES_NAMED = 10


def usage_notes(report: Json) -> list[str]:
    notes: list[str] = []
    for cluster in report["clusters"]:
        first, *rest = _coverage_notes(cluster)
        notes += [f"{cluster['name']}: {first}" if len(report["clusters"]) > 1 else first, *rest]
    return [*notes, *_filter_notes(report), report["note"]]


def _span(period: Json) -> str:
    return f"{period['from']} to {period['to']} ({units.duration(period['seconds'])})"


def _coverage_notes(cluster: Json) -> Iterator[str]:
    if not cluster["from"]:
        yield "Nothing was recorded in that period."
        return
    # Every recording begins with a moment in which pods are loading.
    gaps = [gap for gap in cluster["gaps"] if gap["seconds"] >= 1]
    if gaps:
        # The period that was asked for may reach beyond the recordings.
        start, end = min(cluster["from"], gaps[0]["from"]), max(cluster["to"], gaps[-1]["to"])
        yield f"From {start} to {end}, with these gaps, which are not counted:"
    else:
        yield f"From {cluster['from']} to {cluster['to']}, with no gaps."
    for gap in gaps:
        yield f"  {_span(gap)}: {', then '.join(gap['reasons'])}"
    if cluster["partial"]:
        yield "Pods could be read only in some namespaces, and the others are not counted:"
    for view in cluster["partial"]:
        yield f"  {_span(view)}: {units.listed(view['namespaces'][:_NAMESPACES_NAMED], len(view['namespaces']))}"


def _filter_notes(report: Json) -> Iterator[str]:
    if report["me"]:
        yield f"--mine took you for {' or '.join(report['me'])}; --me gives another name."
    elif report["me"] is not None:
        yield "--mine could not tell who you are; --me gives a name."
    if report["hidden_jobs"]:
        note = f"The filters hid {units.counted(report['hidden_jobs'], 'job')}"
        if report["me"] is not None and report["hidden_jobs_without_user"]:
            note += f", {report['hidden_jobs_without_user']:,} with no user label"
        yield f"{note}."


def _needs_cluster_column(report: Json) -> bool:
    return len(report["clusters"]) > 1 and report["by"] == "queue"


def _hours(hours: float | None) -> str:
    return "unknown" if hours is None else f"{hours:,.2f}"


def _gpu_use(row: Json) -> list[str]:
    if row["gpu_hours"] == 0:
        return ["-", "-"]
    return [_hours(row[field]) for field in _GPU_USE_FIELDS]


def _wait(seconds: float | None) -> str:
    return "-" if seconds is None else units.age(seconds)


def usage_table(report: Json) -> list[Line]:
    titles = [report["by"].upper(), *_TITLES]
    shows_gpu_use = has_gpu_use(report["rows"])
    if shows_gpu_use:
        titles[2:2] = _GPU_USE_TITLES
    if _needs_cluster_column(report):
        titles.insert(1, "CLUSTER")
    rows: list[list[Line]] = []
    for row in report["rows"]:
        texts = [
            row["name"] or "(none)",
            _hours(row["gpu_hours"]),
            _hours(row["core_hours"]),
            str(row["jobs"]),
            str(row["failures"]),
            _wait(row["median_wait_seconds"]),
            _wait(row["p90_wait_seconds"]),
        ]
        if shows_gpu_use:
            texts[2:2] = _gpu_use(row)
        if _needs_cluster_column(report):
            texts.insert(1, row["cluster"])
        rows.append([[(text, "")] for text in texts])
    notes = [[note] for note in styled(usage_notes(report), "dim")]
    return [*aligned(titles, rows, _WIDEST_TABLE), [], *notes]


def _as_cell_text(name: str) -> str:
    """A spreadsheet would take these for a formula, a number, a date or a truth value."""
    name = safe(name)
    if name and (not name[0].isalpha() or name.lower() in ("true", "false")):
        return f"'{name}"
    return name


def _cell(value: str | float | None) -> str | float | None:
    if isinstance(value, str):
        return _as_cell_text(value)
    return None if value is None else round(value, 4)


def usage_csv(report: Json) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    # The columns that only some reports have come last, so that the others are always in the same places.
    fields = list(_FIELDS)
    if _needs_cluster_column(report):
        fields.append("cluster")
    if has_gpu_use(report["rows"]):
        fields += _GPU_USE_FIELDS
    writer.writerow([report["by"], *fields])
    for row in report["rows"]:
        writer.writerow([_as_cell_text(row["name"] or ""), *(_cell(row[field]) for field in fields)])
    return out.getvalue()
