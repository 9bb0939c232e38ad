"""Makes every screenshot again, from the real app.

usage: python -m screenshots.make
"""

import asyncio
import contextlib
import os
import re
import tempfile
import time
from pathlib import Path

from tests.lab.screen import screen
from tests.screen import scenes

HERE = Path(__file__).parent
DEMO = "--demo", "--me", "ana"
# Five minutes into the demo, there is a history to chart and to estimate from.
LATER = ["right_square_bracket"] * 5


async def shoot(name, arguments, size, keys=()):
    async with screen(*arguments, size=size) as ui:
        await ui.press(*keys)
        svg = ui.app.export_screenshot()
    # A picture in a README fetches no fonts, and some viewers drop leading spaces unless told not to.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("<svg ", '<svg xml:space="preserve" ', 1)
    (HERE / f"{name}.svg").write_text(svg.replace("Fira Code,", "'DejaVu Sans Mono', Menlo, Consolas,"))


async def main():
    await shoot("overview", DEMO, (160, 42), [*LATER, "2", "j"])
    await shoot("problems", DEMO, (100, 22), [*LATER, "p"])
    await shoot("queue", DEMO, (110, 44), [*LATER, "colon", *"vision", "enter", "d"])
    await shoot("what-if", DEMO, (130, 38), [*LATER, "2", "slash", *"chat", "enter", "w", "enter", "slash", "escape"])
    await shoot("users", DEMO, (110, 20), [*LATER, "right_square_bracket", "u"])
    await shoot("topology", ("-f", scenes.racks().dump(Path("racks.json"))), (130, 36), ["o", "j", "enter"])
    scenes.crowded().dump(Path("lab.json"))
    await shoot("crowded-80x24", ("-f", "lab.json", "--me", "pia"), (80, 24))


if __name__ == "__main__":
    os.environ |= {"COLORTERM": "truecolor", "TZ": "UTC"}
    time.tzset()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        asyncio.run(main())
