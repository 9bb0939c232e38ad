"""The jobs that have ended, and the record of one."""

from collections.abc import Iterator, Sequence
from functools import partial

from ktop.kube.quantity import ONE
from ktop.model.queues import QueueKey
from ktop.model.wording import preemption_reason
from ktop.monitor.past.watching import Period, watched
from ktop.report import units
from ktop.report.history import ended_jobs, gaps_of, gpu_use_of, waits_of
from ktop.report.mishaps import preemption_in_words, trouble_in_brief, trouble_in_words
from ktop.report.pages.kept import faults_in_words
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Column, Line, Span, cell, joined, shortened, styled, table_header, table_row
from ktop.sources.history.job_record import Fate, JobRecord

_FATES: dict[Fate | None, Span] = {
    "succeeded": ("succeeded", "good"),
    "failed": ("failed", "bad"),
    "deleted": ("deleted", "dim"),
    "unknown": ("unknown", "warn"),
    None: ("gone", "warn"),
}
_VERDICTS = {"stuck": "stuck", "blocked": "blocked", "never": "could never fit", "unknown": "verdict unknown"}
_CAUSES = {
    "quota": "the quota was in use",
    "behind": "other jobs were ahead of it",
    "nodes": "no node had room",
    "exceeds-quota": "it asked for more than the quota",
    "namespace-not-allowed": "its queue did not take its namespace",
    "no-flavor": "no flavor suited it",
    "resource-not-covered": "its queue lacked a resource that it asked for",
    "invalid-request": "its request was invalid",
    "queue-missing": "its queue did not exist",
    "queue-stopped": "its queue was held",
    "queue-inactive": "its queue was inactive",
    "deactivated": "it was suspended",
    "admission-check": "an admission check had not passed",
    "backoff": "it was waiting to be tried again",
    "preempting": "other jobs were being evicted for it",
    "scaling": "nodes were being added",
    "starting": "nothing was in its way",
    "stalled": "nothing was in its way, and no controller acted",
    "unreadable": "ktop could not read the cause",
    "unmodelled": "ktop could not work out the cause",
}
_MOST_GAPS = 3
_WIDEST_TEXT = 20
_WIDTH_FOR_EVERY_COLUMN = 110


def _asked(record: JobRecord, most: int) -> str:
    return units.amounts({key: round(amount * ONE) for key, amount in record.request.amounts.items()}, most)


def _queue(record: JobRecord) -> str:
    return QueueKey(*record.request.queue).title if record.request.queue else ""


def _length(start: float, end: float) -> str:
    return units.age(end - start) if start and end else "-"


def _outcome(record: JobRecord) -> Line:
    ending = record.ending
    details = [trouble_in_brief(ending.reason)] if ending and ending.reason else []
    if ending and ending.exit_code:
        details.append(f"exit {ending.exit_code}")
    if record.fate == "unknown":
        details.append("its end was not seen")
    after = f" after {units.counted(len(record.evictions), 'eviction')}" if record.evictions else ""
    return [_FATES[record.fate], (units.aside(", ".join(details)) + after, "dim")]


def _cells(record: JobRecord, now: float, name_width: int) -> dict[str, Line]:
    ended = units.clock(record.last_time, now)
    return {
        "ENDED": cell(ended if record.finished else f"by {ended}", "dim"),
        "NAME": cell(shortened(f"{record.namespace}/{record.name}", name_width)),
        "USER": cell(record.user or "-"),
        "QUEUE": cell(_queue(record) or "-"),
        "ASKED": cell(_asked(record, most=1) or "-"),
        "WAITED": cell(_length(record.submitted, record.started or record.finished)),
        "RAN": cell(_length(record.started, record.finished)),
        "OUTCOME": _outcome(record),
    }


def _columns(records: Sequence[JobRecord], now: float, width: int | None) -> list[Column]:
    oldest = min(record.last_time for record in records)
    has_unseen_ends = any(not record.finished for record in records)
    name_width = max(len(record.namespace) + 1 + len(record.name) for record in records)
    columns = [
        Column("ENDED", len(units.clock(oldest, now)) + (len("by ") if has_unseen_ends else 0), right=True),
        Column("NAME", max(len("NAME"), min(name_width, width // 3) if width else name_width)),
    ]
    if not width or width >= _WIDTH_FOR_EVERY_COLUMN:
        for title, texts in (("USER", {each.user for each in records}), ("QUEUE", set(map(_queue, records)))):
            if widest := max(map(len, texts)):
                columns.append(Column(title, max(len(title), min(widest, _WIDEST_TEXT) if width else widest)))
        columns.append(Column("ASKED", 10))
    return [*columns, Column("WAITED", 6, right=True), Column("RAN", 4, right=True), Column("OUTCOME", 0)]


def add_table(page: Page, records: Sequence[JobRecord], now: float, width: int | None) -> None:
    """With no width, nothing is cut or left out."""
    columns = _columns(records, now, width)

    def draw(record: JobRecord) -> Line:
        cells = _cells(record, now, name_width=columns[1].width)
        return table_row(columns, [cells[column.title] for column in columns])

    page.row(table_header(columns))
    for record in records:
        page.row(partial(draw, record), Link("record", record.uid))


def gaps_in_words(gaps: Sequence[Period], now: float) -> str:
    latest = [f"from {units.clock(start, now)} to {units.clock(end, now)}" for start, end in gaps[-_MOST_GAPS:]]
    if len(gaps) > _MOST_GAPS:
        latest.append(f"in {units.counted(len(gaps) - _MOST_GAPS, 'earlier gap')}")
    return f"The cluster was not watched {units.listed(latest)}." if gaps else ""


def coverage_in_words(scene: Scene, gaps: Sequence[Period]) -> str:
    picture, namespace = scene.picture, scene.lens.namespace
    if picture.origin.mode == "dump":
        return "A dump has only the jobs that had not been deleted."
    periods = [(start, end) for start, end in watched(picture.past.spans, namespace) if start < end]
    if not periods:
        return "Nothing has been watched yet, so deleted jobs are missing. They are kept while ktop's screen is open."
    names = {name for span in picture.past.spans if span.start < span.end for name in span.namespaces or ()}
    return units.sentences(
        f"Watching began at {units.clock(periods[0][0], scene.now)}; earlier jobs are here if they still existed then.",
        gaps_in_words(gaps, scene.now),
        f"At times it covered only {units.first_few(sorted(names), most=5)}." if names and not namespace else "",
        "A job that came and went unwatched is missing." if gaps or (names and not namespace) else "",
    )


def ended_page(scene: Scene) -> Sheet:
    past, records = scene.picture.past, ended_jobs(scene)
    page = Page(scene.width)
    for text in faults_in_words(past.store):
        page.say(text, "warn")
    page.say(coverage_in_words(scene, gaps_of(scene)), "dim")
    if past.is_cut:
        page.say("These are only the latest. `ktop history` lists all.", "dim")
    page.row([])
    if not records:
        page.say("No ended job matches." if past.ended else "No job is known to have ended.")
        return page.sheet("history")
    add_table(page, records, scene.now, scene.width)
    return page.sheet("history", start=Link("record", records[0].uid), note=units.counted(len(records), "job"))


def record_page(scene: Scene, uid: str) -> Sheet | None:
    record = scene.picture.past.ended.get(uid)
    if not record:
        return None
    page = Page(scene.width)
    add_record(page, scene, record)
    return page.sheet(record.name)


def add_record(page: Page, scene: Scene, record: JobRecord) -> None:
    facts = styled(filter(None, [record.user, _queue(record)]))
    title = f"{record.kind} {record.namespace}/{record.name}"
    page.paragraph(joined([(title, "strong"), _FATES[record.fate], *facts], " · "))
    page.say(_end_in_words(record, scene.now))
    page.say(_size_in_words(record))
    if gpu_use := gpu_use_of(record):
        busy, measured_hours = gpu_use
        page.say(f"Its GPUs were {busy:.0%} busy, measured over {_gpu_time(measured_hours)}.")
    if record.uid in scene.picture.jobs:
        page.row(cell("The cluster still has it: open it for its pods and logs.", "dim"), Link("job", record.uid))
    if waits := waits_of(record):
        page.heading("Why it waited, while ktop watched")
        rows = [
            [cell(units.age(seconds)), cell(_CAUSES.get(cause, cause) + units.aside(_VERDICTS.get(verdict)))]
            for verdict, cause, seconds in waits
        ]
        page.table(["", ""], rows)
    page.heading("Timeline")
    for time, text in sorted(_timeline(scene, record), key=lambda moment: int(moment[0])):
        if time:
            page.paragraph([(f"{units.clock(time, scene.now)}  ", "dim"), (text, "")], indent=10)


def _gpu_time(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.1f} GPU-hours"
    seconds = round(hours * units.HOUR)
    if seconds < units.MINUTE:
        return units.counted(seconds, "GPU-second")
    return units.counted(seconds // units.MINUTE, "GPU-minute")


def _end_in_words(record: JobRecord, now: float) -> str:
    if not record.finished:
        state = "running" if record.started else "waiting"
        return f"It was last seen {state} at {units.clock(record.last_seen, now)}. How it ended is unknown."
    when = f"at {units.clock(record.finished, now)}, "
    if record.started:
        when += f"{units.duration(record.finished - record.started)} after it started"
    else:
        when += "without having been seen to start"
    if not (ending := record.ending):
        return f"It was deleted {when}."
    reason = f": {trouble_in_words(ending.reason).removesuffix('.')}" if ending.reason else ""
    return units.sentences(
        f"It {ending.outcome} {when}{reason}.",
        f"Container {ending.container} of pod {ending.pod} exited with {ending.exit_code}." if ending.exit_code else "",
    )


def _size_in_words(record: JobRecord) -> str:
    if not (asked := _asked(record, most=5)):
        return ""
    flavors = units.listed(f"flavor {name}" for name in record.flavors)
    hardware = units.listed(record.models) + units.aside(flavors) if record.models else flavors
    ran_on = f", and ran on {hardware}" if hardware else ""
    return f"It asked for {asked} in {units.counted(record.request.pods, 'pod')}{ran_on}."


def _timeline(scene: Scene, record: JobRecord) -> Iterator[tuple[float, str]]:
    yield record.submitted, "submitted"
    for each in record.evictions:
        reason = preemption_reason(scene.picture.wording.values(), each.text)
        words = preemption_in_words(each.by, reason) if each.was_preempted else f"evicted: {each.text}"
        yield (each.time, words) if each.time else (record.admitted, f"before this, {words}")
    yield record.admitted, "admitted"
    yield record.started, "started"
    if record.finished:
        yield record.finished, _FATES[record.fate][0]
    else:
        yield record.last_seen, "last seen"
        yield record.missed, "found to be gone"
