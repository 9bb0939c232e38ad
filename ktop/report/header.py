"""The lines at the top of the screen, and the terminal's title."""

from ktop.monitor.replay import FileSession
from ktop.report import health, units
from ktop.report.sheet import Scene
from ktop.report.text import Line, as_text, joined, width_of

_LEAST_GAP = 2
_WIDTH_FOR_PROGRESS = 100
_HEIGHT_FOR_MINOR_WARNINGS = 20


def header(scene: Scene, player: FileSession | None) -> Line:
    """Where and when on the left, and the counts on the right. The longest form that fits is used."""
    dated, undated = (_mode(scene, player, with_date) for with_date in (True, False))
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
    ]
    for place, counts in forms:
        left: Line = [(" ktop ", "accent"), *place]
        gap = scene.width - width_of([*left, *counts]) - 1
        if gap >= _LEAST_GAP:
            break
    return [*left, (" " * max(1, gap), ""), *counts]


def _mode(scene: Scene, player: FileSession | None, with_date: bool) -> Line:
    picture = scene.picture
    if scene.answers.what_if and not picture.stale:
        return [("not real", "warn")]
    if player:
        return _replay_mode(scene, player, with_date)
    if picture.origin.mode == "dump":
        return [("dump of ", "warn"), (units.clock(scene.now), "")]
    if picture.stale:
        return [("STALE", "bad")]
    time_of_day = units.clock(scene.now, scene.now)
    if picture.has_jobs:
        return [("live ", "good"), (time_of_day, "")]
    return [("loading ", "accent"), (time_of_day, "")]


def _replay_mode(scene: Scene, player: FileSession, with_date: bool) -> Line:
    if scene.now >= player.end:
        pace = "ended"
    elif player.paused:
        pace = "paused"
    else:
        pace = f"{player.speed:g}×"
    clock = units.clock(scene.now, None if with_date else scene.now)
    line: Line = [("replay ", "warn"), (clock, ""), (f" {pace}", "warn")]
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
