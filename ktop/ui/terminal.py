"""What Textual leaves to the application: titles, notifications and signals."""

import contextlib
import os
import signal
import termios
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from ktop.report.text import safe

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"
# Mouse reporting off, cursor on, and back to the ordinary screen.
_RESET = b"\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?2004l\x1b[<u\x1b[?25h\x1b[?1049l"
_EXIT_DEADLINE = 0.7


def title_sequence(text: str) -> str:
    return f"\x1b]2;{safe(text)}\x07"


def notification_sequence(text: str) -> str:
    """A bell, and a desktop notification. Both travel in the stream, so they cross SSH."""
    term = os.environ.get("TERM", "")
    if "VTE_VERSION" in os.environ or term.startswith("rxvt"):
        sequence = f"\x1b]777;notify;ktop;{safe(text)}\x07"
    else:
        sequence = f"\x1b]9;ktop: {safe(text)}\x07"
    if "TMUX" in os.environ or term.startswith(("tmux", "screen")):
        sequence = "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return f"\x07{sequence}"


@contextlib.contextmanager
def exiting_on_signals(ask_to_exit: Callable[[int], None], last_words: Callable[[], None]) -> Iterator[None]:
    """A dead or stalled terminal can block the orderly exit, so a deadline stands behind it."""
    modes = termios.tcgetattr(0)

    def give_up(number: int) -> None:
        last_words()
        with contextlib.suppress(OSError, termios.error):
            termios.tcsetattr(0, termios.TCSANOW, modes)
            terminal = os.open(os.ttyname(0), os.O_WRONLY | os.O_NONBLOCK)
            os.write(terminal, _RESET + RESTORE_TITLE.encode())
        os._exit(128 + number)

    def on_signal(number: int, frame: FrameType | None) -> None:
        deadline = threading.Timer(_EXIT_DEADLINE, give_up, [number])
        deadline.daemon = True
        deadline.start()
        ask_to_exit(128 + number)

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
