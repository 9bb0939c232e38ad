"""A queue: every meter, its lending, who uses it, and what its settings mean."""

from collections.abc import Callable, Sequence

from ktop.kube.quantity import Amounts, add_to
from ktop.kube.shape import requests_of
from ktop.model.job import Job
from ktop.model.queues import Meter, Queue, QueueKey
from ktop.monitor.picture import JobView, Picture
from ktop.report import charts, units
from ktop.report.names import name_of
from ktop.report.outlook import outlook
from ktop.report.pages.activity import waits_in_words
from ktop.report.real_use import pods_of, reserved_and_used
from ktop.report.sheet import Link, Page, Scene, Sheet
from ktop.report.text import Line, joined


def _holding(view: JobView) -> Amounts:
    job = view.job
    if job.state == "finished" or (job.state == "waiting" and (job.queued or not job.admissions) and not view.idle):
        return {}
    return job.requests if job.state == "waiting" and job.admissions else requests_of(job.live) or job.requests


def _weight(amounts: Amounts) -> tuple[int, int]:
    return -units.accelerators(amounts), -amounts.get("cpu", 0)


def _shares(views: Sequence[JobView], key: Callable[[Job], str]) -> list[tuple[str, Amounts, int, int]]:
    """Each name, what it holds, and how many of its jobs run and wait; largest first."""
    held: dict[str, dict[str, int]] = {}
    counts: dict[str, list[int]] = {}
    for view in (view for view in views if view.job.state != "finished"):
        add_to(held.setdefault(name := key(view.job), {}), _holding(view))
        counts.setdefault(name, [0, 0])[view.job.state == "waiting"] += 1
    return sorted(
        ((n, amounts, counts[n][0], counts[n][1]) for n, amounts in held.items()), key=lambda s: (_weight(s[1]), s[0])
    )


_SHARES: tuple[tuple[str, Callable[[Job], str]], ...] = (
    ("user", lambda job: job.user),
    ("namespace", lambda job: job.namespace),
)


def _add_shares_in_brief(page: Page, views: Sequence[JobView]) -> None:
    for title, key in _SHARES:
        shares = [share for share in _shares(views, key) if share[1]]
        if any(name for name, *_ in shares) and (title == "user" or len(shares) > 1):
            named = (f"{name or 'nobody named'} {units.amounts(held, 1)}" for name, held, *_ in shares[:6])
            page.paragraph([(f"By {title}: ", "dim"), (units.listed(named, len(shares)), "")], indent=2)


def _amount(meter: Meter, amount: int | None) -> Line:
    return (
        [("∞" if meter.unlimited else "?", "dim")] if amount is None else [(units.number(meter.resource, amount), "")]
    )


def _add_meters(page: Page, queue: Queue) -> None:
    meters = sorted(queue.meters, key=lambda meter: (units.prominence(meter.resource), meter.flavor or ""))
    rows: list[list[Line]] = [
        [
            [
                (units.label(m.resource), "warn" if m.resource in queue.refusing else ""),
                (f" {m.flavor}" if m.flavor else "", "dim"),
            ],
            charts.bar(m, max(4, min(30, page.width - 66))),
            *(_amount(m, amount) for amount in (m.used, m.quota, m.ceiling, m.available)),
            joined(
                (f"{units.number(m.resource, a)} {word}", "warn")
                for a, word in ((charts.borrowing(m), "borrowed"), (m.idle, "idle"))
                if a
            ),
        ]
        for m in meters
    ]
    if rows:
        page.table(["RESOURCE", "", ">USED", ">QUOTA", ">CEILING", ">AVAILABLE", ""], rows)


def _members(picture: Picture, queue: Queue) -> list[JobView]:
    return [picture.jobs[uid] for uid in queue.jobs.uids if uid in picture.jobs]


def overview(scene: Scene) -> Sheet:
    page, selection = Page(scene.width), scene.selection
    needy = sum(1 for view in selection.in_scope if view.needs_a_person)
    if scene.sees_jobs:
        page.say(
            f"{units.counted(needy, 'job')} need{'s' * (needy == 1)} a person: p says why."
            if needy
            else "No job needs a person.",
            "warn" if needy else "good",
        )
    _add_shares_in_brief(page, selection.in_scope)
    return page.sheet("Overview")


def queue_summary(scene: Scene, key: QueueKey) -> Sheet | None:
    if not (queue := scene.picture.queues.get(key)):
        return None
    page, views = Page(scene.width), _members(scene.picture, queue)
    _add_shares_in_brief(page, views)
    page.say(reserved_and_used(scene.picture, pods_of(view.job for view in views)))
    _add_meters(page, queue)
    page.say(waits_in_words(scene.picture, key), "dim")
    return page.sheet(f"{key.kind} {key.title}{f' ({queue.state})' if queue.state else ''}")


def _add_lending(page: Page, picture: Picture, queue: Queue) -> None:
    """A pool does not record who has whose, so both sides are listed for each resource that is borrowed."""
    has_children = any(other.parent == queue.key and not other.is_local for other in picture.queues.values())
    pool = queue.key if has_children else queue.parent
    members = sorted(
        (q for q in picture.queues.values() if pool and q.parent == pool and not q.is_local), key=lambda q: q.key
    )
    borrowed = {(m.resource, m.flavor) for q in members for m in q.meters if charts.borrowing(m)}
    if pool and borrowed:
        page.heading(f"Borrowing in {pool.title}")
    for resource, flavor in sorted(borrowed, key=lambda slot: (units.prominence(slot[0]), slot[1] or "")):
        meters = [(q.key.title, m) for q in members for m in q.meters if (m.resource, m.flavor) == (resource, flavor)]
        takers = [
            f"{name} borrows {units.number(resource, over)}" for name, m in meters if (over := charts.borrowing(m))
        ]
        lenders = [
            f"{name} ({units.number(resource, m.scale - m.used)} unused)"
            for name, m in meters
            if m.scale and m.used is not None and m.used < m.scale
        ]
        source = units.listed(lenders[:4], len(lenders)) or "quota further up"
        page.paragraph(
            [
                (f"{units.label(resource)}{f' ({flavor})' if flavor else ''}: ", "dim"),
                (f"{units.listed(takers[:4], len(takers))} from {source}", ""),
            ],
            indent=2,
        )


def queue_page(scene: Scene, key: QueueKey | None) -> Sheet | None:
    picture = scene.picture
    if not key:
        return overview(scene)
    if not (queue := picture.queues.get(key)):
        return None
    page, views, line = Page(scene.width), _members(picture, queue), queue.jobs
    facts = [
        queue.parent and f"in {queue.parent.title}",
        queue.state,
        None not in (line.running, line.waiting) and f"{line.running} running, {line.waiting} waiting",
    ]
    page.paragraph(joined([(f"{key.kind} {key.title}", "strong"), *((str(fact), "") for fact in facts if fact)], " · "))
    page.say(waits_in_words(picture, key), "dim")
    page.say(reserved_and_used(picture, pods_of(view.job for view in views)))
    _add_meters(page, queue)
    holders = sorted(
        (view for view in views if _holding(view)), key=lambda view: (_weight(_holding(view)), view.job.name)
    )[:10]
    if holders:
        page.heading("Biggest holders")
        rows: list[list[Line]] = [
            [
                [(name_of(picture, v.job.uid), "")],
                [(v.job.user, "")],
                [(units.amounts(_holding(v), 2), "")],
                [(units.age(scene.now - v.job.since), "dim")],
                [
                    ("service", "dim")
                    if v.job.ends is False and not v.needs_a_person
                    else outlook(picture, v, scene.now)
                ],
            ]
            for v in holders
        ]
        page.table(["JOB", "USER", "HOLDS", ">FOR", ""], rows, (Link("job", view.job.uid) for view in holders))
    for title, by in _SHARES:
        shares = _shares(views, by)
        if any(name for name, *_ in shares):
            page.heading(f"Use by {title}")
            page.table(
                [title.upper(), ">RUN", ">WAIT", "HOLDS"],
                [
                    [[(text, "")] for text in (name or "-", str(running), str(waiting), units.amounts(held))]
                    for name, held, running, waiting in shares[:30]
                ],
            )
    _add_lending(page, picture, queue)
    if queue.settings:
        page.heading("Settings")
    for setting in queue.settings:
        value = " ".join(filter(None, [units.amount(*setting.amount) if setting.amount else "", setting.value]))
        ignored = " (ignored by the scheduler)" * setting.ignored
        page.paragraph(
            [
                (f"{setting.field}: ", "dim"),
                (value, "dim" if setting.ignored else "accent"),
                (ignored, "warn"),
                (f"  {setting.meaning}", "dim" if setting.ignored else ""),
            ],
            indent=2,
        )
    return page.sheet(key.title)
