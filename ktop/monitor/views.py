"""Makes the view of a job that a picture shows, and notices when `starting` has gone on too long."""

from typing import NamedTuple

from msgspec.structs import replace

from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.job_builder import REFUSAL_LIFETIME
from ktop.model.queues import QueuePosition
from ktop.model.reasons import Loading, RetryingFailedPod, Stalled, Starting
from ktop.monitor.gates import Gates
from ktop.monitor.merge import merge
from ktop.monitor.picture import JobView

_STALLED_AFTER = 5 * 60
_STALLED_AFTER_IF_SLOW = 20 * 60
_LONGEST_JOB_BACKOFF = 10 * 60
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


class ViewMaker:
    def __init__(self, gates: Gates) -> None:
        self.alarms: dict[str, float] = {}
        """When each job's view changes even if the cluster does not."""
        self.starting: dict[str, _Clear] = {}
        self._gates = gates

    def fork(self, gates: Gates) -> "ViewMaker":
        fork = ViewMaker(gates)
        fork.alarms = dict(self.alarms)
        fork.starting = dict(self.starting)
        return fork

    def forget(self, uid: str) -> None:
        self.alarms.pop(uid, None)
        self.starting.pop(uid, None)

    def view_of(self, job: Job, old: JobView | None, clock: Clock) -> JobView:
        uid = job.uid
        self.alarms.pop(uid, None)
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
        holds_quota = not job.queued and bool(job.admissions or (place.queue and job.live))
        is_held_up = job.state == "waiting" and finding.cause != "starting" and self._gates.has_pod_outlook(uid)
        return JobView(
            job=job,
            queue=place.queue,
            position=place.position,
            finding=finding,
            unchecked=unchecked,
            idle=holds_quota and (is_held_up or bool(job.trouble)),
        )

    def _aged(self, job: Job, finding: Finding, starting: Starting, old: JobView | None, clock: Clock) -> Finding:
        """What `starting` has become by now."""
        clear_since = self._clear_since(job, finding.system, starting, old, clock.now)
        # Without its time, the finding stays equal while other jobs come and go.
        still_starting = replace(finding, reason=Starting(note=starting.note))
        awaits_its_controller = not job.queued and job.lacks_pods and not job.has_unplaced_pods
        if awaits_its_controller and job.state == "partial" and not job.refusal:
            return still_starting  # Its owner adds pods at its own pace.
        retry_by = job.last_failure + _LONGEST_JOB_BACKOFF
        if awaits_its_controller and job.ends and job.last_failure and clock.seen_until < retry_by:
            self._set_alarm(job.uid, retry_by, clock.now)
            return Finding("starts", RetryingFailedPod(), finding.system)
        patience = _STALLED_AFTER_IF_SLOW if awaits_its_controller and job.retries_slowly else _STALLED_AFTER
        if clock.seen_until < clear_since + patience:
            self._set_alarm(job.uid, clear_since + patience, clock.now)
            return still_starting
        return replace(finding, verdict="blocked", reason=Stalled(clear_since, starting.note))

    def _clear_since(self, job: Job, system: str | None, starting: Starting, old: JobView | None, now: float) -> float:
        known = self.starting.get(job.uid)
        if known and known.since and known.system == system:
            return known.since
        since = now
        was_seen_waiting = old is not None and old.finding is not None and old.finding.cause != "loading"
        if not was_seen_waiting:
            admissions = (admission.admitted for admission in job.admissions)
            creations = (pod.meta.created for pod in job.members.pods)
            since = min(now, max([starting.clear_since, job.since, *admissions, *creations]))
        self.starting[job.uid] = _Clear(system, since)
        return since

    def _set_alarm(self, uid: str, due: float, now: float) -> None:
        if due > now:
            self.alarms[uid] = min(due, self.alarms.get(uid, due))
