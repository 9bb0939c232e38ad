"""The lines above and below every view, and the help, which is built from the real bindings."""

from collections.abc import Iterable, Mapping

from textual.binding import ActiveBinding, Binding
from textual.keys import format_key

from ktop.monitor.replay import FileSession
from ktop.report import charts, health, units
from ktop.report.sheet import Page, Scene, Sheet
from ktop.report.text import Line, fit, joined, styled, width_of

_KEY_NAMES = {
    "enter": "enter",
    "escape": "esc",
    "pagedown": "pgdn",
    "pageup": "pgup",
    "up": "up",
    "down": "down",
    "left": "left",
    "right": "right",
}
_FIRST_HINTS = ("enter", "slash", "l", "space", "x", "p", "m", "exclamation_mark", "escape")
_OUTLOOKS = (
    ("in ~12m", "It starts once running work ends; this is the estimate."),
    ("will start", "The same, with nothing to base an estimate on."),
    ("3rd in line", "ktop may not read the quota, but knows the place."),
    ("stuck", "It would fit, but what is in its way never leaves."),
    ("blocked", "Someone must act: its queue is missing or held, or it is suspended."),
    ("never fits", "It cannot start even in an empty cluster."),
    ("in trouble", "It holds room and does no work."),
)


def header(scene: Scene, player: FileSession | None) -> Line:
    picture, now, width = scene.picture, scene.now, scene.width
    if player:
        pace = "ended" if now >= player.end else "paused" if player.paused else f"{player.speed:g}×"
        done = (now - player.start) / max(1, player.end - player.start)
        mode: Line = [
            ("replay ", "warn"),
            (units.clock(now), ""),
            (f" {pace}", "warn"),
            (f" {done:.0%}" * (width >= 100), "dim"),
        ]
    elif picture.origin.mode == "dump":
        mode = [("dump of ", "warn"), (units.clock(now), "")]
    elif picture.stale:
        mode = [("STALE", "bad")]
    else:
        mode = [("live ", "good") if picture.has_jobs else ("loading ", "accent"), (units.clock(now, now), "")]
    place = styled([picture.origin.label], "strong") + styled(
        [scene.lens.namespace or health.visible_namespaces(picture)]
    )
    counts = [health.totals(scene, roomy) for roomy in (True, False)]
    for where, right in ((place, counts[0]), (place, counts[1]), (place[:1], counts[1]), ([], counts[1])):
        left: Line = [(" ktop ", "accent"), *joined(where, " · "), (" · " * bool(where), "dim"), *mode]
        if (spare := width - width_of([*left, *right]) - 1) >= 1:
            break
    return [*left, (" " * max(1, spare), ""), *right]


def key_name(key: str) -> str:
    return _KEY_NAMES.get(key) or (key if "+" in key else format_key(key))


def _by_action(active: Mapping[str, ActiveBinding]) -> Iterable[list[Binding]]:
    by_action: dict[str, list[Binding]] = {}
    for entry in active.values():
        if (
            entry.enabled
            and entry.binding.description
            and not entry.binding.system
            and "super" not in entry.binding.key
        ):
            by_action.setdefault(entry.binding.action, []).append(entry.binding)
    return by_action.values()


def hints(active: Mapping[str, ActiveBinding], width: int) -> Line:
    """As many as fit, and always the way to the help."""
    shown = [bindings[0] for bindings in _by_action(active) if bindings[0].show]
    shown.sort(
        key=lambda binding: _FIRST_HINTS.index(binding.key) if binding.key in _FIRST_HINTS else len(_FIRST_HINTS)
    )
    parts: dict[str, Line] = {
        b.action: [(f" {key_name(b.key)} ", "accent"), (f"{b.description} ", "dim")] for b in shown
    }
    last = [span for action in ("help", "leave") for span in parts.pop(action, [])]
    line: Line = []
    for part in parts.values():
        line += part if width_of([*line, *part, *last]) <= width else []
    return line + last


def help_sheet(active: Mapping[str, ActiveBinding], width: int) -> Sheet:
    page = Page(width)
    entries: list[Line] = [
        [
            (f"{' '.join(key_name(b.key) for b in bindings):<12} ", "accent"),
            (bindings[0].tooltip or bindings[0].description, ""),
        ]
        for bindings in _by_action(active)
    ]
    columns = max(1, width // 38)
    height = -(-len(entries) // columns)
    for row in range(height):
        page.row([span for entry in entries[row::height] for span in fit(entry, width // columns)])
    page.heading("Bars")
    page.paragraph(joined(((f"{glyph} {meaning}", "") for glyph, meaning in charts.LEGEND), "   "))
    page.say(
        (
            "A bar shows the tightest flavor. 22/16 +6 is 22 used of a quota of 16, 6 borrowed. `pods!` names "
            "another resource that is refusing jobs. USE and LINE chart the last half hour."
        ),
        "dim",
    )
    page.heading("Outlooks")
    for word, meaning in _OUTLOOKS:
        page.paragraph([(f"{word:<13}", "accent"), (meaning, "")], indent=13)
    return page.sheet("help")
