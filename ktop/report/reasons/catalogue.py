"""One entry for each reason in model/reasons.py, with its brief form and its full sentences side by side."""

from functools import singledispatch

from ktop.kube.quantity import ONE
from ktop.model import reasons
from ktop.model.doubts import Unexplained
from ktop.report import units
from ktop.report.reasons import checks, nodes, quota
from ktop.report.reasons.doubts import doubt_in_words
from ktop.report.reasons.self_check import unexplained
from ktop.report.reasons.words import Wait, WaitTerms, Words


@singledispatch
def words_for(reason: reasons.Reason, wait: Wait) -> Words:
    raise NotImplementedError(f"{type(reason).__name__} has no wording")


# These have figures to explain, and so take modules of their own.
words_for.register(checks.admission_check)
words_for.register(quota.exceeds_quota)
words_for.register(nodes.no_node)
words_for.register(nodes.no_flavor)


@words_for.register
def _system_reason(reason: reasons.SystemReason, wait: Wait) -> Words:
    return Words(reason.brief(wait.queue), reason.explanation(wait.queue))


@words_for.register
def _reason_with_figures(reason: reasons.ReasonWithFigures, wait: Wait) -> Words:
    terms = WaitTerms(wait)
    return Words(reason.brief(terms), reason.explanation(terms))


@words_for.register
def _quota_in_use(reason: reasons.QuotaInUse, wait: Wait) -> Words:
    return quota.quota_in_use(reason, wait).followed_by(reason.note)


@words_for.register
def _behind(reason: reasons.Behind, wait: Wait) -> Words:
    words = _waits_for(reason.waits_for) if reason.waits_for else Words("waits its turn", _who_goes_first(wait))
    words = words.followed_by(reason.note)
    if blockers := wait.finding.blockers:
        return Words(f"behind {wait.name_of(blockers[0])}", words.full)
    return words


def _who_goes_first(wait: Wait) -> str:
    blockers = wait.finding.blockers
    ahead = wait.picture.jobs.get(blockers[0]) if blockers else None
    if not ahead or wait.finding.verdict == "starts":
        return "Jobs ahead of it get the room first."
    name = wait.name_of(ahead.job.uid)
    if ahead.finding and ahead.finding.verdict == "starts":
        return f"{name} gets the room first, and keeps it."
    if ahead.queue != wait.view.queue:
        return f"There is room, but {name}, first in another queue, sets it aside and cannot start."
    if ahead.job.queued and ahead.position == 1:
        return f"Nobody may overtake in {wait.queue}, and {name}, which is first, cannot start."
    return f"{name} gets the room first, and cannot run in it."


@words_for.register
def _behind_own_pods(reason: reasons.BehindOwnPods, wait: Wait) -> Words:
    return _waits_for("its own earlier pods to finish")


def _waits_for(what: str) -> Words:
    return Words(f"waits for {what}", f"It waits for {what}.")


@words_for.register
def _namespace_not_allowed(reason: reasons.NamespaceNotAllowed, wait: Wait) -> Words:
    return Words(
        f"{wait.queue} excludes this namespace",
        f"{wait.queue} does not accept jobs from namespace {wait.job.namespace}.",
    )


@words_for.register
def _resource_not_covered(reason: reasons.ResourceNotCovered, wait: Wait) -> Words:
    return Words(
        f"{wait.queue} has no {units.label(reason.resource)}",
        f"It asks for {reason.resource}, and {wait.queue} has no quota for that.",
    )


@words_for.register
def _out_of_bounds(reason: reasons.OutOfBounds, wait: Wait) -> Words:
    violation = reason.violation
    resource, per = violation.resource, violation.per.lower()
    label = units.label(resource)
    asks = "states none" if violation.asked is None else f"asks {units.number(resource, violation.asked)}"
    if violation.rule == "ratio":
        ratio = violation.allowed / ONE
        full = f"A {per}'s {label} limit may be at most {ratio:g} times its request here, and both must be set."
        brief = f"{label} limit breaks a ratio"
    elif violation.rule == "limit":
        limit = units.number(resource, violation.allowed)
        full = f"A container {asks} {label}, above its limit of {limit}, so its pods are rejected."
        brief = f"asks more {label} than its limit"
    else:
        bound = "at most" if violation.rule == "max" else "at least"
        full = f"This namespace allows {bound} {units.amount(resource, violation.allowed)} per {per}, and it {asks}."
        brief = f"{bound} {units.amount(resource, violation.allowed)} per {per}"
    return Words(brief, full)


@words_for.register
def _rejected(reason: reasons.Rejected, wait: Wait) -> Words:
    return Words("its pods are rejected", f"Its pods are rejected: {reason.message}.")


@words_for.register
def _missing_reference(reason: reasons.MissingReference, wait: Wait) -> Words:
    brief = f"no {reason.noun} {reason.name}"
    who = "Its volume claim" if reason.noun == "storage class" else "It"
    full = f"{who} names {reason.noun} `{reason.name}`, which does not exist"
    if reason.nearest:
        return _did_you_mean(reason.nearest, brief, full)
    return Words(brief, f"{full}.")


@words_for.register
def _queue_missing(reason: reasons.QueueMissing, wait: Wait) -> Words:
    full = f"Queue `{wait.queue}` does not exist"
    if reason.nearest:
        return _did_you_mean(reason.nearest, f"no queue {wait.queue}", full)
    brief = f"no queue named {wait.queue}"
    if reason.named_by:
        return Words(brief, f"{full}, though {reason.named_by} leads to it.")
    return Words(brief, f"{full}.")


def _did_you_mean(name: str, brief: str, full: str) -> Words:
    return Words(f"{brief}; is it {name}?", f"{full}; did you mean `{name}`?")


@words_for.register
def _queue_stopped(reason: reasons.QueueStopped, wait: Wait) -> Words:
    state = reason.state or "stopped"
    return Words(f"{wait.queue} is {state}", f"Queue {wait.queue} is {state}, and starts nothing.")


@words_for.register
def _queue_inactive(reason: reasons.QueueInactive, wait: Wait) -> Words:
    why = reason.why.rstrip(".") or "it is misconfigured"  # A controller's message may bring its own full stop.
    return Words(f"{wait.queue} is inactive", f"Queue {wait.queue} cannot start jobs: {why}.")


@words_for.register
def _deactivated(reason: reasons.Deactivated, wait: Wait) -> Words:
    if reason.checks:
        return checks.rejected(reason.checks, wait)
    return Words("suspended", f"{reason.message or 'It is suspended'}, and waits until someone resumes it.")


@words_for.register
def _backoff(reason: reasons.Backoff, wait: Wait) -> Words:
    if reason.checks:
        words = checks.told_to_retry(reason.checks, wait)
    else:
        words = Words(reason.why or "backing off", f"It is backing off: {reason.why or 'it was evicted'}.")
    if reason.until > wait.now:
        return words.followed_by(f"It may try again in {units.duration(reason.until - wait.now)}.")
    return words


@words_for.register
def _retrying_failed_pod(reason: reasons.RetryingFailedPod, wait: Wait) -> Words:
    why = "a pod failed, and will be retried"
    return Words(why, f"It is backing off: {why}.")


@words_for.register
def _preempting(reason: reasons.Preempting, wait: Wait) -> Words:
    victims = wait.names_of(wait.finding.blockers) or "other jobs"
    words = Words("preempting others", f"It takes the room of {victims}, and starts once that is free.")
    return words.followed_by(reason.note)


@words_for.register
def _scaling(reason: reasons.Scaling, wait: Wait) -> Words:
    return Words("a node is on its way", "A node is being added for it.")


@words_for.register
def _starting(reason: reasons.Starting, wait: Wait) -> Words:
    if wait.job.refusal:
        full = "There is room now. Its controller will try again, usually within a minute."
    elif wait.job.draft:
        full = "Nothing is in its way."
    elif _has_preempted_for(wait):
        full = f"{wait.actor} has preempted other work for it, and should admit it once that has stopped."
    else:
        full = f"Nothing is in its way; {wait.actor} has yet to act."
    return Words("nothing in its way", full)


def _has_preempted_for(wait: Wait) -> bool:
    wording = wait.picture.wording.get(wait.finding.system or "")
    if not wording or not wording.preempting:
        return False
    return any(each.message and wording.preempting in each.message.text for each in wait.job.admissions)


@words_for.register
def _stalled(reason: reasons.Stalled, wait: Wait) -> Words:
    length = units.duration(wait.now - reason.clear_since)
    note = units.aside(reason.note)
    return Words(
        "fits, yet not started",
        f"Nothing has been in its way for {length}, yet {wait.actor} has not acted{note}. It may be down.",
    )


@words_for.register
def _unreadable(reason: reasons.Unreadable, wait: Wait) -> Words:
    return Words(f"cannot read {_doubt(wait)}", full="")


@words_for.register
def _unmodelled(reason: reasons.Unmodelled, wait: Wait) -> Words:
    if isinstance(doubt := wait.finding.doubt, Unexplained):
        return unexplained(doubt, wait)
    return Words(f"depends on {_doubt(wait)}", full="")


def _doubt(wait: Wait) -> str:
    return doubt_in_words(wait.finding.doubt) if wait.finding.doubt else ""


@words_for.register
def _loading(reason: reasons.Loading, wait: Wait) -> Words:
    return Words(brief="", full="ktop is still reading what decides this.")
