"""Jobs that are being deleted, as they were before that began.

The pods of such a job lack its labels, and fail or succeed as they are killed. None of that is news of the job.
"""

from msgspec.structs import replace

from ktop.model.job import Job
from ktop.model.store import Store
from ktop.monitor.picture import JobView
from ktop.monitor.progress import is_being_torn_down
from ktop.monitor.subscriber import Subscriber


class Teardowns(Subscriber):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._before: dict[str, Job] = {}
        self._gone: set[str] = set()

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if old and not new:
            self._gone.add(old.uid)
        elif new and not is_being_torn_down(new, self._store):
            self._before.pop(new.uid, None)
        elif old:
            self._before.setdefault(old.uid, old)

    def on_settled(self, is_complete: bool) -> None:
        for uid in self._gone:
            self._before.pop(uid, None)
        self._gone = set()

    def as_it_stood(self, view: JobView) -> JobView:
        """An eviction still shows, since that may be why its pods are going."""
        if not (before := self._before.get(view.job.uid)):
            return view
        return JobView(replace(before, eviction=view.job.eviction or before.eviction), view.queue)
