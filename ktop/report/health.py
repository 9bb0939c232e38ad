"""How current and how complete the picture is."""

from collections.abc import Iterable
from typing import Any

from ktop.kube.kind import FORBIDDEN, Kind
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.filters import hidden_by_filters
from ktop.report.sheet import Page, Scene, Sheet
from ktop.report.text import Line, Role, Span, joined

_TOTALS: tuple[tuple[str, str, Role], ...] = (
    ("running", "running", "good"),
    ("waiting", "waiting", ""),
    ("stuck", "stuck", "warn"),
    ("blocked", "blocked", "warn"),
    ("never", "never", "bad"),
    ("trouble", "in trouble", "bad"),
)
_BUILT_IN_GROUPS = ("", "apps", "batch", "node.k8s.io", "scheduling.k8s.io")
_ELSEWHERE = "what other namespaces run, hold or wait for may be missing"


def totals(scene: Scene, roomy: bool) -> Line:
    if not scene.sees_jobs:
        return []
    counts = scene.selection.totals
    shown = ((counts[key], word, role) for key, word, role in _TOTALS if counts[key] or key in ("running", "waiting"))
    if roomy:
        return joined(
            (
                (f"{n:,} {word}{(' fits' if n == 1 else ' fit') if word == 'never' else ''}", role)
                for n, word, role in shown
            ),
            "  ",
        )
    return joined(
        ((f"{n} {word.removesuffix('ning').removesuffix('ing').removeprefix('in ')}", role) for n, word, role in shown),
        " ",
    )


def unseen(picture: Picture) -> list[tuple[Kind[Any], str]]:
    """The kinds that cannot be read, or only in part, and why."""
    found = []
    for kind, state in picture.states.items():
        if kind.optional and state.phase == "forbidden" and state != FORBIDDEN:
            continue  # an older recording does not have it
        if kind.access == "watch" and state.phase != "loading" and not state.has_data:
            found.append((kind, state.reason))
        elif state.namespaces is not None:
            found.append((kind, f"readable only in {', '.join(state.namespaces)}"))
    return sorted(found, key=lambda pair: pair[0].key)


def visible_namespaces(picture: Picture) -> str:
    reach = [
        state.namespaces
        for kind, state in picture.states.items()
        if kind.bulky and state.has_data and state.phase != "absent"
    ]
    if picture.has_jobs and not reach:
        return "no namespace"
    if not reach or None in reach:
        return "all namespaces"
    names = sorted({name for namespaces in reach for name in namespaces or ()})
    return units.listed(names[:2], len(names))


def names_of(kinds: Iterable[Kind[Any]], most: int = 3) -> str:
    names = list(dict.fromkeys(kind.plural for kind in kinds))
    return units.listed(names[:most], len(names))


def warnings(picture: Picture, now: float) -> list[Span]:
    """Most urgent first."""
    found: list[Span] = []
    if stale := picture.stale:
        kinds = picture.kinds_in("stale")
        which = "" if len(kinds) > 3 else f" ({names_of(kinds)})"
        length = f"for {units.age(now - stale.since)}" if stale.since else "and never loaded"
        found.append((f"STALE {length}{which}: {stale.reason}", "bad"))
    if picture.notice:
        found.append((picture.notice, "bad"))
    if picture.malformed:
        found.append((f"{units.counted(len(picture.malformed), 'malformed object')} skipped", "warn"))
    hidden = [kind for kind in picture.kinds_in("forbidden") if not (kind.home or kind.optional)]
    if hidden := sorted(hidden, key=lambda kind: (not kind.indexes, kind.role != "other")):
        found.append((f"cannot see {names_of(hidden)}", "dim"))
    if polled := [kind for kind, state in picture.states.items() if state.polled]:
        found.append((f"polling {names_of(polled, 2)}", "dim"))
    return found


def loading(scene: Scene) -> Sheet:
    page, picture = Page(scene.width), scene.picture
    states = sorted(
        ((k, s) for k, s in picture.states.items() if s.phase != "absent" and k.access == "watch"),
        key=lambda pair: (pair[1].phase != "loading", -picture.counts.get(pair[0], 0)),
    )
    rows: list[list[Line]] = [
        [
            [(kind.key, "")],
            [(f"{picture.counts.get(kind, 0):,}", "")],
            [("loading…", "accent") if state.phase == "loading" else (state.reason or "done", "dim")],
        ]
        for kind, state in states
    ]
    page.table(["", ">", ""], rows)
    return page.sheet("Loading")


def dump_command(picture: Picture) -> str:
    """A custom kind is named only if the dump shows that it is installed, since kubectl fails on one that is not."""
    watched = [kind for kind in picture.states if kind.access == "watch" and not kind.home]
    in_use = [kind for kind in watched if picture.counts.get(kind)] + picture.kinds_in("forbidden")
    groups = {*_BUILT_IN_GROUPS, *(kind.group for kind in in_use)}
    return (
        f"kubectl get -A -o json {','.join(kind.resource for kind in watched if kind.group in groups)} > cluster.json"
    )


def why_blind(scene: Scene) -> str:
    if scene.picture.origin.mode != "live":
        return "ktop cannot read jobs or pods: they were out of reach when this was recorded."
    where = scene.lens.namespace or f"{scene.picture.origin.namespace}, or across the cluster"
    return (
        f"ktop cannot read jobs or pods in {where}. If your rights are in another namespace, name it with -n, or with "
        "`n` on the screen. `ktop doctor` prints the rights to ask for."
    )


def nothing_here(scene: Scene) -> Sheet:
    page, picture = Page(scene.width), scene.picture
    if not scene.sees_jobs:
        page.say(why_blind(scene), "warn")
        return page.sheet("Jobs")
    if hidden := hidden_by_filters(scene.selection):
        lens = scene.lens
        where = f"in {lens.namespace or visible_namespaces(picture)}"
        page.say(f"No jobs {where}{' match' if lens.mine or lens.selector else ''}. {hidden}")
        return page.sheet("No jobs")
    page.say(f"No jobs in {scene.lens.namespace or visible_namespaces(picture)}. New ones appear here by themselves.")
    for words, phase in (("Looked for", "synced"), ("Not installed", "absent"), ("Not readable", "forbidden")):
        kinds = [k for k in picture.kinds_in(phase) if not (k.home or k.optional) and k.role != "defaults"]
        page.say(f"{words}: {', '.join(kind.resource for kind in kinds)}." if kinds else "", "dim")
    return page.sheet("No jobs")


def access(scene: Scene, advise: bool = True) -> Sheet:
    page, picture = Page(scene.width), scene.picture
    gaps = unseen(picture)
    page.heading("What ktop cannot see, and what that costs" if gaps else "ktop can read all that it needs")
    in_part: dict[tuple[str, ...], list[str]] = {}
    unreadable: list[Line] = []
    for kind, reason in gaps:
        if (state := picture.states[kind]).has_data and state.namespaces:
            in_part.setdefault(state.namespaces, []).append(kind.key)
        else:
            unreadable.append([(kind.key, "warn"), (f" ({reason}): ", "dim"), (kind.gives, "")])
    for namespaces, keys in in_part.items():
        where = units.listed(namespaces[:5], len(namespaces))
        page.paragraph([(f"Outside {where}", "warn"), (f" ({', '.join(keys)}): ", "dim"), (_ELSEWHERE, "")], indent=2)
    for line in unreadable:
        page.paragraph(line, indent=2)
    page.say(
        "`ktop doctor` prints the read-only rights that would give the rest."
        if advise and gaps and picture.origin.mode == "live"
        else "",
        "dim",
    )
    if gaps and picture.origin.mode == "dump":
        page.say(f"For a full dump: {dump_command(picture)}", "dim")
    if picture.malformed:
        page.heading("Skipped as malformed")
        for fault in picture.malformed[:50]:
            page.paragraph([(fault, "")], indent=2)
    page.heading("Read")
    read = [
        (kind, state)
        for kind, state in picture.states.items()
        if kind.access == "watch" and state.has_data and state.phase != "absent"
    ]
    page.table(
        ["KIND", ">OBJECTS", "STATE"],
        [
            [
                [(kind.key, "")],
                [(f"{picture.counts.get(kind, 0):,}", "")],
                [
                    (f"stale: {s.reason}", "bad")
                    if s.phase == "stale"
                    else ("polled: it may be listed, not watched" if s.polled else "current", "dim")
                ],
            ]
            for kind, s in read
        ],
    )
    if absent := [kind.resource for kind in picture.kinds_in("absent") if not kind.home]:
        page.heading("Not installed")
        page.say(", ".join(absent), "dim")
    return page.sheet("access")
