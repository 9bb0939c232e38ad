"""Where a queue stands under fair sharing, in words."""

from ktop.model.queues import FairShare, Queue
from ktop.monitor.picture import Picture
from ktop.report import units

_MEANINGS = {
    "borrowed": "the part of the shared quota that it borrows, divided by its weight of {weight}",
    "past-use": "what it has used lately, divided by its weight of {weight}",
    "deserved": "what it holds, as a part of what it deserves with a weight of {weight}",
}
_MOST_RIVALS_NAMED = 3


def share_of(fair: FairShare) -> str:
    return "?" if fair.share is None else units.short(fair.share)


def standing(picture: Picture, queue: Queue) -> str:
    """Empty where shares decide nothing."""
    fair = queue.fair_share
    if not fair:
        return ""
    meaning = _MEANINGS[fair.basis].format(weight=units.short(fair.weight))
    return units.sentences(f"Its share is {share_of(fair)}: {meaning}.", _who_goes_first(picture, queue, fair))


def standing_among_rivals(picture: Picture, queue: Queue) -> str:
    """For one of its jobs, to which the share matters only if another queue goes first."""
    fair = queue.fair_share
    if not fair or not (rivals := _who_goes_first(picture, queue, fair)):
        return ""
    return f"{queue.key.title} has a share of {share_of(fair)} and a weight of {units.short(fair.weight)}. {rivals}"


def _who_goes_first(picture: Picture, queue: Queue, fair: FairShare) -> str:
    """Of the queues beside it, those with a lower share and a job that waits."""
    if fair.share is None:
        return ""
    rivals = []
    for other in picture.queues.values():
        is_rival = other.parent == queue.parent and other.key.system == queue.key.system and other.jobs.waiting
        theirs = other.fair_share
        if is_rival and theirs and theirs.share is not None and theirs.share < fair.share:
            rivals.append((theirs.share, f"{other.key.title} ({share_of(theirs)})"))
    names = [name for _, name in sorted(rivals)]
    return f"A lower share goes first: {units.first_few(names, _MOST_RIVALS_NAMED)}." if names else ""
