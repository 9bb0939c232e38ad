"""What happened: the feed across the cluster, and a queue's history."""

from collections.abc import Callable, Container, Hashable, Sequence
from statistics import median

from ktop.model.queues import QueueKey
from ktop.monitor.picture import Activity, Happening, Picture, Sample
from ktop.report import charts, units
from ktop.report.mishaps import preemption_in_words, trouble_in_words
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import Column, Line, Role, Span, as_text, shortened, table_row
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
_CHART_HEIGHT = 6


def happening(activity: Activity, picture: Picture | None = None) -> Line:
    if activity.what == "preempted":
        return [(preemption_in_words(picture, activity.detail, activity.by), "warn")]
    if activity.what == "refused":
        return [(f"refused: {'no node has room' if activity.detail == 'nodes' else 'short of quota'}", "dim")]
    return [_WORDS[activity.what], (f": {trouble_in_words(activity.detail)}" if activity.detail else "", "dim")]


def news_in_words(news: Sequence[Activity], followed: Container[Hashable], picture: Picture | None = None) -> str:
    told = (
        f"{a.name if a.uid in followed else f'family {a.family.name}'} {as_text(happening(a, picture))}"
        for a in news[:3]
    )
    return "; ".join(told) + f"; and {len(news) - 3} more" * (len(news) > 3)


def activity_page(scene: Scene) -> Sheet:
    picture, lens, shown = scene.picture, scene.lens, scene.selection.shown
    narrowed = lens.mine or lens.selector or lens.text
    feed = [
        a
        for a in reversed(picture.activity)
        if lens.namespace in ("", a.namespace) and (not narrowed or a.uid in shown)
    ]
    if not feed:
        return notice("activity", "Nothing has happened since ktop started watching.", scene.width)
    name_width = min(scene.width // 3, max(len(a.namespace) + len(a.name) + 1 for a in feed))
    columns = [Column("", len(units.clock(feed[-1].time, scene.now)), True), Column("", name_width), Column("", 0)]

    def draw(index: int) -> Line:
        activity = feed[index]
        name = shortened(f"{activity.namespace}/{activity.name}", name_width)
        return table_row(
            columns, [[(units.clock(activity.time, scene.now), "dim")], [(name, "")], happening(activity, picture)]
        )

    return Sheet("activity", [Link("job", activity.uid, activity.number) for activity in feed], draw, newest_first=True)


def waits_in_words(picture: Picture, key: QueueKey) -> str:
    if not (past := picture.history.get(key)) or not past.waits:
        return ""
    middle, long = units.age(median(past.waits)), units.age(percentile(past.waits, 0.9))
    return f"Wait to start: median {middle}, 90th percentile {long} ({units.counted(len(past.waits), 'job')})."


def history_page(scene: Scene, key: QueueKey | None) -> Sheet:
    past = scene.picture.history.get(key) if key else None
    if not key or not past or not past.samples:
        return notice("history", "Choose a queue first: each has its own history.", scene.width)
    page, now, width = Page(scene.width), scene.now, max(4, scene.width - 6)
    start = min(past.samples[0].time, now - 60)
    series: tuple[tuple[str, Callable[[Sample], float | None], Callable[[float], str], Role], ...] = (
        ("Use of the tightest resource, against quota", lambda sample: sample.use, "{:.0%}".format, "good"),
        ("Jobs waiting", lambda sample: sample.waiting, "{:.0f}".format, "accent"),
    )
    for title, value, label, role in series:
        points = charts.resampled(past.samples, value, start, now, width)
        top = max([1.0, *filter(None, points)])
        page.heading(title)
        for number, row in enumerate(charts.chart(points, top, _CHART_HEIGHT)):
            axis = label(top) if not number else label(0) if number == _CHART_HEIGHT - 1 else ""
            page.row([(f"{axis:>5} ", "dim"), (row, role)])
    began = f"{units.age(now - start)} ago"
    page.row([(f"      {began}{'now':>{max(4, width - len(began))}}", "dim")])
    page.say(waits_in_words(scene.picture, key))
    return page.sheet(f"{key.title} history")
