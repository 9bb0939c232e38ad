"""The nodes' own words. What is said about their room is in `report`, since any system may find that out."""

from ktop.model.wording import Phrase, Wording

WORDING = Wording(
    title="Nodes", actor="the scheduler", passed="started", message=lambda job: job.scale_up or job.unschedulable
)
ADDED_TOLERATIONS = Phrase("whether admission gives its pods the tolerations that it gave others")
SHARED_DEVICES = Phrase("shared or dynamically allocated devices")
OTHER_NAMESPACES = Phrase("other namespaces' pods")


def other_scheduler(name: str) -> Phrase:
    return Phrase(f"the scheduler {name}")
