"""What happened: the feed across the cluster, and a queue's history."""

from collections.abc import Container, Hashable, Sequence
from statistics import median

from ktop.model.queues import QueueKey
from ktop.monitor.past.watching import Period
from ktop.monitor.picture import Activity, Happening, Picture
from ktop.report import charts, units
from ktop.report.history import ended_jobs, gaps_of
from ktop.report.mishaps import preemption_in_words, trouble_in_words
from ktop.report.pages.ended import gaps_in_words
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import Column, Line, Role, Span, as_text, cell, shortened, table_row
from ktop.report.usage import percentile

_WORDS: dict[Happening, Span] = {
    "submitted": ("submitted", "dim"),
    "admitted": ("admitted", "dim"),
    "started": ("started", "good"),
    "succeeded": ("finished", "good"),
    "failed": ("failed", "bad"),
    "trouble": ("in trouble", "bad"),
    "evicted": ("evicted", "warn"),
    "stuck": ("became stuck", "warn"),
    "blocked": ("became blocked", "warn"),
    "never": ("never fits", "bad"),
    "deleted": ("deleted", "dim"),
}
_DRAWN_FROM_JOBS = "For that time the chart counts only the jobs that still existed afterwards, so it may be too low."
_MOST_NEWS = 3
_CHART_HEIGHT = 6
_AXIS_WIDTH = 6


def happening(activity: Activity) -> Line:
    if activity.what == "preempted":
        return cell(preemption_in_words(activity.by, activity.why), "warn")
    if activity.what == "refused":
        cause = activity.detail
        return cell("refused: no node has room" if cause == "nodes" else "refused: short of quota", "dim")
    line = [_WORDS[activity.what]]
    if activity.detail:
        line.append((f": {trouble_in_words(activity.detail)}", "dim"))
    return line


def news_in_words(news: Sequence[Activity], followed: Container[Hashable]) -> str:
    items = []
    for activity in news[:_MOST_NEWS]:
        name = activity.name if activity.uid in followed else f"family {activity.family.name}"
        items.append(f"{name} {as_text(happening(activity))}")
    if len(news) > _MOST_NEWS:
        items.append(f"and {len(news) - _MOST_NEWS} more")
    return "; ".join(items)


def _feed(scene: Scene) -> list[Activity]:
    """The newest comes first. A job that has gone is found by its record, but not by a search."""
    lens = scene.lens
    feed = [activity for activity in reversed(scene.picture.activity) if lens.namespace in ("", activity.namespace)]
    if lens.mine or lens.selector or lens.text:
        shown = set(scene.selection.shown)
        if not lens.text:
            shown.update(record.uid for record in ended_jobs(scene))
        return [activity for activity in feed if activity.uid in shown]
    return feed


def activity_page(scene: Scene) -> Sheet:
    feed = _feed(scene)
    if not feed:
        return notice("activity", "Nothing has happened that ktop knows of.", scene.width)
    names = [f"{activity.namespace}/{activity.name}" for activity in feed]
    name_width = min(scene.width // 3, max(map(len, names)))
    time_width = len(units.clock(feed[-1].time, scene.now))  # If any has a date, the oldest does.
    columns = [Column("", time_width, right=True), Column("", name_width), Column("", 0)]

    def draw(index: int) -> Line:
        activity = feed[index]
        time = cell(units.clock(activity.time, scene.now), "dim")
        name = cell(shortened(names[index], name_width))
        return table_row(columns, [time, name, happening(activity)])

    links = [Link("job", activity.uid, serial=activity.number) for activity in feed]
    return Sheet("activity", links, draw, note=_unwatched_in_brief(scene, feed[-1].time), newest_first=True)


def _gaps_since(scene: Scene, time: float) -> list[Period]:
    """With no spans at all, the picture was made without noting when it watched."""
    return gaps_of(scene, since=time) if scene.picture.past.spans else []


def _unwatched_in_brief(scene: Scene, since: float) -> str:
    gaps = _gaps_since(scene, since)
    if not gaps:
        return ""
    unwatched = units.age(sum(end - start for start, end in gaps))
    return f"may miss events: {unwatched} not watched before {units.clock(gaps[-1][1], scene.now)}"


def waits_in_words(picture: Picture, key: QueueKey) -> str:
    history = picture.history.get(key)
    if not history or not history.waits:
        return ""
    typical = units.age(median(history.waits))
    long = units.age(percentile(history.waits, 0.9))
    return f"Wait to start: median {typical}, 90th percentile {long} ({units.counted(len(history.waits), 'job')})."


def history_page(scene: Scene, key: QueueKey | None) -> Sheet:
    history = scene.picture.history.get(key) if key else None
    if not key or not history or not history.samples:
        return notice("history", "Choose a queue first: each has its own history.", scene.width)
    samples, now = history.samples, scene.now
    start = min(samples[0].time, now - units.MINUTE)
    width = max(4, scene.width - _AXIS_WIDTH)
    use = charts.resampled(samples, lambda sample: sample.use, start, now, width=width)
    waiting = charts.resampled(samples, lambda sample: sample.waiting, start, now, width=width)

    page = Page(scene.width)
    page.heading("Use of the tightest resource, against quota")
    _add_chart(page, use, number_format=".0%", role="good")
    page.heading("Jobs waiting")
    _add_chart(page, waiting, number_format=".0f", role="accent")
    began = f"{units.age(now - start)} ago"
    page.row(cell(" " * _AXIS_WIDTH + began + " now".rjust(width - len(began)), "dim"))
    page.say(waits_in_words(scene.picture, key))
    if gaps := _gaps_since(scene, start):
        page.say(f"{gaps_in_words(gaps, now)} {_DRAWN_FROM_JOBS}", "dim")
    return page.sheet(f"{key.title} history")


def _add_chart(page: Page, points: Sequence[float | None], number_format: str, role: Role) -> None:
    top = charts.top_of(points)
    labels = {0: format(top, number_format), _CHART_HEIGHT - 1: format(0, number_format)}
    for index, row in enumerate(charts.chart(points, top, _CHART_HEIGHT)):
        label = f"{labels.get(index, '')} "
        page.row([(label.rjust(_AXIS_WIDTH), "dim"), (row, role)])
