"""States that were saved along a recording, so that a seek reads only from the nearest one before it."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

from ktop.monitor.playhead import Playhead
from ktop.monitor.saved_state import CannotSaveError, SavedState

log = logging.getLogger(__name__)

MOST_REFERENCES = 8_000_000
"""In all checkpoints together. Past it, every other one is dropped."""
# At this rate, saving adds at most about a quarter to the time of reading.
_REFERENCES_SAVED_PER_MOMENT = 25
_FEWEST_MOMENTS_APART = 100


class _Checkpoint(NamedTuple):
    time: float
    playhead: SavedState[Playhead]


class Checkpoints:
    """They are taken only of a playhead that has done nothing but read, and never of the one that is on screen.

    That one is judged and estimated whenever the screen has time, which would leave its mark on every later seek.
    """

    def __init__(self, new_playhead: Callable[[], Playhead]) -> None:
        self._new_playhead = new_playhead
        self._saved: list[_Checkpoint] = []
        self._stretch = 1
        """How many times further apart they are than they would be with memory to spare."""
        self._next_due: float = _FEWEST_MOMENTS_APART

    @property
    def references(self) -> int:
        return sum(checkpoint.playhead.size for checkpoint in self._saved)

    def playhead_at(self, target: float) -> Playhead:
        """A new one, in the state that reading from the start leads to. If the recorder was loading, it is later."""
        playhead = self._last_before(target)
        self._read(playhead, target)
        while playhead.monitor.loading and (moment := playhead.peek()):
            self._read(playhead, moment.time)
        playhead.wait_until(target)
        return playhead

    def keep_up_with(self, playing: Playhead) -> None:
        """Reads again what has been played since the last checkpoint, once that is enough for another."""
        if playing.moments_read < self._next_due:
            return
        playhead = self._last_before(math.inf)
        for _ in playhead.reading_to(math.inf):
            if playhead.moments_read >= self._next_due:
                self._save(playhead)
            if playing.moments_read < self._next_due:
                return
        self._next_due = math.inf

    def _last_before(self, target: float) -> Playhead:
        earlier = [checkpoint for checkpoint in self._saved if checkpoint.time <= target]
        return earlier[-1].playhead.restored() if earlier else self._new_playhead()

    def _read(self, playhead: Playhead, target: float) -> None:
        for _ in playhead.reading_to(target):
            if playhead.moments_read >= self._next_due:
                self._save(playhead)

    def _save(self, playhead: Playhead) -> None:
        try:
            saved = SavedState(playhead)
        except CannotSaveError as error:
            # Seeking is then slower, and still right.
            log.info("no checkpoint: %s", error)
            self._next_due = 2 * playhead.moments_read
            return
        self._saved.append(_Checkpoint(playhead.clock, saved))
        while self.references > MOST_REFERENCES and len(self._saved) > 1:
            del self._saved[-2::-2]
            self._stretch *= 2
        apart = max(_FEWEST_MOMENTS_APART, saved.size // _REFERENCES_SAVED_PER_MOMENT)
        self._next_due = playhead.moments_read + self._stretch * apart
