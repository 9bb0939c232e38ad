"""The words for a job that its pod group holds back."""

from typing import ClassVar

from ktop.model.reasons import Cause, ReasonWithFigures, Terms
from ktop.model.wording import Phrase, Wording

WORDING = Wording(title="Pod groups")
FURTHER_RULES = Phrase("its pod group's topology constraint or parent group")


class TooFewPods(ReasonWithFigures):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "too-few-pods"
    stops_its_pods: ClassVar[bool] = True
    group: str
    minimum: int
    pods: int
    has_succeeded_pods: bool

    def brief(self, terms: Terms) -> str:
        return f"gang needs {self.minimum} pods, has {self.pods}"

    def explanation(self, terms: Terms) -> str:
        ended = " Pods that have succeeded no longer count." if self.has_succeeded_pods else ""
        return (
            f"Pod group `{self.group}` is placed only once it has {self.minimum} pods, and it runs only {self.pods} "
            f"at a time.{ended} Add pods to the group, or lower its minimum."
        )


class AwaitsPods(ReasonWithFigures):
    cause: ClassVar[Cause] = "behind"
    cause_detail: ClassVar[str | None] = "gang"
    group: str
    minimum: int
    created: int
    other_jobs: tuple[str, ...] = ()
    """The names of those that have yet to create theirs."""

    def brief(self, terms: Terms) -> str:
        return f"gang has {self.created} of {self.minimum} pods"

    def explanation(self, terms: Terms) -> str:
        others = f" It waits for those of {terms.listed(self.other_jobs)}." if self.other_jobs else ""
        return (
            f"Pod group `{self.group}` is placed only once it has {self.minimum} pods, and it has {self.created} "
            f"so far.{others}"
        )


class LacksMinResources(ReasonWithFigures):
    cause: ClassVar[Cause] = "nodes"
    cause_detail: ClassVar[str | None] = "min-resources"
    group: str
    resource: str
    need: int
    room: int
    is_all_there_is: bool
    """`room` is what the nodes have, and not what is free."""

    @property
    def is_lack_of_room(self) -> bool:
        return not self.is_all_there_is

    def brief(self, terms: Terms) -> str:
        return f"gang needs {terms.amount(self.resource, self.need)} free"

    def explanation(self, terms: Terms) -> str:
        room = f"{terms.number(self.resource, self.room)} {'in all' if self.is_all_there_is else 'free'}"
        return (
            f"Pod group `{self.group}` is placed only while {terms.amount(self.resource, self.need)} is free "
            f"(its minResources), and the nodes have {room}."
        )
