"""What ktop can and cannot read in this cluster."""

from collections import defaultdict
from collections.abc import Sequence

from ktop.kube.kind import KindState
from ktop.monitor.picture import Picture
from ktop.report import health, units
from ktop.report.gpu_source import gpu_source_in_words
from ktop.report.health import Gap
from ktop.report.pages.kept import add_kept_history
from ktop.report.sheet import Page, Scene, Sheet
from ktop.report.text import Line, Span

_COST_OF_FEW_NAMESPACES = "what other namespaces run, hold or wait for may be missing"
_MOST_MALFORMED = 50


def access_page(scene: Scene, advise: bool = True, every_kind: bool = False) -> Sheet:
    picture = scene.picture
    page = Page(scene.width)
    if gaps := health.unseen(picture):
        page.heading("What ktop cannot see, and what that costs")
        _add_gaps(page, picture, gaps)
        if advise and picture.origin.mode == "live":
            page.say("`ktop doctor` prints the read-only rights that would give the rest.", "dim")
        if picture.origin.mode == "dump":
            page.say(f"For a full dump: {health.dump_command(picture)}", "dim")
    else:
        page.heading("ktop can read all that it needs")
    if paragraphs := gpu_source_in_words(picture, scene.now):
        page.heading("GPU use")
        for text, role in paragraphs:
            page.say(text, role)
    if picture.malformed:
        page.heading("Skipped as malformed")
        for fault in picture.malformed[:_MOST_MALFORMED]:
            page.paragraph([(fault, "")], indent=2)
    add_kept_history(page, scene)
    _add_what_is_read(page, picture, every_kind)
    return page.sheet("access")


def _add_gaps(page: Page, picture: Picture, gaps: Sequence[Gap]) -> None:
    """Kinds that are readable in the same few namespaces share one paragraph."""
    readable_in: dict[tuple[str, ...], list[str]] = defaultdict(list)
    unreadable = []
    for gap in gaps:
        state = picture.states[gap.kind]
        if state.has_data and state.namespaces:
            readable_in[state.namespaces].append(gap.kind.key)
        else:
            unreadable.append(gap)
    for namespaces, keys in readable_in.items():
        outside = f"Outside {units.first_few(namespaces, most=5)}"
        page.paragraph(_gap_line(outside, ", ".join(keys), _COST_OF_FEW_NAMESPACES), indent=2)
    for gap in unreadable:
        page.paragraph(_gap_line(gap.kind.key, gap.reason, gap.kind.gives), indent=2)


def _gap_line(subject: str, detail: str, cost: str) -> Line:
    return [(subject, "warn"), (f" ({detail}): ", "dim"), (cost, "")]


def _add_what_is_read(page: Page, picture: Picture, every_kind: bool) -> None:
    """Unless `every_kind` is set, those with nothing to remark are only counted."""
    read = {kind: state for kind, state in picture.states.items() if kind.access == "watch" and health.is_read(state)}
    usual = [] if every_kind else [kind for kind, state in read.items() if _is_usual(state)]
    rows = [health.kind_row(picture, kind, _freshness(state)) for kind, state in read.items() if kind not in usual]
    page.heading("Read")
    if rows or every_kind:
        page.table(["KIND", ">OBJECTS", "STATE"], rows)
    if usual:
        kinds = units.counted(len(usual), "other kind" if rows else "kind")
        objects = units.counted(sum(picture.counts.get(kind, 0) for kind in usual), "object")
        page.say(f"Current: {objects} of {kinds}. `ktop doctor | less` lists each kind.", "dim")


def _is_usual(state: KindState) -> bool:
    return state.phase != "stale" and not state.polled and not state.namespaces


def _freshness(state: KindState) -> Span:
    if state.phase == "stale":
        return f"stale: {state.reason}", "bad"
    if state.polled:
        return "polled: it may be listed, not watched", "dim"
    return "current", "dim"
