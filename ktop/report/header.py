"""The lines at the top of the screen, and the terminal's title."""

from ktop.monitor.replay import FileSession
from ktop.report import health, units
from ktop.report.sheet import Scene
from ktop.report.text import Line, Span, as_text, joined, width_of

_LEAST_GAP = 2
_WIDTH_FOR_PROGRESS = 100
_HEIGHT_FOR_MINOR_WARNINGS = 20


def header(scene: Scene, player: FileSession | None) -> Line:
    """Where and when on the left, and the counts on the right. The longest form that fits is used."""
    dated = _mode(scene, player, units.clock(scene.now))
    undated = _mode(scene, player, units.clock(scene.now, scene.now))
    untimed = _mode(scene, player, "")
    if not player:  # A dump is nothing without its date, and what is live needs none.
        dated = undated = dated if scene.picture.origin.mode == "dump" else undated
    cluster: Line = [(scene.picture.origin.label, "strong"), (" · ", "dim")]
    namespaces: Line = [(scene.lens.namespace or health.visible_namespaces(scene.picture), ""), (" · ", "dim")]
    long_counts = health.totals(scene, roomy=True)
    short_counts = health.totals(scene, roomy=False)
    forms = [
        (cluster + namespaces + dated, long_counts),
        (cluster + namespaces + undated, long_counts),
        (cluster + namespaces + undated, short_counts),
        (cluster + undated, short_counts),
        (undated, short_counts),
        (untimed, short_counts),
    ]
    for place, counts in forms:
        left: Line = [(" ktop ", "accent"), *place]
        gap = scene.width - width_of([*left, *counts]) - 1
        if gap >= _LEAST_GAP:
            break
    return [*left, (" " * max(1, gap), ""), *counts]


def _mode(scene: Scene, player: FileSession | None, clock: str) -> Line:
    picture = scene.picture
    if scene.answers.what_if and not picture.stale:
        return [("not real", "warn")]
    if player:
        return _replay_mode(scene, player, clock)
    if picture.origin.mode == "dump":
        return _timed(("dump of" if clock else "dump", "warn"), clock)
    if picture.stale:
        return [("STALE", "bad")]
    return _timed(("live", "good") if picture.has_jobs else ("loading", "accent"), clock)


def _timed(word: Span, clock: str) -> Line:
    return [word, (f" {clock}", "")] if clock else [word]


def _replay_mode(scene: Scene, player: FileSession, clock: str) -> Line:
    if scene.now >= player.end:
        pace = "ended"
    elif player.paused:
        pace = "paused"
    else:
        pace = f"{player.speed:g}×"
    line: Line = [*_timed(("replay", "warn"), clock), (f" {pace}", "warn")]
    if scene.width >= _WIDTH_FOR_PROGRESS:
        progress = (scene.now - player.start) / max(1, player.end - player.start)
        line.append((f" {progress:.0%}", "dim"))
    return line


def warning_line(scene: Scene, terminal_height: int) -> Line:
    """Empty when there is nothing to warn of. A short terminal spares no line for minor warnings."""
    warnings = health.warnings(scene.picture, scene.now)
    if not warnings:
        return []
    _, most_urgent_role = warnings[0]
    if most_urgent_role == "dim" and terminal_height < _HEIGHT_FOR_MINOR_WARNINGS:
        return []
    return [(" ", ""), *joined(warnings, " · "), (" (i: details)", "dim")]


def terminal_title(scene: Scene) -> str:
    title = "ktop"
    if counts := as_text(health.totals(scene, roomy=True)):
        title += f": {counts}"
    if scene.answers.what_if:
        title += " (what if)"
    if scene.picture.stale:
        title += " (STALE)"
    return title
