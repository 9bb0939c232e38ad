"""The activity feed as a stream, for a reader that must get everything, and get it once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ktop.kube.meta import Stored
from ktop.kube.pod import PODS
from ktop.model.job import Job
from ktop.model.wording import preemption_reason
from ktop.monitor.happenings import happenings
from ktop.monitor.monitor import Monitor
from ktop.monitor.past.teardowns import Teardowns
from ktop.monitor.picture import Activity, Happening, JobView
from ktop.monitor.subscriber import FindJob, Subscriber
from ktop.sources.stream import Change, Delete, Put, key_of


class NewsItem(NamedTuple):
    activity: Activity
    view: JobView | None
    """The job as it was then, if that is known."""


@dataclass
class _Known:
    view: JobView
    told: dict[Happening, float] = field(default_factory=dict)
    """When each kind of news was last told of it, or was already so at the start."""


def _own_time(what: Happening, job: Job) -> float:
    """When the job's objects say that it happened; 0 if they do not say."""
    eviction = job.eviction.time if job.eviction else 0
    times: dict[Happening, float] = {
        "submitted": job.created,
        "admitted": job.admitted,
        "started": job.started,
        "evicted": eviction,
        "preempted": eviction,
        "succeeded": job.finished,
        "failed": job.finished,
    }
    return times.get(what, 0)


class News(Subscriber):
    """A picture's feed holds only the latest entries, and takes each job that comes back into sight for a new one.

    This keeps every item until it is taken, and remembers what it has told of a job for as long as that may exist.
    """

    def __init__(self, monitor: Monitor, clock: Callable[[], float]) -> None:
        self._items: list[NewsItem] = []
        self._clock = clock
        self._store = monitor.store
        self._wordings = [system.wording for system in monitor.systems]
        self._known: dict[str, _Known] = {}
        self._vanished: set[str] = set()
        self._began: float | None = None
        """When everything had first loaded."""
        self._count = 0
        self._is_catching_up = False
        """Whether the present changes may come from losing or regaining sight, and not from the cluster."""
        self._teardowns = Teardowns(monitor.store)
        monitor.subscribers += [self, self._teardowns]

    def take(self) -> list[NewsItem]:
        """All since the last call."""
        items, self._items = self._items, []
        return items

    def on_change(self, change: Change, old: Stored | None) -> None:
        if isinstance(change, Put | Delete) and self._store.states[change.kind].phase == "synced":
            namespace, _ = key_of(change)
            if self._store.knows(change.kind, namespace):
                return
        self._is_catching_up = True

    def on_view(self, old: JobView | None, new: JobView | None, now: float, find_job: FindJob) -> None:
        if not new:
            if old:
                self._vanished.add(old.job.uid)
            return
        uid, new = new.job.uid, self._teardowns.as_it_stood(new)
        self._vanished.discard(uid)
        known = self._known.get(uid)
        before = known.view if known else None
        if new.finding and new.finding.cause == "loading":
            # Its next real verdict is to be held against its last one.
            new = replace(new, finding=before.finding if before else None)
        known = self._known.setdefault(uid, _Known(new))
        known.view = new
        for what, detail in happenings(before, new):
            if self._is_news(what, known, is_first_sight=before is None):
                self._tell(what, detail, new, find_job)
            known.told[what] = now

    def _is_news(self, what: Happening, known: _Known, is_first_sight: bool) -> bool:
        if self._began is None:
            return False
        if not self._is_catching_up:
            return True
        job = known.view.job
        own_time = _own_time(what, job)
        began = int(self._began)  # Objects give their times in whole seconds.
        if what in known.told:
            return own_time > known.told[what]
        if own_time:
            return own_time >= began
        was_there_all_along = is_first_sight and job.created < began
        return not was_there_all_along

    def _tell(self, what: Happening, detail: str, view: JobView, find_job: FindJob) -> None:
        job = view.job
        is_preemption = what == "preempted"
        preemptor = find_job(job.eviction.by) if is_preemption and job.eviction and job.eviction.by else None
        time = self._clock()
        if self._is_catching_up:
            time = _own_time(what, job) or time  # It may have happened long before it could be seen.
        self._count += 1
        activity = Activity(
            number=self._count,
            time=time,
            what=what,
            uid=job.uid,
            namespace=job.namespace,
            name=job.name,
            family=job.family,
            detail=detail,
            by=f"{preemptor.namespace}/{preemptor.name}" if preemptor else "",
            why=preemption_reason(self._wordings, detail) if is_preemption else None,
        )
        self._items.append(NewsItem(activity, view))

    def on_settled(self, is_complete: bool) -> None:
        if not is_complete:
            return
        for uid in sorted(uid for uid in self._vanished if self._would_be_seen(self._known[uid].view.job)):
            self._vanished.remove(uid)
            view = self._known.pop(uid).view
            if self._began is not None:
                for what, detail in happenings(view, None):
                    self._tell(what, detail, view, find_job=lambda uid: None)
        if self._began is None:
            self._began = self._clock()
        self._is_catching_up = False

    def _would_be_seen(self, job: Job) -> bool:
        """A job that vanished along with the right to read it has not been deleted."""
        kind = job.members.kind if job.members.kind and job.members.owner else PODS
        return self._store.knows(kind, job.namespace)
