"""Which jobs `ktop wait` waits for, and how far each has come."""

from argparse import Namespace
from collections.abc import Container, Mapping

from ktop.cli.common import lens_for
from ktop.cli.families import is_a_family, says_family, the_family
from ktop.cli.names import bare, matching, the_job
from ktop.kube.errors import KtopError
from ktop.kube.selectors import matches_all
from ktop.model.job import Family, Job
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import Picture
from ktop.monitor.progress import Progress, is_being_torn_down
from ktop.monitor.subscriber import Subscriber
from ktop.report.lens import names_of_the_user


class AwaitedJobs(Subscriber):
    def __init__(self, args: Namespace, monitor: Monitor, not_jobs: Container[str] = ()) -> None:
        """`not_jobs` are the names that no job of the recording turned out to have."""
        self.pending: dict[str, Progress] = {}
        """By uid: those that have yet to reach the goal."""
        self.reached: set[str] = set()
        self.latest: Mapping[str, Job] = monitor.jobs
        """A picture may be older than these, and must not undo an end that has been heard since."""
        self.families: set[Family] = set()
        """Those that were named. Members that come later are awaited too."""
        self.unfound_names: list[str] = list(args.names)
        self._not_jobs = not_jobs
        self._args = args
        self._lens = lens_for(args)
        self._selector = self._lens.selector
        self._monitor = monitor
        self._store = monitor.store
        self._namesakes: dict[str, Progress] = {}
        """The jobs that an unfound name may mean."""
        # A job may run and be cleaned up between two pictures, so every change is heard.
        monitor.subscribers.append(self)

    def on_job(self, old: Job | None, new: Job | None) -> None:
        if not new or new.uid in self.reached:
            return
        if progress := self.pending.get(new.uid) or self._namesakes.get(new.uid):
            progress.observe(new)
            if self._is_selected(new):  # Its size or its labels may have come to match.
                self.pending[new.uid] = progress
        elif self._is_selected(new):
            self.pending[new.uid] = Progress(new, self._store)
        elif any(self._may_mean(name, new) for name in self.unfound_names):
            self._namesakes[new.uid] = Progress(new, self._store)

    def _may_mean(self, name: str, job: Job) -> bool:
        return job.family.name == bare(name) or bool(matching([job], name, self._args.namespace))

    def _is_selected(self, job: Job) -> bool:
        if job.family in self.families:
            return not is_being_torn_down(job, self._store)
        if not self._selector or self._args.namespace not in ("", job.namespace):
            return False
        if self._lens.mine and not self._is_mine(job):
            return False
        return matches_all(self._selector, job.labels) and not is_being_torn_down(job, self._store)

    def _is_mine(self, job: Job) -> bool:
        origin = self._monitor.origin
        if job.user:
            return job.user in names_of_the_user(self._lens, origin)
        return job.namespace == origin.namespace and not any(other.user for other in self.latest.values())

    def includes(self, job: Job) -> bool:
        return job.uid in self.pending

    @property
    def are_all_found(self) -> bool:
        return not self.unfound_names and bool(self.pending or self.reached)

    def find(self, picture: Picture) -> None:
        """Takes up the jobs that the selector matches, and settles which job each name means once there is one."""
        if not (self._selector or self.unfound_names):
            return
        # Listeners do not hear of a change to a job's members alone, such as a new pod whose name was given.
        for uid, job in self.latest.items():
            if uid not in self.pending:
                self.on_job(None, job)
        for name in list(self.unfound_names):
            self._find_name(name, picture)

    def _find_name(self, name: str, picture: Picture) -> None:
        candidates = self._namesakes | self.pending
        jobs = matching((progress.job for progress in candidates.values()), name, self._args.namespace)
        if not jobs:
            # In a recording, a job of that name may yet be submitted.
            if picture.origin.mode != "replay" or says_family(name) or name in self._not_jobs:
                self._find_family(name, picture)
            return
        # A job that was deleted and submitted again is not confused with the pods that it left behind.
        jobs = [job for job in jobs if not is_being_torn_down(job, self._store)] or jobs
        uid = the_job(jobs, name, self._args.namespace, picture).uid
        self.pending[uid] = candidates[uid]
        self.unfound_names.remove(name)

    def _find_family(self, name: str, picture: Picture) -> None:
        known = {uid: progress.job for uid, progress in self._namesakes.items() if progress.job.outcome}
        known |= {uid: job for uid, job in self.latest.items() if not is_being_torn_down(job, self._store)}
        jobs = list(known.values())
        if not is_a_family(jobs, name, self._args.namespace):
            return
        members = the_family(jobs, name, self._args.namespace, picture.origin.namespace)
        self.families.add(members[0].family)
        self.unfound_names.remove(name)
        for job in members:
            if job.uid not in self.reached and job.uid not in self.pending:
                self.pending[job.uid] = self._namesakes.get(job.uid) or Progress(job, self._store)

    def has_seen_a_family(self, name: str) -> bool:
        seen = [progress.job for progress in (self._namesakes | self.pending).values()]
        return is_a_family(seen, name, self._args.namespace)

    def require_all(self, picture: Picture) -> None:
        """Raises KtopError for a name or selector that means no job."""
        for name in self.unfound_names:
            the_job([view.job for view in picture.jobs.values()], name, self._args.namespace, picture)
        if not self.are_all_found:
            whose = "of yours" if self._lens.mine else "that you may read"
            raise KtopError(
                f"No job {whose} has the labels {self._args.selector}. `ktop status -l` shows what a selector matches."
            )

    def mark_reached(self, uid: str) -> None:
        del self.pending[uid]
        self.reached.add(uid)
