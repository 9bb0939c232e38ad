"""Notes verdicts, and what then happened."""

from collections.abc import Callable
from dataclasses import dataclass

from ktop import __version__
from ktop.kube.meta import Stored
from ktop.model.findings import NEEDS_A_PERSON, Finding
from ktop.model.job import Job
from ktop.monitor.past.edits import Edits, has_given_back_room, was_edited
from ktop.monitor.past.watching import Watching
from ktop.monitor.picture import JobView
from ktop.monitor.subscriber import FindJob, Subscriber
from ktop.sources.history.entries import Prediction, Result
from ktop.sources.stream import Change

# A verdict that stood for less time may only show that one kind's changes arrived before another's.
_SHORTEST_STAND = 60
# A watch that died silently is found out within this time, and the edit that it missed then arrives.
_WAIT_FOR_EDITS = 200
_SAME_MOMENT = 5
_WILL_NOT_START = ("never", "stuck")


@dataclass
class _Claim:
    """That a job will not start."""

    job: Job
    finding: Finding
    since: float
    withdrawn: float = 0
    started: float = 0
    edited: float = 0
    """When the job itself was last changed."""


class VerdictLog(Subscriber):
    def __init__(self, watching: Watching, clock: Callable[[], float], keep: Callable[[Prediction], None]) -> None:
        self._watching = watching
        self._clock = clock
        self._keep = keep
        self._edits = Edits()
        self._obstacle_moved = 0.0
        """When a holder that stays last gave back room, or a job that may block a line was last edited or left."""
        self._last_submission = 0.0
        self._promised: dict[str, float] = {}
        """Since when each job is said to start."""
        self._claims: dict[str, _Claim] = {}
        self._contradicted: list[_Claim] = []

    def on_change(self, change: Change, old: Stored | None) -> None:
        self._edits.note(change, old, self._clock())

    def on_job(self, old: Job | None, new: Job | None) -> None:
        now = self._clock()
        if not old:
            self._last_submission = now
            return
        if has_given_back_room(old, new):
            self._obstacle_moved = now
        if new and (claim := self._claims.get(old.uid)) and was_edited(old, new):
            claim.edited = now

    def on_view(self, old: JobView | None, new: JobView | None, now: float, find_job: FindJob) -> None:
        if not (view := new or old):
            return
        if old and old.finding and old.finding.verdict in NEEDS_A_PERSON and _was_acted_on(old.job, new):
            self._obstacle_moved = now
        self._follow_promise(view.job, new, now)
        self._follow_claim(view.job, new, now)

    def _follow_promise(self, job: Job, view: JobView | None, now: float) -> None:
        if view and job.state == "waiting":
            finding = view.finding
            if finding and finding.verdict == "starts" and finding.cause != "starting" and not job.started:
                self._promised.setdefault(job.uid, now)
        elif since := self._promised.pop(job.uid, 0):
            has_started = bool(job.started) or job.state in ("partial", "running")
            result: Result = "started" if has_started else "left"
            if not (has_started or self._watching.current):
                result = "unseen"
            self._keep(Prediction(uid=job.uid, verdict="starts", result=result, time=now, since=since))

    def _follow_claim(self, job: Job, view: JobView | None, now: float) -> None:
        claim, finding = self._claims.get(job.uid), view.finding if view else None
        if finding and finding.verdict in _WILL_NOT_START:
            if claim and not claim.withdrawn and claim.finding.verdict == finding.verdict:
                claim.finding = finding
            elif job.state == "waiting":
                self._claims[job.uid] = _Claim(job, finding, since=now)
            return
        if not claim:
            return
        claim.withdrawn = claim.withdrawn or now
        if claim.withdrawn == now and claim.finding.verdict == "stuck" and now - self._last_submission < _SAME_MOMENT:
            claim.edited = now  # A newcomer can change shares or preempt a holder, and no verdict allows for one.
        if claim.withdrawn - claim.since < _SHORTEST_STAND:
            del self._claims[job.uid]
        elif view and _runs_whole(job):
            claim.started = now
            self._contradicted.append(self._claims.pop(job.uid))
        elif not view or job.outcome:
            del self._claims[job.uid]
            if now - claim.withdrawn < _SHORTEST_STAND and not job.started:
                self._settle(claim, "held" if self._watching.current else "unseen", now)

    def tick(self, now: float, is_last: bool = False) -> None:
        for uid, claim in self._claims.items():
            if not claim.withdrawn and now - claim.since >= _SHORTEST_STAND and (since := self._promised.pop(uid, 0)):
                self._keep(Prediction(uid=uid, verdict="starts", result="revised", time=claim.since, since=since))
        undecided = []
        for claim in self._contradicted:
            result = self._result_of(claim)
            if result != "contradicted" or now - claim.started >= _WAIT_FOR_EDITS:
                self._settle(claim, result, claim.started)
            elif is_last:
                self._settle(claim, "unseen", claim.started)
            else:
                undecided.append(claim)
        self._contradicted = undecided

    def _result_of(self, claim: _Claim) -> Result:
        """A verdict is judged anew after every change, so only changes from about its last moment on can excuse it."""
        finding, span = claim.finding, self._watching.current
        window = claim.withdrawn - _SHORTEST_STAND
        if not span or span.start > window or finding.evidence == "reported" or finding.holders.unseen:
            return "unseen"
        changes = [claim.edited, self._edits.last_for(claim.job.namespace)]
        if finding.verdict == "stuck" or finding.cause == "nodes":
            changes.append(self._obstacle_moved)
        return "overtaken" if max(changes) > window else "contradicted"

    def _settle(self, claim: _Claim, result: Result, time: float) -> None:
        job, finding = claim.job, claim.finding
        prediction = Prediction(
            uid=job.uid,
            verdict=finding.verdict,
            result=result,
            time=time,
            since=claim.since,
            job=f"{job.ref.kind} {job.namespace}/{job.name}",
            cause=finding.cause,
            system=finding.system or "",
            queue=finding.queue,
            ktop=__version__,
        )
        self._keep(prediction)


def _runs_whole(job: Job) -> bool:
    """A job that got only some of its pods is no proof, since the verdict may have been about the others."""
    has_all = job.state == "running" or job.outcome == "succeeded"
    return has_all and any(pod.started for pod in job.members.pods)


def _was_acted_on(old: Job, view: JobView | None) -> bool:
    if not view or view.job.outcome == "failed" or was_edited(old, view.job):
        return True
    return view.finding is not None and view.finding.verdict == "blocked" and view.job != old
