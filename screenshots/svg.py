"""Draws the app's screen as SVG: a still, or frames that CSS shows in turn. Neither has a script or fetches a font."""

import itertools
import re
from html import escape
from typing import NamedTuple

from rich.cells import cell_len
from rich.color import blend_rgb
from rich.style import Style

# A character's cell, in pixels. These fonts fill it at 15px, so that frames and bars have no gaps.
CELL_WIDTH, CELL_HEIGHT, BASELINE = 9, 18, 14
FONT = "font-size:15px;font-family:'DejaVu Sans Mono',Menlo,Consolas,monospace"
MARGIN = 10
# Viewers disagree about runs of spaces, so text is placed again after each.
_PHRASE = re.compile(r"\S+(?: \S+)*")


class Look(NamedTuple):
    colour: str
    background: str
    bold: bool = False


Row = tuple[tuple[str, Look], ...]


class Frame(NamedTuple):
    rows: list[Row]
    seconds: float


def _look(style: Style, theme) -> Look:
    colour = style.color.get_truecolor(theme) if style.color else theme.foreground_color
    background = style.bgcolor.get_truecolor(theme, foreground=False) if style.bgcolor else theme.background_color
    if style.reverse:
        colour, background = background, colour
    if style.dim:
        colour = blend_rgb(colour, background, 0.4)
    return Look(colour.hex, background.hex, bool(style.bold))


def rows_of(app) -> list[Row]:
    return [
        tuple((segment.text, _look(segment.style or Style(), app.ansi_theme)) for segment in strip.simplify())
        for strip in app.screen._compositor.render_strips()
    ]


def _commonest_background(rows: list[Row]) -> str:
    cells = [look.background for row in rows for text, look in row for _ in text]
    return max(sorted(set(cells)), key=cells.count)


def _draw_row(row: Row, page_colour: str) -> str:
    backgrounds, phrases, x = [], [], 0
    for text, look in row:
        width = cell_len(text) * CELL_WIDTH
        if look.background != page_colour:
            backgrounds.append(f'<rect x="{x}" width="{width}" height="{CELL_HEIGHT}" fill="{look.background}"/>')
        weight = ' font-weight="bold"' if look.bold else ""
        for phrase in _PHRASE.finditer(text):
            left, length = x + cell_len(text[: phrase.start()]) * CELL_WIDTH, cell_len(phrase[0]) * CELL_WIDTH
            place = f'x="{left}" y="{BASELINE}" textLength="{length}" lengthAdjust="spacingAndGlyphs"'
            phrases.append(f'<text {place} fill="{look.colour}"{weight}>{escape(phrase[0], quote=False)}</text>')
        x += width
    return "".join(backgrounds + phrases)


def _turns(frames: list[Frame]) -> str:
    """A viewer that plays no animation, or is asked not to, shows the first frame."""
    times = [0, *itertools.accumulate(frame.seconds for frame in frames)]
    rules = []
    for number, (start, end) in enumerate(itertools.pairwise(time / times[-1] for time in times)):
        steps = {"0.0%": 0, f"{start:.1%}": 1, f"{end:.1%}": 0, "100.0%": 0}
        keyframes = "".join(f"{time}{{opacity:{opacity}}}" for time, opacity in steps.items())
        rules.append(f"@keyframes turn{number}{{{keyframes}}}")
        rules.append(f"#frame{number}{{animation:turn{number} {times[-1]:g}s step-end infinite}}")
    rules.append("@media (prefers-reduced-motion:reduce){g{animation:none!important}}")
    return "\n".join(rules)


def animation(frames: list[Frame]) -> str:
    """A row is drawn once, however many frames have it."""
    first = frames[0].rows
    page_colour = _commonest_background(first)
    width = sum(cell_len(text) for text, _ in first[0]) * CELL_WIDTH + 2 * MARGIN
    height = len(first) * CELL_HEIGHT + 2 * MARGIN
    distinct = dict.fromkeys(row for frame in frames for row in frame.rows)
    ids = {row: f"row{number}" for number, row in enumerate(distinct)}
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<style>text{{{FONT}}}rect{{shape-rendering:crispEdges}}</style>",
        f"<style>{_turns(frames)}</style>" if len(frames) > 1 else "",
        f'<rect width="{width}" height="{height}" rx="6" fill="{page_colour}"/>',
        "<defs>",
        *(f'<g id="{name}">{_draw_row(row, page_colour)}</g>' for row, name in ids.items()),
        "</defs>",
    ]
    for number, frame in enumerate(frames):
        uses = "".join(f'<use href="#{ids[row]}" y="{at * CELL_HEIGHT}"/>' for at, row in enumerate(frame.rows))
        shown = f'opacity="{int(number == 0)}" transform="translate({MARGIN} {MARGIN})"'
        lines.append(f'<g id="frame{number}" {shown}>{uses}</g>')
    return "\n".join([*filter(None, lines), "</svg>\n"])


def still(rows: list[Row]) -> str:
    return animation([Frame(rows, 0)])
