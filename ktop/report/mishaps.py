"""Trouble and preemption in plain words."""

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
_PREEMPTION_REASONS = {
    "prioritization in the ClusterQueue": "it had a lower priority in the same queue",
    "reclamation within the cohort while borrowing": "a job of higher priority borrowed the same quota",
    "reclamation within the cohort": "it ran on borrowed quota, and the owner took that back",
    "air Sharing": "its queue had more than its fair share",
    "air sharing": "its queue had more than its fair share",
    "reclaim": "another queue took back its share",
}


def trouble_in_words(trouble: str) -> str:
    return f"{_TROUBLES[trouble]} ({trouble})" if trouble in _TROUBLES else trouble


def preemption_in_words(text: str, by: str) -> str:
    reason = next((words for key, words in _PREEMPTION_REASONS.items() if key in text), "")
    return f"preempted{f' by {by}' if by else ''}{f': {reason}' if reason else ''}"
