"""A queue: every meter, its lending, who uses it, and what its settings mean."""

from collections import defaultdict
from collections.abc import Mapping

from ktop.model.queues import Meter, Queue, QueueKey, Setting
from ktop.monitor.picture import Picture
from ktop.report import charts, units
from ktop.report.capacity import basis_in_words
from ktop.report.fair_share import standing
from ktop.report.gpu_use import measured_under, totals_in_words
from ktop.report.lens import Selection, jobs_in
from ktop.report.names import queue_title
from ktop.report.pages.activity import waits_in_words
from ktop.report.pages.shares import add_biggest_holders, add_share_tables, shares_in_brief
from ktop.report.real_use import pods_of, reserved_and_used
from ktop.report.remembered import for_each_selection, until_figures_change
from ktop.report.sheet import Page, Scene, Sheet
from ktop.report.text import Line, Span, cell, joined, styled

_MOST_QUEUES_NAMED = 4
_MOST_RESOURCES_NAMED = 3


@until_figures_change
def _about_all_jobs(picture: Picture, selection: Selection) -> list[Line]:
    views = selection.in_scope
    gpu_use = totals_in_words(picture, views)
    paragraphs = [[*gpu_use, *cell(". u shows them by user.", "dim")]] if gpu_use else []
    return [*paragraphs, *shares_in_brief(picture, views)]


@for_each_selection
def _basis_of_the_bars(selection: Selection) -> str:
    return basis_in_words(selection.picture)


def overview(scene: Scene) -> Sheet:
    """It stands in for a queue's summary under "All jobs"."""
    page = Page(scene.width)
    if scene.sees_jobs:
        if count := scene.selection.totals["needs a person"]:
            verb = "needs" if count == 1 else "need"
            page.say(f"{units.counted(count, 'job')} {verb} a person: p says why.", "warn")
        else:
            page.say("No job needs a person.", "good")
    for paragraph in _about_all_jobs(scene.picture, scene.selection):
        page.paragraph(paragraph, indent=2)
    page.say(_basis_of_the_bars(scene.selection), "dim")
    return page.sheet("Overview")


def queue_summary(scene: Scene, key: QueueKey | None) -> Sheet | None:
    if not key:
        return overview(scene)
    queue = scene.picture.queues.get(key)
    if not queue:
        return None
    page = Page(scene.width)
    views = jobs_in(scene.picture, queue)
    if queue.refusing:
        short_of = sorted(queue.refusing, key=units.prominence)
        page.say(f"Its waiting jobs are short of {units.listed(dict.fromkeys(map(units.label, short_of)))}.", "warn")
    if available := _available_now(queue):
        page.paragraph([("Available now: ", "dim"), (available, "")], indent=2)
    page.end_lead()
    for paragraph in shares_in_brief(scene.picture, views):
        page.paragraph(paragraph, indent=2)
    if gpu_use := totals_in_words(scene.picture, views):
        page.paragraph(gpu_use)
    page.say(waits_in_words(scene.picture, key))
    page.say(standing(scene.picture, queue))
    page.say(reserved_and_used(scene.picture, pods_of(views)))
    _add_lending(page, scene.picture, queue, in_brief=True)
    return page.sheet(queue_title(key) + units.aside(queue.state), note="d: every quota")


def _available_now(queue: Queue) -> str:
    """Unlike the bars, this allows for what it may borrow and what it has lent."""
    by_flavor: dict[str | None, dict[str, int]] = defaultdict(dict)
    for meter in queue.meters:
        if meter.available is not None and not queue.state:
            by_flavor[meter.flavor][meter.resource] = meter.available
    parts = []
    for flavor, available in by_flavor.items():
        first_few = sorted(available, key=units.prominence)[:_MOST_RESOURCES_NAMED]
        amounts = ", ".join(units.amount(resource, available[resource]) for resource in first_few)
        parts.append((amounts if any(available.values()) else "nothing") + (f" in {flavor}" if flavor else ""))
    return "; ".join(parts)


def queue_page(scene: Scene, key: QueueKey | None) -> Sheet | None:
    if not key:
        return overview(scene)
    picture = scene.picture
    queue = picture.queues.get(key)
    if not queue:
        return None
    views = jobs_in(picture, queue)
    page = Page(scene.width)
    page.paragraph(_headline(queue))
    page.say(waits_in_words(picture, key), "dim")
    page.say(standing(picture, queue))
    if gpu_use := totals_in_words(picture, views):
        page.paragraph(gpu_use)
    _add_use(page, scene, queue)
    add_biggest_holders(page, scene, views)
    add_share_tables(page, picture, views)
    _add_lending(page, picture, queue)
    if queue.settings:
        page.heading("Settings")
    for setting in queue.settings:
        page.paragraph(_setting_line(setting), indent=2)
    return page.sheet(key.title)


def _headline(queue: Queue) -> Line:
    facts = []
    if queue.parent:
        facts.append(f"in {queue.parent.title}")
    if queue.state:
        facts.append(queue.state)
    if queue.jobs.running is not None and queue.jobs.waiting is not None:
        facts.append(f"{queue.jobs.running} running, {queue.jobs.waiting} waiting")
    return joined([(queue_title(queue.key), "strong"), *styled(facts)], " · ")


def _meter_order(meter: Meter) -> tuple[tuple[int, str], str]:
    return units.prominence(meter.resource), meter.flavor or ""


def _add_use(page: Page, scene: Scene, queue: Queue) -> None:
    page.say(reserved_and_used(scene.picture, pods_of(jobs_in(scene.picture, queue))))
    bar_width = max(4, min(30, page.width - 66))
    rows = [_meter_row(scene, queue, meter, bar_width) for meter in sorted(queue.meters, key=_meter_order)]
    if rows:
        page.table(["RESOURCE", "", ">USED", ">QUOTA", ">CEILING", ">AVAILABLE", ""], rows)


def _meter_row(scene: Scene, queue: Queue, meter: Meter, bar_width: int) -> list[Line]:
    name = cell(units.label(meter.resource), "warn" if meter.resource in queue.refusing else "")
    if meter.flavor:
        name.append((f" {meter.flavor}", "dim"))
    figures = [_figure(meter, amount) for amount in (meter.used, meter.quota, meter.ceiling, meter.available)]
    notes: list[Span] = []
    if borrowed := charts.borrowing(meter):
        notes.append((f"{units.number(meter.resource, borrowed)} borrowed", "warn"))
    if meter.idle:
        notes.append((f"{units.number(meter.resource, meter.idle)} idle", "warn"))
    gpus = measured_under(scene, queue.key, meter)
    return [name, charts.bar(meter, bar_width, gpus), *figures, joined(notes)]


def _figure(meter: Meter, amount: int | None) -> Line:
    if amount is None:
        return cell("∞" if meter.unlimited else "?", "dim")
    return cell(units.number(meter.resource, amount))


def _children(picture: Picture, key: QueueKey) -> list[Queue]:
    """Those with room of their own, which are the ones that can lend and borrow."""
    children = (queue for queue in picture.queues.values() if queue.parent == key and not queue.is_local)
    return sorted(children, key=lambda queue: queue.key)


def _add_lending(page: Page, picture: Picture, queue: Queue, in_brief: bool = False) -> None:
    """Nothing records who has whose quota, so both sides are listed for each resource that is borrowed."""
    parent = queue.key if _children(picture, queue.key) else queue.parent
    if not parent:
        return
    alike: dict[tuple[str, str | None], dict[str, Meter]] = defaultdict(dict)
    borrowed: dict[tuple[str, str | None], Meter] = {}
    for child in _children(picture, parent):
        for meter in child.meters:
            alike[meter.resource, meter.flavor][child.key.title] = meter
            if charts.borrowing(meter):
                borrowed[meter.resource, meter.flavor] = meter
    if borrowed and not in_brief:
        page.heading(f"Borrowing in {parent.title}")
    for meter in sorted(borrowed.values(), key=_meter_order)[: 1 if in_brief else None]:
        name = units.label(meter.resource) + units.aside(meter.flavor)
        page.paragraph([(f"{name}: ", "dim"), (_who_borrows(alike[meter.resource, meter.flavor]), "")], indent=2)


def _who_borrows(meters_by_queue: Mapping[str, Meter]) -> str:
    borrowers, lenders = [], []
    for name, meter in meters_by_queue.items():
        if borrowed := charts.borrowing(meter):
            borrowers.append(f"{name} borrows {units.number(meter.resource, borrowed)}")
        elif meter.scale and meter.used is not None and meter.used < meter.scale:
            lenders.append(f"{name} ({units.number(meter.resource, meter.scale - meter.used)} unused)")
    source = units.first_few(lenders, _MOST_QUEUES_NAMED) or "quota further up"
    return f"{units.first_few(borrowers, _MOST_QUEUES_NAMED)} from {source}"


def _setting_line(setting: Setting) -> Line:
    value = setting.value
    if setting.amount:
        amount = units.amount(*setting.amount)
        value = f"{amount} {value}" if value else amount
    field: Span = (f"{setting.field}: ", "dim")
    if setting.ignored:
        return [field, (value, "dim"), (" (ignored by the scheduler)", "warn"), (f"  {setting.meaning}", "dim")]
    return [field, (value, "accent"), (f"  {setting.meaning}", "")]
