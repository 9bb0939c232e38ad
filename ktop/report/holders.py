"""The jobs that hold what a waiting job needs, and whether they will give it back."""

from collections.abc import Sequence

from ktop.kube.shape import requests_of
from ktop.model.holders import Holding
from ktop.model.job import Job
from ktop.monitor.advice import IdleHolder, idle_holders_for
from ktop.monitor.holdings import accelerator_resources, charges_of
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.gpu_use import idle_age, waiting_for_idle_gpus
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
        use = picture.gpu_use.get(holding.uid)
        if use and use.idle_gpus:
            notes.append(f"{use.idle_gpus} idle for {idle_age(use, now)}")
    return ", ".join(notes)


def _state_of_holder(job: Job, holding: Holding, now: float) -> str:
    if job.ends is False:
        return "a service"
    if job.trouble:
        return job.trouble
    if job.state == "finished":
        return "finished"
    if holding.stays and job.members.owner and job.members.owner.keeps_pods:
        return "keeps its pods when it ends"
    if job.state == "waiting":
        return "cannot run" if holding.stays else "not running yet"
    if job.state == "partial" and job.together and holding.stays:
        return "waits for its other pods"
    return f"{units.age(now - job.since)} so far"


def idle_first(wait: Wait, idle: Sequence[IdleHolder]) -> list[Holding]:
    """The finding's holders, led by these. A small holder is not among the finding's, and may still be idle."""
    named = {holding.uid: holding for holding in wait.finding.holders.largest}
    jobs = [holder.view.job for holder in idle]
    first = [named.pop(job.uid) if job.uid in named else _holding_of(job) for job in jobs]
    return [*first, *named.values()]


def _holding_of(job: Job) -> Holding:
    resource = accelerator_resources(job)[0]
    charged = sum(amount for charge, amount in charges_of(job).items() if charge.resource == resource)
    return Holding(job.uid, resource, amount=requests_of(job.live).get(resource) or charged, stays=job.stays())


def held_by(wait: Wait) -> str:
    """A report has this for every job, so it looks for idle GPUs only among the holders that the finding names."""
    idle = idle_holders_for(wait.picture, wait.view, among=(holding.uid for holding in wait.finding.holders.largest))
    return units.sentences(waiting_for_idle_gpus(wait.view.job, idle, wait.now), _held_by(wait, idle_first(wait, idle)))


def _held_by(wait: Wait, holdings: Sequence[Holding]) -> str:
    holders = wait.finding.holders
    described = [
        f"{wait.name_of(holding.uid)} ({holding_in_words(wait.picture, holding, wait.now)})"
        for holding in holdings[:_MOST_NAMED]
    ]
    if described:
        names = units.listed(described, holders.count)
        return f"Held by {names}, and by {UNSEEN_WORK}." if holders.unseen else f"Held by {names}."
    if holders.unseen and wait.finding.evidence == "computed":
        return f"Held by {UNSEEN_WORK}, which may end."
    return ""


def whether_room_frees_up(wait: Wait) -> str:
    """Empty when there is no cause to doubt that it will."""
    if not wait.finding.reason.is_lack_of_room:
        return ""
    if wait.finding.verdict == "stuck":
        return _why_stuck(wait)
    if wait.finding.verdict == "starts" and (uids := _holders_that_need_not_end(wait)):
        return f"Its start may rest on {wait.names_of(uids)}, which need not end."
    return ""


def _holders_that_need_not_end(wait: Wait) -> list[str]:
    views = (wait.picture.jobs.get(holding.uid) for holding in wait.finding.holders.largest)
    return [view.job.uid for view in views if view and view.job.ends is None]


def _why_stuck(wait: Wait) -> str:
    if staying := wait.finding.holders.staying:
        names = [wait.name_of(holding.uid) for holding in staying[:_MOST_NAMED]]
        if len(staying) > _MOST_NAMED:
            names.append("others")  # The finding keeps only the largest, so their number is not known.
        return f"{units.listed(names)} will never give the room back."
    if blockers := wait.finding.blockers:
        cause = f"{wait.name_of(blockers[0])} gets the room first, and keeps it"
    elif wait.view.job.live:
        cause = "its own pods fill the room"
    else:
        cause = "what is in its way will never give the room back"
    return f"That will not change by itself: {cause}."
