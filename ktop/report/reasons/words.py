"""What the wording of a reason is given, and what it gives back."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.names import actor_of, name_of


class Words(NamedTuple):
    brief: str
    """For the WHY column."""
    full: str
    """Whole sentences, or none if the finding's doubt says it all."""

    def followed_by(self, sentence: str | None) -> "Words":
        return Words(self.brief, units.sentences(self.full, sentence or ""))


class Wait(NamedTuple):
    """A waiting job, with the finding that is to be put into words."""

    picture: Picture
    view: JobView
    finding: Finding
    now: float

    @property
    def job(self) -> Job:
        return self.view.job

    @property
    def queue(self) -> str:
        return self.finding.queue

    @property
    def actor(self) -> str:
        return actor_of(self.picture, self.finding.system)

    def name_of(self, uid: str) -> str:
        return name_of(self.picture, uid, beside=self.job)

    def names_of(self, uids: Sequence[str]) -> str:
        """The first two by name, and the rest as a count."""
        return units.listed(map(self.name_of, uids[:2]), len(uids))


class WaitTerms:
    """The `Terms` in which a system words its own reason."""

    label = staticmethod(units.label)
    number = staticmethod(units.number)
    amount = staticmethod(units.amount)
    counted = staticmethod(units.counted)
    listed = staticmethod(units.listed)

    def __init__(self, wait: Wait) -> None:
        self._wait = wait
        self.queue = wait.queue
        self.holder_count = wait.finding.holders.count

    @property
    def holders(self) -> str:
        largest = self._wait.finding.holders.largest[:2]
        return units.listed((self._wait.name_of(holding.uid) for holding in largest), self.holder_count)
