"""The jobs that hold what a waiting job needs, and whether they will give it back."""

from ktop.model.holders import Holding
from ktop.model.job import Job
from ktop.model.reasons import NoNode, QuotaInUse, Reason
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.reasons.words import Wait

UNSEEN_WORK = "work that you cannot see"
_MOST_NAMED = 2


def holding_in_words(picture: Picture, holding: Holding, now: float) -> str:
    """What to say beside a holder's name."""
    notes = [units.amount(holding.resource, holding.amount)]
    if view := picture.jobs.get(holding.uid):
        if view.job.user:
            notes.append(view.job.user)
        notes.append(_state_of_holder(view.job, holding, now))
    return ", ".join(notes)


def _state_of_holder(job: Job, holding: Holding, now: float) -> str:
    if job.ends is False:
        return "a service"
    if job.trouble:
        return job.trouble
    if job.state == "finished":
        return "finished"
    if job.state == "waiting":
        return "cannot run" if holding.stays else "not running yet"
    if job.state == "partial" and job.together and holding.stays:
        return "waits for its other pods"
    return f"{units.age(now - job.since)} so far"


def held_by(wait: Wait) -> str:
    holders = wait.finding.holders
    described = [
        f"{wait.name_of(holding.uid)} ({holding_in_words(wait.picture, holding, wait.now)})"
        for holding in holders.largest[:_MOST_NAMED]
    ]
    if described:
        names = units.listed(described, holders.count)
        return f"Held by {names}, and by {UNSEEN_WORK}." if holders.unseen else f"Held by {names}."
    if holders.unseen and wait.finding.evidence == "computed":
        return f"Held by {UNSEEN_WORK}, which may end."
    return ""


def whether_room_frees_up(wait: Wait) -> str:
    """Empty when there is no cause to doubt that it will."""
    if not _is_lack_of_room(wait.finding.reason):
        return ""
    if wait.finding.verdict == "stuck":
        return f"That will not change by itself: {_why_stuck(wait)}."
    if wait.finding.verdict == "starts" and (uids := _holders_that_need_not_end(wait)):
        return f"Its start may rest on {wait.names_of(uids)}, which need not end."
    return ""


def _is_lack_of_room(reason: Reason) -> bool:
    if isinstance(reason, NoNode):
        return reason.facts is not None and reason.facts.problem != "outage"
    return isinstance(reason, QuotaInUse)


def _holders_that_need_not_end(wait: Wait) -> list[str]:
    views = (wait.picture.jobs.get(holding.uid) for holding in wait.finding.holders.largest)
    return [view.job.uid for view in views if view and view.job.ends is None]


def _why_stuck(wait: Wait) -> str:
    if staying := wait.finding.holders.staying:
        names = [wait.name_of(holding.uid) for holding in staying[:_MOST_NAMED]]
        if len(staying) > _MOST_NAMED:
            names.append("others")  # The finding keeps only the largest, so their number is not known.
        return f"{units.listed(names)} will never give the room back"
    if blockers := wait.finding.blockers:
        return f"{wait.name_of(blockers[0])} gets the room first, and keeps it"
    return "its own pods fill the room"
