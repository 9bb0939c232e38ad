"""Which jobs `ktop wait` waits for, and how far each has come."""

from argparse import Namespace
from collections.abc import Mapping

from ktop.cli.common import lens_for
from ktop.cli.names import matching, the_job
from ktop.kube.errors import KtopError
from ktop.kube.selectors import matches_all
from ktop.model.job import Job
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Picture
from ktop.monitor.progress import Progress, is_being_torn_down
from ktop.monitor.subscriber import Subscriber


class AwaitedJobs(Subscriber):
    def __init__(self, args: Namespace, monitor: Monitor) -> None:
        self.pending: dict[str, Progress] = {}
        """By uid: those that have yet to reach the goal."""
        self.reached: set[str] = set()
        self.latest: Mapping[str, Job] = monitor.jobs
        """A picture may be older than these, and must not undo an end that has been heard since."""
        self._args = args
        self._selector = lens_for(args).selector
        self._store = monitor.store
        self._unfound_names: list[str] = list(args.names)
        self._namesakes: dict[str, Progress] = {}
        """The jobs that an unfound name may mean."""
        # A job may run and be cleaned up between two pictures, so every change is heard.
        monitor.subscribers.append(self)

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if not new or new.uid in self.reached:
            return
        if progress := self.pending.get(new.uid) or self._namesakes.get(new.uid):
            progress.observe(new)
        elif self._is_selected(new):
            self.pending[new.uid] = Progress(new, self._store)
        elif any(matching([new], name, self._args.namespace) for name in self._unfound_names):
            self._namesakes[new.uid] = Progress(new, self._store)

    def _is_selected(self, job: Job) -> bool:
        if not self._selector or self._args.namespace not in ("", job.namespace):
            return False
        return matches_all(self._selector, job.labels) and not is_being_torn_down(job, self._store)

    def includes(self, job: Job) -> bool:
        return job.uid in self.pending

    @property
    def are_all_found(self) -> bool:
        return not self._unfound_names and bool(self.pending or self.reached)

    def find(self, picture: Picture) -> None:
        """Takes up the jobs that the selector matches, and settles which job each name means once there is one."""
        if not (self._selector or self._unfound_names):
            return
        # Listeners do not hear of a change to a job's members alone, such as a new pod whose name was given.
        for uid, job in self.latest.items():
            if uid not in self.pending:
                self.on_job(None, job)
        for name in list(self._unfound_names):
            self._find_name(name, picture)

    def _find_name(self, name: str, picture: Picture) -> None:
        candidates = self._namesakes | self.pending
        jobs = matching((progress.job for progress in candidates.values()), name, self._args.namespace)
        if not jobs:
            return
        # A job that was deleted and submitted again is not confused with the pods that it left behind.
        jobs = [job for job in jobs if not is_being_torn_down(job, self._store)] or jobs
        uid = the_job(jobs, name, self._args.namespace, picture).uid
        self.pending[uid] = candidates[uid]
        self._unfound_names.remove(name)

    def require_all(self, picture: Picture) -> None:
        """Raises KtopError for a name or selector that means no job."""
        for name in self._unfound_names:
            the_job([view.job for view in picture.jobs.values()], name, self._args.namespace, picture)
        if not self.are_all_found:
            raise KtopError(
                f"No job that you may read has the labels {self._args.selector}. "
                "`ktop status -l` shows what a selector matches."
            )

    def mark_reached(self, uid: str) -> None:
        del self.pending[uid]
        self.reached.add(uid)
