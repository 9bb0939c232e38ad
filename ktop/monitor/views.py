"""Makes the view of a job that a picture shows, and notices when `starting` has gone on too long."""

from typing import NamedTuple

from msgspec.structs import replace

from ktop.model.doubts import Unexplained
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.queues import QueuePosition
from ktop.model.reasons import Loading, RetryingFailedPod, Stalled, Starting
from ktop.model.refusals import REFUSAL_LIFETIME
from ktop.monitor.actors import Actor, actions_for, actor_for, refused_at
from ktop.monitor.gates import Gates
from ktop.monitor.merge import merge
from ktop.monitor.picture import JobView

_STALLED_AFTER = 5 * 60
_STALLED_AFTER_IF_SLOW = 20 * 60
_LONGEST_JOB_BACKOFF = 10 * 60
# Work that was under way when a job's way cleared may still be finished first.
_PASSED_OVER_AFTER = 30
_LOADING = Finding("unknown", Loading(), None)
_NO_QUEUE = QueuePosition(None)


class Clock(NamedTuple):
    now: float
    seen_until: float
    """Earlier than now while some kind is stale. Time in which nothing could be seen counts towards no stall."""
    is_loading: bool


class _Clear(NamedTuple):
    """Since when nothing has been in a job's way, and which system was then to act."""

    system: str | None
    since: float
    refusals_explained_until: float
    """A refusal from then or before may have had a cause that has since gone."""


class ViewMaker:
    def __init__(self, gates: Gates) -> None:
        self.alarms: dict[str, float] = {}
        """When each job's view changes even if the cluster does not."""
        self.starting: dict[str, _Clear] = {}
        self._gates = gates
        self._last_action: dict[Actor, float] = {}
        self._awaited: dict[str, tuple[Actor, float]] = {}
        """For each job that is starting, who must act, and from when an action for another job passes it over."""

    def fork(self, gates: Gates) -> "ViewMaker":
        fork = ViewMaker(gates)
        fork.alarms = dict(self.alarms)
        fork.starting = dict(self.starting)
        fork._last_action = dict(self._last_action)
        fork._awaited = dict(self._awaited)
        return fork

    def note_job(self, job: Job) -> None:
        for actor, time in actions_for(job):
            self._last_action[actor] = max(time, self._last_action.get(actor, 0))

    def newly_passed_over(self) -> list[str]:
        return [uid for uid, (actor, since) in self._awaited.items() if self._last_action.get(actor, 0) > since]

    def forget(self, uid: str) -> None:
        self.alarms.pop(uid, None)
        self.starting.pop(uid, None)
        self._awaited.pop(uid, None)

    def view_of(self, job: Job, old: JobView | None, clock: Clock) -> JobView:
        uid = job.uid
        self.alarms.pop(uid, None)
        self._awaited.pop(uid, None)
        if job.refusal and not job.members.owner:
            self.alarms[uid] = job.refusal.time + REFUSAL_LIFETIME
        judgements = self._gates.judgements_of(uid)
        place = next((each.positions[uid] for each in judgements if uid in each.positions), _NO_QUEUE)
        if not job.waits:
            self.starting.pop(uid, None)
            return JobView(job, place.queue, idle=bool(job.trouble and job.live))
        if clock.is_loading:
            return JobView(job, place.queue, finding=_LOADING)

        finding, unchecked = merge(job, judgements)
        if isinstance(finding.reason, Starting):
            finding = self._aged(job, finding, finding.reason, old, clock)
        else:
            self.starting.pop(uid, None)
        is_held_up = job.state == "waiting" and finding.cause != "starting" and self._gates.has_pod_outlook(uid)
        return JobView(
            job=job,
            queue=place.queue,
            position=place.position,
            order=place.order,
            finding=finding,
            unchecked=unchecked,
            idle=_holds_quota(job, place) and (is_held_up or bool(job.trouble)),
        )

    def _aged(self, job: Job, finding: Finding, starting: Starting, old: JobView | None, clock: Clock) -> Finding:
        """What `starting` has become by now."""
        clear = self._clear(job, finding.system, starting, old, clock.now)
        # Without its time, the finding stays equal while other jobs come and go.
        still_starting = replace(finding, reason=Starting(note=starting.note))
        awaits_its_controller = not job.queued and job.lacks_pods and not job.has_unplaced_pods
        if awaits_its_controller and job.state == "partial" and not job.refusal:
            return still_starting  # Its owner adds pods at its own pace.
        retry_by = job.last_failure + _LONGEST_JOB_BACKOFF
        if awaits_its_controller and job.ends and job.last_failure and clock.seen_until < retry_by:
            self._set_alarm(job.uid, retry_by, clock.now)
            return Finding("starts", RetryingFailedPod(), finding.system)
        actor = actor_for(job, finding.system)
        is_passed_over = self._is_passed_over(job.uid, actor, clear.since + _PASSED_OVER_AFTER)
        refused = refused_at(job, actor)
        if refused > clear.refusals_explained_until or (refused and is_passed_over):
            return replace(finding.doubted(Unexplained(was_refused=True)), evidence="reported")
        patience = _STALLED_AFTER_IF_SLOW if awaits_its_controller and job.retries_slowly else _STALLED_AFTER
        if clock.seen_until < clear.since + patience:
            self._set_alarm(job.uid, clear.since + patience, clock.now)
            return still_starting
        if is_passed_over:
            return finding.doubted(Unexplained(was_refused=False))
        return replace(finding, verdict="blocked", reason=Stalled(clear.since, starting.note))

    def _is_passed_over(self, uid: str, actor: Actor, since: float) -> bool:
        if self._last_action.get(actor, 0) > since:
            return True
        self._awaited[uid] = actor, since
        return False

    def _clear(self, job: Job, system: str | None, starting: Starting, old: JobView | None, now: float) -> _Clear:
        known = self.starting.get(job.uid)
        if known and known.since and known.system == system:
            return known
        before = old.finding if old else None
        if before and before.cause != "loading":
            # A system that it has only just reached has had no cause to refuse it before.
            was_held_here = before.system == system
            clear = _Clear(system, now, refusals_explained_until=now if was_held_here else starting.clear_since)
        else:
            admissions = (admission.admitted for admission in job.admissions)
            creations = (pod.meta.created for pod in job.members.pods)
            since = min(now, max([starting.clear_since, job.since, *admissions, *creations]))
            clear = _Clear(system, since, refusals_explained_until=starting.clear_since)
        self.starting[job.uid] = clear
        return clear

    def _set_alarm(self, uid: str, due: float, now: float) -> None:
        if due > now:
            self.alarms[uid] = min(due, self.alarms.get(uid, due))


def _holds_quota(job: Job, place: QueuePosition) -> bool:
    if not job.admissions:
        return bool(place.queue and job.live)
    return not job.queued and (job.state == "partial" or any(each.reserves_quota for each in job.admissions))
