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


def preemption_in_words(picture: Picture | None, message: str, by: str) -> str:
    """The systems know what their messages mean, so without a picture no reason is given."""
    words = f"preempted by {by}" if by else "preempted"
    reason = _preemption_reason(picture, message) if picture else ""
    return f"{words}: {reason}" if reason else words


def _preemption_reason(picture: Picture, message: str) -> str:
    for wording in picture.wording.values():
        for piece, reason in wording.preemptions.items():
            if piece in message:
                return reason
    return ""
