"""Trouble and preemption in plain words."""

from ktop.kube.refusal import Refusal, parse_refusal
from ktop.model.lifecycle import REFUSED
from ktop.model.wording import Phrase
from ktop.report import units

_TROUBLES = {
    "ImagePullBackOff": "its image cannot be pulled",
    "ErrImagePull": "its image cannot be pulled",
    "InvalidImageName": "its image name is invalid",
    "CrashLoopBackOff": "a container keeps crashing",
    "CreateContainerConfigError": "a Secret or ConfigMap that it needs is missing",
    "CreateContainerError": "a container cannot be created",
    "FailedMount": "a Secret or ConfigMap that it mounts is missing",
    "OOMKilled": "it ran out of memory",
    "Evicted": "its node evicted it",
    "DeadlineExceeded": "it ran past its deadline",
    "BackoffLimitExceeded": "its pods failed too often",
    "TaskRunTimeout": "it ran past its timeout",
    "PipelineRunTimeout": "it ran past its timeout",
}


def trouble_in_brief(trouble: str) -> str:
    """Without the refusal that may follow the reason."""
    return trouble.partition(": ")[0]


def trouble_in_words(trouble: str) -> str:
    reason, _, said = trouble.partition(": ")
    if not (refusal := parse_refusal(said)):
        return _reason_in_words(trouble)
    if reason in _TROUBLES:
        lead = f"{_reason_in_words(reason)} after a pod was refused."
    else:
        lead = f"a pod was refused{units.aside(None if reason == REFUSED else reason)}."
    return units.sentences(lead, _refusal_in_words(refusal), f"Kubernetes said: {said}")


def _reason_in_words(reason: str) -> str:
    return f"{_TROUBLES[reason]} ({reason})" if reason in _TROUBLES else reason


def _refusal_in_words(refusal: Refusal) -> str:
    """The figures are those of the moment of the refusal."""
    if refusal.kind == "unsized":
        return f"Under quota {refusal.quota}, every container must state {refusal.detail}."
    sentences = []
    for key, hard in refusal.limited.items():
        if key in refusal.requested:
            need = units.amount(key, refusal.requested[key])
            free = units.number(key, max(0, hard - refusal.used.get(key, 0)))
            sentences.append(
                f"It needed {need}, and quota {refusal.quota} had {free} free of {units.number(key, hard)}."
            )
    return units.sentences(*sentences)


def preemption_in_words(by: str, reason: Phrase | None) -> str:
    words = f"preempted by {by}" if by else "preempted"
    return f"{words}: {reason}" if reason else words
