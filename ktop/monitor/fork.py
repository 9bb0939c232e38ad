"""A copy of the monitor in which to try things out: `fit` submits its drafts to one, and a what-if changes one."""

from typing import Any, Literal

from ktop.kube.event import EVENTS
from ktop.kube.kind import Kind
from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.model.job import Job
from ktop.model.job_builder import JobBuilder
from ktop.monitor.monitor import Monitor
from ktop.sources.stream import Delete, Put


class Fork(Monitor):
    """Objects can be added, changed and removed here, and the original never notices.

    It is cheap because records, jobs and judgements are immutable and so are shared. Only the tables that hold them
    are copied, and only the scopes that a change touches are judged again. No controller runs here, so when a job
    changes, each system writes into its queues' status what its controller would.
    """

    def __init__(self, original: Monitor) -> None:
        super().__init__(original.setup, original.origin)
        self.subscribers = []
        self._rehearsals = None
        self.store = original.store.fork()
        self.graph = original.graph.fork()
        self.jobs = dict(original.jobs)
        self.views = dict(original.views)
        self.bodies = dict(original.bodies)
        self.is_complete = original.is_complete
        self.experience = original.experience.copy()
        self._estimator = original._estimator.fork(self.jobs, self.experience)
        self._builder = JobBuilder(self.store, self.graph, self.systems, self.setup.users)
        self._gates = original._gates.fork(self.store)
        self._view_maker = original._view_maker.fork(self._gates)
        self._needing_a_view = set(original._needing_a_view)
        self._has_jobs = original._has_jobs
        self._now = original._now
        self._revision = original._revision
        # The statuses already count whatever the original has stored and not yet assembled.
        self._follows_use = False
        self.assemble(self._now)
        self._follows_use = True

    def put(self, kind: Kind[Any], record: Stored, body: bytes = b"") -> None:
        self.apply([Put(kind, record, body=body)])

    def remove(self, kind: Kind[Any], record: Stored) -> None:
        self.apply([Delete(kind, record.meta.namespace, record.meta.name)])

    def remove_job(self, uid: str) -> None:
        """With all that it owns, as the garbage collector would."""
        for launched in self.graph.launched_by(uid):
            if launched.meta.uid in self.jobs:
                self.remove_job(launched.meta.uid)
        members = self.jobs[uid].members
        for pod in members.pods:
            self.remove(PODS, pod)
        for event in members.events:
            self.remove(EVENTS, event)
        for kind, record in members.others:
            self.remove(kind, record)
        if members.kind and members.owner:
            self.remove(members.kind, members.owner)

    def _replace_job(self, uid: str, old: Job | None, new: Job | None) -> None:
        super()._replace_job(uid, old, new)
        if self._follows_use and old != new:
            self._recharge(old, -1)
            self._recharge(new, 1)

    def _recharge(self, job: Job | None, sign: Literal[1, -1]) -> None:
        if job and not job.draft:
            for system in self.systems:
                self.apply([Put(kind, record) for kind, record in system.recharged(self.store, job, sign)])
