"""Lets a key go first. Python's threads take turns, so the screen would otherwise run at under half its speed.

There is one interpreter lock in a process, and so one right of way.
"""

import threading
import time

# A terminal that has stalled must not stop the monitor.
_LONGEST_CLAIM_SECONDS = 0.05
_released = threading.Event()
_released.set()
_claimed_until = 0.0


def claim() -> None:
    """For the screen's thread."""
    global _claimed_until
    _claimed_until = time.monotonic() + _LONGEST_CLAIM_SECONDS
    _released.clear()


def release() -> None:
    _released.set()


def give_way() -> None:
    """For the monitor's thread, between small pieces of long work."""
    if not _released.is_set():
        _released.wait(_claimed_until - time.monotonic())
