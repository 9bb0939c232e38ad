"""How far one job has come, remembered through its deletion."""

from msgspec.structs import replace

from ktop.model.job import Job
from ktop.model.store import Store


def is_being_torn_down(job: Job, store: Store) -> bool:
    """Whether it is being deleted before its end, or only what it owned is left."""
    owner, kind, pods = job.members.owner, job.members.kind, job.members.pods
    if owner:
        return owner.meta.deleting and not owner.ending
    if kind and store.knows(kind, job.namespace):
        may_exist_unread = store.states[kind].assumed or (kind, (job.namespace, job.name)) in store.malformed
        if not may_exist_unread:
            return True
    return bool(pods) and all(pod.meta.deleting for pod in pods)


def _can_be_believed(job: Job, store: Store) -> bool:
    """An end that the job itself states is a fact. What is worked out from its pods may not be."""
    owner = job.members.owner
    if owner and owner.ending:
        return True
    if owner and job.outcome and any(pod.meta.deleting for pod in job.members.pods):
        return False  # An evicted pod may exit with 0, and is replaced all the same.
    states = (state for kind, state in store.states.items() if kind.role == "part")
    return all(state.has_data or state.phase == "forbidden" for state in states)


class Progress:
    def __init__(self, job: Job, store: Store) -> None:
        self.job = replace(job, outcome=None)
        """As it last was before any deletion."""
        self.has_run = False
        self.is_deleted = False
        """True as soon as its own object goes, while its pods may linger."""
        self._store = store
        self._was_seen_unstarted = False
        self.observe(job)

    def observe(self, job: Job) -> None:
        if not _can_be_believed(job, self._store):
            return
        had_owner = self.job.members.owner is not None
        if (had_owner and not job.members.owner) or is_being_torn_down(job, self._store):
            # Pods that are killed with their job fail or succeed, and neither is the job's outcome.
            self.is_deleted = had_owner
            return
        self.job = job
        self.is_deleted = False
        if not job.started and not job.outcome:
            self._was_seen_unstarted = True
        # With no pods left, `started` is only when its controller took it up, even if it then waited out its deadline.
        failed_while_waiting = self._was_seen_unstarted and job.outcome == "failed" and not job.members.pods
        if job.outcome == "succeeded" or (job.started and not failed_while_waiting):
            self.has_run = True
