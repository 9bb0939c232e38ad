"""The README's animation: the real app on the demo, with a caption for each key.

usage: python -m screenshots.make tour
"""

from typing import NamedTuple

from screenshots import svg
from tests.lab.screen import screen

SIZE = 100, 28


class Step(NamedTuple):
    keys: tuple[str, ...]
    label: str
    caption: str
    shows: str
    """Text that must be on the screen, so that no caption outlives what it describes."""
    seconds: float


STEPS = (
    Step((), "ktop", "Who waits, and why: enough GPUs are free, but no one rack has them.", "It then starts now", 5),
    Step(("slash", *"notebook", "enter"), "/notebook", "The job in the way does nothing with its GPUs.", "idle for", 3),
    Step(("escape", "g", "w"), "esc g w", "What would start the waiting job? ktop tried each.", "(kim): starts now", 3),
    Step(("enter",), "enter", "Without the notebook it starts at once. Nothing was written.", "was: stuck", 3.5),
    Step(("escape", "o"), "esc o", "Back to what is real: the free GPUs of each block and rack.", "20 H100", 4),
)


def _caption(step: Step, colours) -> list[svg.Row]:
    text = svg.Look(colours.foreground, colours.background, bold=True)
    key = svg.Look(colours.background, colours.primary, bold=True)
    return [(), ((" ", text), (f" {step.label} ", key), (f"  {step.caption}", text))]


async def frames() -> list[svg.Frame]:
    made = []
    async with screen("--demo", size=SIZE) as ui:
        await ui.press("space")
        for step in STEPS:
            await ui.press(*step.keys)
            await ui.see(step.shows)
            made.append(svg.Frame(svg.rows_of(ui.app) + _caption(step, ui.app.current_theme), step.seconds))
    return made
