"""Applies changes, judges what they touched, and makes pictures. Time is an input, and nothing here waits."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from ktop.kube.event import EVENTS, Event
from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import Stored
from ktop.kube.pod import Pod
from ktop.model.job import Job
from ktop.model.job_builder import JobBuilder
from ktop.model.node_changes import has_autoscaler
from ktop.model.owners import OwnerGraph
from ktop.model.queues import Queue, QueueJobs, QueueKey
from ktop.model.store import Edit, Store
from ktop.model.system import Judgement, System
from ktop.monitor.estimates import Estimator
from ktop.monitor.gates import Gates
from ktop.monitor.learning.experience import Experience
from ktop.monitor.picture import Estimate, JobView, Origin, Picture
from ktop.monitor.rehearsal import Rehearsals
from ktop.monitor.right_of_way import give_way
from ktop.monitor.setup import Setup
from ktop.monitor.subscriber import Subscriber
from ktop.monitor.views import Clock, ViewMaker
from ktop.sources.stream import Change, Delete, Prune, Put, SetState, key_of

# Jobs are shown without verdicts only if the kinds that decide them are this late.
_PATIENCE_SECONDS = 3
# All monitors share this, so that a seek, a fork or another context never repeats a revision.
_revisions = count(1)


class Monitor:
    """A change goes through three steps: `apply` stores it, `assemble` rebuilds its job, and `settle` judges that."""

    def __init__(self, setup: Setup, origin: Origin) -> None:
        self.setup = setup
        self.origin = origin
        self.systems: Sequence[System] = setup.systems
        self.store = Store(setup.kinds)
        self.graph = OwnerGraph([system.adopt for system in setup.systems], setup.launchers)
        self.jobs: dict[str, Job] = {}
        self.views: dict[str, JobView] = {}
        self.bodies: dict[str, bytes] = {}
        """By uid, the JSON of the objects that a what-if may patch."""
        self.is_dirty = True
        self.is_complete = False
        """Whether it has settled with every kind loaded."""
        self.experience = Experience()
        self.subscribers: list[Subscriber] = [self.experience, *setup.new_subscribers(self.store)]
        self.subscribers += setup.new_subscribers_for_the_past(self.store, self.graph)
        self._estimator = Estimator(self.jobs, self.experience)
        self._builder = JobBuilder(self.store, self.graph, setup.systems, setup.users)
        self._gates = Gates(setup.systems, self.store)
        self._view_maker = ViewMaker(self._gates)
        self._rehearsals: Rehearsals | None = None
        if origin.mode == "replay":
            self._rehearsals = Rehearsals(self.experience, self.jobs, self.store, self._gates, self._view_maker)
        self._playable: dict[Hashable, Judgement] = {}
        self._needing_a_view: set[str] = set()
        self._ended_and_deleted: dict[str, Job] = {}
        """Since the last picture, which therefore showed neither."""
        self._has_jobs = False
        self._parts_loaded_at: float | None = None
        self._now = 0.0
        self._revision = 0

    def apply(self, changes: Iterable[Change]) -> None:
        give_way()
        for change in changes:
            if isinstance(change, SetState):
                self._set_state(change)
            elif isinstance(change, Prune):
                listed = [key for key in self.store.keys(change.kind) if change.namespace in (None, key[0])]
                self.apply([Delete(change.kind, *key) for key in listed if key not in change.keep])
            else:
                self._edit(change)

    def _edit(self, change: Put | Delete) -> None:
        kind, key = change.kind, key_of(change)
        fault = change.malformed if isinstance(change, Delete) else ""
        if (fault or self.store.malformed) and self.store.mark_malformed(kind, key, fault):
            self._rejudge_everything()
        if isinstance(change, Delete) and kind.role == "part" and self._has_jobs:
            self._see_the_end_of(self.store.get(kind, change.name, change.namespace))
        edit = self.store.replace(kind, key, change.record if isinstance(change, Put) else None)
        self._keep_body(change, edit)
        if not edit:
            return
        self.is_dirty = True
        for subscriber in self.subscribers:
            subscriber.on_change(change, edit.old)
        if self._rehearsals and self._has_jobs:
            self._rehearsals.note_change()
        if kind.role == "part":
            self.graph.apply(edit)
        elif kind.role == "defaults":
            self._builder.forget_defaults()
            if self._has_jobs:
                self.graph.touch_namespace(edit.record.meta.namespace or None)
        if self._has_jobs or kind.role != "part":
            self._gates.note_edit(edit)

    def _keep_body(self, change: Put | Delete, edit: Edit | None) -> None:
        if edit and edit.old:
            # The entry is made anew, so that its key is the string that the new record has and not a second copy.
            body = self.bodies.pop(edit.old.meta.uid, b"")
            if body and edit.new and edit.new.meta.uid == edit.old.meta.uid:
                self.bodies[edit.new.meta.uid] = body
        if isinstance(change, Put) and change.body:
            self.bodies[change.record.meta.uid] = change.body

    def _see_the_end_of(self, record: Stored | None) -> None:
        """A job may end and be cleaned up between two pictures, so it is built once more before its objects go."""
        if not record or isinstance(record, Event):
            return
        uid = self.graph.root_of(record.meta.uid)
        if uid == record.meta.uid or (isinstance(record, Pod) and self._has_news(record, uid)):
            self._build(uid)

    def _has_news(self, pod: Pod, uid: str) -> bool:
        """Building a job takes a pass over all its pods, which must not be repeated for each one that is deleted."""
        job = self.jobs.get(uid)
        is_the_last = len(self.graph.children(uid)) == 1
        if not job or is_the_last:
            return True
        return bool(pod.failure and not job.failure) or bool(pod.started and not job.started)

    def _set_state(self, change: SetState) -> None:
        kind, new = change
        old = self.store.states[kind]
        if old == new:
            return
        self.store.states[kind] = new
        self.is_dirty = True
        for subscriber in self.subscribers:
            subscriber.on_change(change, None)
        if new.phase in ("forbidden", "absent") or new.namespaces is not None:
            readable = new.namespaces or ()
            self.apply([Delete(kind, *key) for key in self.store.keys(kind) if key[0] not in readable])
        if old.since != new.since:
            self._needing_a_view.update(self._view_maker.starting)
        if _what_is_known(old) != _what_is_known(new):
            if self._has_jobs:
                self.graph.touch_namespace(None)
            if self._has_jobs or kind.role != "part":
                self._rejudge_everything()

    def _rejudge_everything(self) -> None:
        self.is_dirty = True
        self._needing_a_view.update(self.jobs)
        self._gates.note_everything()

    @property
    def loading(self) -> list[Kind[Any]]:
        return [kind for kind, state in self.store.states.items() if state.phase == "loading"]

    @property
    def next_alarm(self) -> float | None:
        """When the picture changes even if the cluster does not."""
        alarms = [*self._view_maker.alarms.values(), *self._gates.expiry_times()]
        if self._parts_loaded_at and not self._has_jobs:
            alarms.append(self._parts_loaded_at + _PATIENCE_SECONDS)
        return min(alarms, default=None)

    def assemble(self, now: float) -> None:
        """Brings the jobs up to date, without judging them."""
        self._assemble(now)
        if self._rehearsals and self._has_jobs and not self.loading:
            self._rehearsals.rehearse_if_due(now)

    def _assemble(self, now: float) -> None:
        self._now = self.experience.now = now
        loading = self.loading
        if any(kind.role == "part" and kind is not EVENTS for kind in loading):
            return
        if not self._has_jobs:
            self._parts_loaded_at = self._parts_loaded_at or now
            if loading and now < self._parts_loaded_at + _PATIENCE_SECONDS:
                return
            self._has_jobs = True
            self._rejudge_everything()
        alarms = self._view_maker.alarms
        for uid in [uid for uid, due in alarms.items() if due <= now]:
            del alarms[uid]
            self.graph.touch(uid)
            self._needing_a_view.add(uid)
        for uid in self.graph.take_touched():
            give_way()
            self._build(uid)

    def _build(self, uid: str) -> None:
        old, new = self.jobs.get(uid), self._builder.build(uid, self._now)
        if old and new and old.failure and not new.failure:
            new = replace(new, failure=old.failure)  # Its controller has deleted the pod that told of it.
        if old or new:
            self._replace_job(uid, old, new)

    def _replace_job(self, uid: str, old: Job | None, new: Job | None) -> None:
        if new:
            self.jobs[uid] = new
            self._view_maker.note_job(new)
        else:
            del self.jobs[uid]
        if old and new and replace(old, members=new.members) == new:
            # Nothing that a system judges has changed.
            if view := self.views.get(uid):
                self.views[uid] = replace(view, job=new)
            return
        if old and old.outcome and not new:
            self._ended_and_deleted[uid] = old
        for subscriber in self.subscribers:
            subscriber.on_job(old, new)
        self._needing_a_view.add(uid)
        self._gates.note_job(uid, old, new)

    def settle(self, now: float) -> None:
        """Judges whatever has changed."""
        self._assemble(now)
        self.is_dirty = False
        self._needing_a_view.update(self._view_maker.newly_passed_over())
        changes = self._gates.judge(self.jobs, self._needing_a_view, now)
        self._needing_a_view = set()
        for scope, judgement in changes.judgements.items():
            self._estimator.note(scope, judgement)
            if judgement.new_scheduler:
                self._playable[scope] = judgement
            else:
                self._playable.pop(scope, None)
        if changes.jobs or changes.queues:
            self._revision = next(_revisions)
        stale_since = [state.since for state in self.store.states.values() if state.since]
        clock = Clock(now, seen_until=min([now, *stale_since]), is_loading=bool(self.loading))
        for uid in sorted(changes.jobs):
            give_way()
            self._update_view(uid, clock)
        self.is_complete = self._has_jobs and not clock.is_loading
        for subscriber in self.subscribers:
            if self._has_jobs:
                for key in changes.queues:
                    subscriber.on_queue(key, self._gates.queues.get(key), now)
            subscriber.on_settled(self.is_complete)

    def _update_view(self, uid: str, clock: Clock) -> None:
        old = self.views.get(uid)
        if ended := self._ended_and_deleted.pop(uid, None):
            last = JobView(ended, old.queue if old else None)
            self._announce(old, last, clock.now)
            old = last
        if job := self.jobs.get(uid):
            self.views[uid] = self._view_maker.view_of(job, old, clock)
        else:
            self.views.pop(uid, None)
            self._view_maker.forget(uid)
        self._announce(old, self.views.get(uid), clock.now)

    def _announce(self, old: JobView | None, new: JobView | None, now: float) -> None:
        for subscriber in self.subscribers:
            subscriber.on_view(old, new, now, self._job_with)

    def _job_with(self, uid: str) -> Job | None:
        return self.jobs.get(self.graph.root_of(uid))

    def estimate_again(self) -> None:
        """Its experience has grown although nothing in the cluster has changed."""
        for scope, judgement in self._playable.items():
            self._estimator.note(scope, judgement)

    def estimating(self, now: float, everything: bool = False) -> Iterator[None]:
        """Refreshes the estimates that are due, pausing between small pieces of work."""
        if not self.loading:
            yield from self._estimator.refresh(self.views, now, everything)

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        return self._estimator.estimates

    @property
    def next_estimate(self) -> float | None:
        return None if self.loading else self._estimator.next_due

    @property
    def queues(self) -> Mapping[QueueKey, Queue]:
        if self._has_jobs:
            return self._gates.queues
        # Their bars can be shown long before their jobs can be counted.
        return {key: replace(queue, jobs=QueueJobs()) for key, queue in self._gates.queues.items()}

    def picture(self, now: float, notice: str = "") -> Picture:
        store = self.store
        picture = Picture(
            origin=self.origin,
            time=now,
            revision=self._revision,
            has_jobs=self._has_jobs,
            jobs=dict(self.views),
            queues=self.queues,
            estimates=self.estimates,
            nodes=self._gates.nodes,
            pools={name: pool for system in self.systems for name, pool in system.pools(store).items()},
            autoscaled=has_autoscaler(store),
            states=dict(store.states),
            counts={kind: len(store.all(kind)) for kind in store.kinds},
            malformed=store.describe_malformed(),
            wording={system.name: system.wording for system in self.systems},
            notice=notice,
        )
        for subscriber in self.subscribers:
            picture = subscriber.added_to(picture)
        return picture

    def snapshot(self, now: float) -> Picture:
        """The whole picture at once, estimates included."""
        self.settle(now)
        for _ in self.estimating(now, everything=True):
            pass
        return self.picture(now)


def _what_is_known(state: KindState) -> tuple[object, ...]:
    """The part of a kind's state that verdicts depend on."""
    return state.has_data, state.none_in_file, state.namespaces, state.phase == "absent", state.phase == "loading"
