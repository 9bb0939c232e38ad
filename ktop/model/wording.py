"""How a system lends its own words to `report`. Rules pass a Phrase along, and never look inside one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NewType

from ktop.kube.meta import Message
from ktop.model.job import Job

Phrase = NewType("Phrase", str)
"""A few words of English. Only a system's wording.py makes one."""


@dataclass(frozen=True)
class Wording:
    title: str
    """The system's name in a sentence, such as Kueue."""
    actor: str = ""
    """Who must act for a job to pass it, if that is not the title: "Nothing is in its way; ... has yet to act"."""
    passed: str = "admitted"
    """What it does to a job that passes: "nothing has been ... for 14m"."""
    message: Callable[[Job], Message | None] = lambda job: None
    """Its last message about a job, for a system that has no object of its own to carry one."""
    preemptions: Mapping[str, str] = field(default_factory=dict)
    """From a piece of its preemption message to the reason in plain words. The first piece that is found wins."""
    preempting: str = ""
    """A piece of its message about a waiting job, which shows that it has already preempted others for that job."""


def preemption_reason(wordings: Iterable[Wording], message: str) -> Phrase | None:
    """Only the system that wrote a preemption message knows what it means."""
    for wording in wordings:
        for piece, reason in wording.preemptions.items():
            if piece in message:
                return Phrase(reason)
    return None
