"""How current and how complete the picture is, and what is shown when it has no jobs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ktop.kube.kind import FORBIDDEN, Kind, KindState
from ktop.kube.pod_groups import GROUP_KINDS
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.filters import hidden_by_filters
from ktop.report.sheet import Page, Scene, Sheet
from ktop.report.text import Line, Role, Span, cell, joined


class _Total(NamedTuple):
    key: str
    short: str
    for_one: str
    for_several: str
    role: Role


class Gap(NamedTuple):
    """A kind that cannot be read, or only in part."""

    kind: Kind[Any]
    reason: str


_TOTALS = (
    _Total("running", short="run", for_one="running", for_several="running", role="good"),
    _Total("waiting", short="wait", for_one="waiting", for_several="waiting", role=""),
    _Total("stuck", short="stuck", for_one="stuck", for_several="stuck", role="warn"),
    _Total("blocked", short="blocked", for_one="blocked", for_several="blocked", role="warn"),
    _Total("never", short="never", for_one="never fits", for_several="never fit", role="bad"),
    _Total("trouble", short="trouble", for_one="in trouble", for_several="in trouble", role="bad"),
)
_SHOWN_EVEN_AT_ZERO = ("running", "waiting")
_BUILT_IN_GROUPS = ("", "apps", "batch", "node.k8s.io", "scheduling.k8s.io")
_MOST_KINDS_NAMED = 3


def totals(scene: Scene, roomy: bool) -> Line:
    if not scene.sees_jobs:
        return []
    spans: list[Span] = []
    for total in _TOTALS:
        count = scene.selection.totals[total.key]
        if count or total.key in _SHOWN_EVEN_AT_ZERO:
            long = total.for_one if count == 1 else total.for_several
            spans.append((f"{count:,} {long}" if roomy else f"{count} {total.short}", total.role))
    return joined(spans, "  ")


def unseen(picture: Picture) -> list[Gap]:
    gaps = []
    for kind, state in picture.states.items():
        if kind.optional and state.phase == "forbidden" and state != FORBIDDEN:
            continue  # An older recording does not have it, which is no lack of rights.
        if kind.access == "watch" and state.phase != "loading" and not state.has_data:
            gaps.append(Gap(kind, state.reason))
        elif state.namespaces is not None:
            gaps.append(Gap(kind, f"readable only in {', '.join(state.namespaces)}"))
    return sorted(gaps, key=lambda gap: gap.kind.key)


def is_read(state: KindState) -> bool:
    """Whether the kind is installed, and its objects have arrived."""
    return state.has_data and state.phase != "absent"


def visible_namespaces(picture: Picture) -> str:
    states = [state for kind, state in picture.states.items() if kind.bulky and is_read(state)]
    if picture.has_jobs and not states:
        return "no namespace"
    if not states or any(state.namespaces is None for state in states):
        return "all namespaces"
    names = {name for state in states for name in state.namespaces or ()}
    return units.first_few(sorted(names), most=2)


def names_of(kinds: Iterable[Kind[Any]], most: int = _MOST_KINDS_NAMED) -> str:
    return units.first_few(dict.fromkeys(kind.plural for kind in kinds), most)


def _worth_naming(picture: Picture, phase: str) -> list[Kind[Any]]:
    """The kinds in a phase, less those that few users may read or that hardly any verdict needs."""
    return [kind for kind in picture.kinds_in(phase) if not kind.home and not kind.optional]


def warnings(picture: Picture, now: float) -> list[Span]:
    """The most urgent comes first."""
    found: list[Span] = []
    if stale := picture.stale:
        kinds = picture.kinds_in("stale")
        which = units.aside(names_of(kinds)) if len(kinds) <= _MOST_KINDS_NAMED else ""
        length = f"for {units.age(now - stale.since)}" if stale.since else "and never loaded"
        found.append((f"STALE {length}{which}: {stale.reason}", "bad"))
    if picture.notice:
        found.append((picture.notice, "bad"))
    if picture.malformed:
        found.append((f"{units.counted(len(picture.malformed), 'malformed object')} skipped", "warn"))
    if forbidden := _worth_naming(picture, "forbidden"):
        # The kinds with indexes are those that rules look into, so their loss matters most.
        forbidden.sort(key=lambda kind: (not kind.indexes, kind.role != "other"))
        found.append((f"cannot see {names_of(forbidden)}", "dim"))
    if polled := [kind for kind, state in picture.states.items() if state.polled]:
        found.append((f"polling {names_of(polled, most=2)}", "dim"))
    return found


def dump_command(picture: Picture) -> str:
    """A custom kind is named only if the dump shows that it is installed, since kubectl fails on one that is not."""
    watched = [kind for kind in picture.states if kind.access == "watch" and not kind.home]
    in_use = [kind for kind in watched if picture.counts.get(kind)] + picture.kinds_in("forbidden")
    groups = {*_BUILT_IN_GROUPS, *(kind.group for kind in in_use)}
    served = [kind for kind in watched if kind in in_use or (kind.group in groups and kind not in GROUP_KINDS)]
    resources = ",".join(kind.resource for kind in served)
    return f"kubectl get -A -o json {resources} > cluster.json"


def why_blind(scene: Scene) -> str:
    if scene.picture.origin.mode != "live":
        return "ktop cannot read jobs or pods: they were out of reach when this was recorded."
    where = scene.lens.namespace or f"{scene.picture.origin.namespace}, or across the cluster"
    return (
        f"ktop cannot read jobs or pods in {where}. If your rights are in another namespace, name it with -n, or with "
        "`n` on the screen. `ktop doctor` prints the rights to ask for."
    )


def kind_row(picture: Picture, kind: Kind[Any], status: Span) -> list[Line]:
    return [cell(kind.key), cell(f"{picture.counts.get(kind, 0):,}"), [status]]


def loading(scene: Scene) -> Sheet:
    picture = scene.picture
    states = picture.states
    kinds = [kind for kind, state in states.items() if kind.access == "watch" and state.phase != "absent"]
    kinds.sort(key=lambda kind: (states[kind].phase != "loading", -picture.counts.get(kind, 0)))
    page = Page(scene.width)
    page.table(["", ">", ""], [kind_row(picture, kind, _progress(states[kind])) for kind in kinds])
    return page.sheet("Loading")


def _progress(state: KindState) -> Span:
    if state.phase == "loading":
        return "loading…", "accent"
    return state.reason or "done", "dim"


def nothing_here(scene: Scene) -> Sheet:
    page = Page(scene.width)
    if not scene.sees_jobs:
        page.say(why_blind(scene), "warn")
        return page.sheet("Jobs")
    lens = scene.lens
    no_jobs = f"No jobs in {lens.namespace or visible_namespaces(scene.picture)}"
    if hidden := hidden_by_filters(scene.selection):
        page.say(f"{no_jobs} match. {hidden}" if lens.mine or lens.selector else f"{no_jobs}. {hidden}")
        return page.sheet("No jobs")
    page.say(f"{no_jobs}. New ones appear here by themselves.")
    for phase, words in {"synced": "Looked for", "absent": "Not installed", "forbidden": "Not readable"}.items():
        resources = [kind.resource for kind in _worth_naming(scene.picture, phase) if kind.role != "defaults"]
        if resources:
            page.say(f"{words}: {', '.join(resources)}.", "dim")
    return page.sheet("No jobs")
