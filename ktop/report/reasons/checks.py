"""A wait for an admission check, and what follows when one turns a job down."""

from collections.abc import Sequence

from ktop.model.reasons import AdmissionCheck, CheckFacts
from ktop.report import units
from ktop.report.reasons.words import Wait, Words

_MOST_CLUSTERS = 3


def admission_check(reason: AdmissionCheck, wait: Wait) -> Words:
    if not reason.pending:
        if names := ", ".join(reason.checks):
            return Words(f"waits on {names}", f"It waits on another controller: {names}.")
        return Words("waits on a check", "It waits on another controller.")
    sentences: list[str] = []
    for check in reason.pending:
        opening = "It also waits" if sentences else "Has its quota, and waits"
        sentences += [f"{opening} for the check {_name_and_purpose(check)}.", _fault(check), _last_words(check, wait)]
        if check.retries:
            sentences.append(f"This is attempt {check.retries + 1}.")
    if reason.taken_by:
        sentences.append(f"Cluster {reason.taken_by} has taken the job.")
    elif reason.offered_to:
        sentences.append(f"The job is on offer to {units.first_few(reason.offered_to, _MOST_CLUSTERS)}.")
    return Words(f"waits on {_names(reason.pending)}", units.sentences(*sentences))


def told_to_retry(checks: Sequence[CheckFacts], wait: Wait) -> Words:
    sentences = []
    for check in checks:
        attempt = f"attempt {check.retries}" if check.retries else "its last attempt"
        sentences += [f"{_as_subject(check)} turned down {attempt}.", _last_words(check, wait)]
    sentences.append("The job gives its quota back, and queues again.")
    return Words(f"{_names(checks)} asked for a retry", units.sentences(*sentences))


def rejected(checks: Sequence[CheckFacts], wait: Wait) -> Words:
    sentences = []
    for check in checks:
        sentences += [f"{_as_subject(check)} rejected it.", _last_words(check, wait)]
    sentences.append("The job is suspended, and waits until someone resumes it.")
    return Words(f"rejected by {_names(checks)}", units.sentences(*sentences))


def _names(checks: Sequence[CheckFacts]) -> str:
    return ", ".join(check.name for check in checks)


def _name_and_purpose(check: CheckFacts) -> str:
    return f"{check.name}, which {check.purpose}" if check.purpose else check.name


def _as_subject(check: CheckFacts) -> str:
    return f"The check {_name_and_purpose(check)}{',' if check.purpose else ''}"


def _fault(check: CheckFacts) -> str:
    if check.fault is None:
        return ""
    return f"That check is out of order{units.aside(check.fault.rstrip('.'))}."


def _last_words(check: CheckFacts, wait: Wait) -> str:
    message = check.message.strip().rstrip(".")  # A controller's message may bring its own full stop.
    if not message:
        return ""
    when = f"{units.age(wait.now - check.time)} ago" if check.time else "last time"
    return f"It said {when}: {message}."
