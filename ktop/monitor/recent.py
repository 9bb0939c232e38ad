"""The newest few observations of something, in whatever order they arrive."""

from bisect import insort
from typing import NamedTuple


class Observation(NamedTuple):
    time: float
    uid: str
    value: float = 0


class Recent(list[Observation]):
    """Oldest first."""

    def __init__(self, keep: int) -> None:
        self._keep = keep

    def add(self, observation: Observation) -> bool:
        """Returns whether it is news."""
        is_too_old = len(self) >= self._keep and observation.time < self[0].time
        if is_too_old or observation in self:
            return False
        insort(self, observation)
        del self[: -self._keep]
        return True
