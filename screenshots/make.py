"""Makes the screenshots and the animation again, from the real app.

usage: python -m screenshots.make [NAME ...]     (default: all)
"""

import asyncio
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from screenshots import svg, tour
from tests.lab.screen import screen
from tests.screen import scenes

HERE = Path(__file__).parent
CROWDED = "lab.json"
THEMES = {"dark": "ktop", "light": "ktop-light"}
# Five minutes into the demo, there is a history to chart.
LATER = ("right_square_bracket",) * 5


class Shot(NamedTuple):
    size: tuple[int, int]
    shows: str
    """Text that must be on the screen, so that a key whose meaning has changed is noticed."""
    keys: tuple[str, ...] = ()
    theme: str = THEMES["dark"]
    arguments: tuple[str, ...] = ("--demo",)


SHOTS = {
    **{
        f"overview-{width}x{height}-{shade}": Shot((width, height), "A holder can", keys, theme)
        for width, height, keys in ((80, 24, ()), (120, 35, LATER), (200, 50, LATER))
        for shade, theme in THEMES.items()
    },
    "problems": Shot((100, 36), "did you mean", (*LATER, "p")),
    "queue": Shot((110, 44), "ClusterQueue", (*LATER, "colon", *"vision", "enter", "d")),
    "what-if": Shot((130, 38), "you stop vision/notebook", (*LATER, "w", *"notebook", "enter")),
    "users": Shot((110, 20), "IDLE", (*LATER, "u")),
    "topology": Shot((130, 36), "rack-1", ("o",)),
    "crowded-80x24": Shot((80, 24), "pia", arguments=("-f", CROWDED, "--me", "pia")),
}


async def draw(name: str) -> str:
    if name == "tour":
        return svg.animation(await tour.frames())
    shot = SHOTS[name]
    async with screen(*shot.arguments, "--theme", shot.theme, size=shot.size) as ui:
        await ui.press(*shot.keys)
        await ui.see(shot.shows)
        return svg.still(svg.rows_of(ui.app))


def main(wanted: list[str]) -> None:
    names = [*SHOTS, "tour"]
    if unknown := [name for name in wanted if name not in names]:
        sys.exit(f"There is no picture {unknown[0]}. Choose from: {', '.join(names)}.")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ |= {"COLORTERM": "truecolor", "TZ": "UTC"}
        time.tzset()
        scenes.crowded().dump(Path(CROWDED))
        for name in wanted or names:
            (HERE / f"{name}.svg").write_text(asyncio.run(draw(name)), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
