"""Who holds, waits for and wastes what, as a page and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ktop.kube.quantity import ONE, as_number
from ktop.monitor.people import Accelerator, Person, Who, find_people
from ktop.monitor.picture import Picture
from ktop.report import health, units
from ktop.report.filters import hidden_by_filters
from ktop.report.job_table import job_table
from ktop.report.json_report import Json, envelope, hidden, stamp
from ktop.report.lens import Selection
from ktop.report.remembered import until_figures_change
from ktop.report.sheet import Link, Page, Scene, Sheet, notice
from ktop.report.text import Line, Role, aligned, cell, joined, shortened

_ROOMY_WIDTH = 100


@until_figures_change
def _people(picture: Picture, selection: Selection) -> list[Person]:
    return find_people(picture, selection.in_scope)


def users_page(scene: Scene, on_screen: bool = True) -> Sheet:
    if not scene.picture.has_jobs:
        return notice("users", "Still loading.", scene.width)
    people = _people(scene.picture, scene.selection)
    if not people:
        return replace(health.nothing_here(scene), title="users")
    titles = _titles(people, scene)
    longest_name = max(12, scene.width // 4) if on_screen else None
    cells = [_cells(scene, person, longest_name) for person in people]
    header, *rows = aligned(titles, [[row[title.lstrip(">")] for title in titles] for row in cells], widest=1000)
    page = Page(scene.width)
    for person, row in zip(people, rows, strict=True):
        page.row(row, Link("user", person.who))
    if notes := [note for note in _notes(scene, people) if note]:
        page.row([])
    for note in notes:
        page.say(note, "dim")
    return replace(page.sheet("users"), header=header)


def user_page(scene: Scene, who: Who) -> Sheet:
    return job_table(scene, who)


def _titles(people: Sequence[Person], scene: Scene) -> list[str]:
    if not any(person.held or person.awaited or person.has_uncounted_claims for person in people):
        return ["USER", ">RUN", ">CPU", ">WAIT", ">WANTS", ">MAX WAIT", ">FAILED"]
    cpu = [">CPU"] if scene.width >= _ROOMY_WIDTH else []
    idle = [">IDLE"] if scene.picture.gpu_use else []
    return ["USER", ">RUN", *cpu, ">GPU", *idle, ">WAIT", ">WANTS", ">MAX WAIT", ">FAILED", "HOLDS"]


def _cells(scene: Scene, person: Person, longest_name: int | None) -> dict[str, Line]:
    who = person.who
    name = who.user or f"({who.namespace})"
    role: Role = "accent" if who.user in scene.selection.me else ""
    since = person.waiting_since
    return {
        "USER": cell(shortened(name, longest_name or len(name)), role if who.user else "dim"),
        "RUN": _count(person.running),
        "CPU": cell(units.number("cpu", person.cpu), "" if person.cpu else "dim"),
        "GPU": _at_least(person.accelerators, is_exact=not person.has_uncounted_claims),
        "IDLE": _idle(person),
        "WAIT": _count(person.waiting),
        "WANTS": _wants(person),
        "MAX WAIT": cell(units.age(scene.now - since)) if since is not None else [],
        "FAILED": _count(person.failed, "bad"),
        "HOLDS": joined((_holding(*each), "") for each in _most_first(person)),
    }


def _idle(person: Person) -> Line:
    if person.judged and not person.seen_idle and not person.is_wholly_judged:
        return cell("0+", "dim")
    return _at_least(person.seen_idle * ONE, is_exact=person.is_wholly_judged, role="warn")


def _wants(person: Person) -> Line:
    if person.awaited:
        return cell(f"{units.number(units.ACCELERATOR, person.awaited)} GPU")
    return cell(units.amount("cpu", person.awaited_cpu)) if person.awaited_cpu else []


def _count(count: int, role: Role = "") -> Line:
    return cell(f"{count:,}", role if count else "dim")


def _at_least(amount: int, is_exact: bool, role: Role = "") -> Line:
    if not amount:
        return cell("0" if is_exact else "?", "dim")
    return cell(units.number(units.ACCELERATOR, amount) + ("" if is_exact else "+"), role)


def _most_first(person: Person) -> list[tuple[Accelerator, int]]:
    return sorted(person.held.items(), key=lambda each: (-each[1], each[0].model or "", each[0].resource or ""))


def _holding(accelerator: Accelerator, amount: int) -> str:
    """A whole card goes by its model. Anything else, such as a MIG slice, also needs the name of its resource."""
    label = units.label(accelerator.resource) if accelerator.resource else "GPU"
    words = [units.number(units.ACCELERATOR, amount), accelerator.model or ""]
    if label != "GPU" or not accelerator.model:
        words.append(label)
    return " ".join(filter(None, words))


def _notes(scene: Scene, people: Sequence[Person]) -> Iterator[str]:
    if any(not person.who.user for person in people):
        yield "A (namespace) stands for its jobs that name no user; see --user-label."
    if any(person.idle is None for person in people) and not scene.picture.gpu_use:
        yield "Whether GPUs are idle is unknown: `i` or `ktop doctor` says why."
    elif not all(person.is_wholly_judged for person in people):
        yield "? is unknown, and + is at least that many: not every GPU is measured."
    if (namespaces := health.visible_namespaces(scene.picture)) != "all namespaces":
        yield f"Not all jobs can be read outside {namespaces}."
    yield hidden_by_filters(scene.selection)


def users_json(scene: Scene) -> Json:
    people = _people(scene.picture, scene.selection)
    entries = [_entry(scene, person) for person in people] if scene.sees_jobs else None
    return envelope(scene.picture, users=entries, hidden=hidden(scene.selection))


def _entry(scene: Scene, person: Person) -> Json:
    is_unknown = person.has_uncounted_claims and not person.accelerators
    since = person.waiting_since
    return {
        "user": person.who.user or None,
        "namespace": person.who.namespace or None,
        "running": person.running,
        "cpu": as_number(person.cpu),
        "accelerators": None if is_unknown else as_number(person.accelerators),
        "held": [
            {"resource": accelerator.resource, "model": accelerator.model, "amount": as_number(amount)}
            for accelerator, amount in _most_first(person)
        ],
        "idle_gpus": person.idle,
        "measured_gpus": person.judged,
        "waiting": person.waiting,
        "waiting_accelerators": as_number(person.awaited),
        "waiting_since": stamp(since),
        "longest_wait_seconds": None if since is None else max(0, round(scene.now - since)),
        "failed": person.failed,
    }
