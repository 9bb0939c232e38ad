"""Trouble and preemption in plain words."""

from ktop.monitor.picture import Picture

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


def preemption_in_words(picture: Picture | None, text: str, by: str) -> str:
    wordings = picture.wording.values() if picture else []
    reason = next((words for wording in wordings for key, words in wording.preemptions.items() if key in text), "")
    return f"preempted{f' by {by}' if by else ''}{f': {reason}' if reason else ''}"
