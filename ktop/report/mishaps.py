"""Trouble and preemption in plain words."""

from ktop.model.wording import Phrase

_TROUBLES = {
    "ImagePullBackOff": "its image cannot be pulled",
    "ErrImagePull": "its image cannot be pulled",
    "InvalidImageName": "its image name is invalid",
    "CrashLoopBackOff": "a container keeps crashing",
    "CreateContainerConfigError": "a Secret or ConfigMap that it needs is missing",
    "OOMKilled": "it ran out of memory",
    "Evicted": "its node evicted it",
    "DeadlineExceeded": "it ran past its deadline",
    "BackoffLimitExceeded": "its pods failed too often",
}


def trouble_in_words(trouble: str) -> str:
    return f"{_TROUBLES[trouble]} ({trouble})" if trouble in _TROUBLES else trouble


def preemption_in_words(by: str, reason: Phrase | None) -> str:
    words = f"preempted by {by}" if by else "preempted"
    return f"{words}: {reason}" if reason else words
