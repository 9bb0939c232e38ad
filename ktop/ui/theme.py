"""ktop's own colours, and the choice of a theme to start with."""

import os
from collections.abc import Container

from textual.theme import Theme

KTOP_THEME = Theme(
    "ktop",
    primary="#4c9be8",
    secondary="#b07ce8",
    accent="#c9c45a",
    success="#3fae6f",
    warning="#e8963c",
    error="#ee5566",
    foreground="#d8dee9",
    background="#11151c",
    surface="#171c26",
    panel="#232a38",
)
KTOP_LIGHT_THEME = Theme(
    "ktop-light",
    primary="#1f7ae0",
    secondary="#9a4fe8",
    accent="#b59a00",
    success="#1a9e55",
    warning="#e87a0c",
    error="#e0263c",
    foreground="#1c2230",
    background="#fcfcfd",
    surface="#f1f3f7",
    panel="#e2e6ee",
    dark=False,
    # Textual's own choices are so dark that a bar's colours look alike.
    variables={"text-success": "#12843f", "text-accent": "#8f7a00", "text-warning": "#c85a00"},
)


def wants_no_colour() -> bool:
    return "NO_COLOR" in os.environ


def _has_many_colours() -> bool:
    if os.environ.get("COLORTERM") in ("truecolor", "24bit"):
        return True
    return os.environ.get("TERM", "").endswith(("256color", "kitty", "direct"))


def opening_theme(wanted: str, available: Container[str]) -> str:
    if wanted in available:
        return wanted
    if wants_no_colour() or not _has_many_colours():
        return "ansi-dark"
    return KTOP_THEME.name
