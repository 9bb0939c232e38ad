"""`ktop wait`: block until jobs start or end, and fail as soon as it is clear that one will not."""

import asyncio
import contextlib
import sys
from argparse import Namespace
from collections.abc import Hashable

from ktop.cli import exit_status
from ktop.cli.awaited import AwaitedJobs
from ktop.cli.common import print_lines, session_for, warn
from ktop.cli.families import may_be_elsewhere
from ktop.cli.names import NoSuchJobError, bare
from ktop.cli.outcome import failed_read, unreadable_error
from ktop.kube.errors import KtopError
from ktop.kube.pod import PODS
from ktop.model.job import Job
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.progress import Progress
from ktop.monitor.session import Session
from ktop.report import units
from ktop.report.explanation import explanation
from ktop.report.timing import timing

# A short timeout still allows this long for a first answer.
_LOADING_GRACE_SECONDS = 30
_SILENT_LOADING_SECONDS = 15
_RECONNECT_SECONDS = 5
_MOST_JOBS_EXPLAINED_SINGLY = 4


def _is_loaded(picture: Picture) -> bool:
    return picture.has_jobs and not picture.kinds_in("loading")


def _is_current(picture: Picture) -> bool:
    return _is_loaded(picture) and not picture.stale


class Waiter:
    """Turns each picture into what there is to say, and in the end into an exit status."""

    def __init__(self, args: Namespace, session: Session, earlier: "Waiter | None" = None) -> None:
        """`earlier` has tried already, and found no job for some of the names."""
        self.jobs: AwaitedJobs = AwaitedJobs(args, session.monitor, earlier.jobs.unfound_names if earlier else ())
        self._args = args
        self._store = session.monitor.store
        self._until_done = args.goal == "done"
        self._goal_in_words = "succeeded" if self._until_done else "started"
        self._began: float | None = None
        self._has_read = False
        self._was_current = True
        self._held_up_since: dict[str, float] = {}
        self._said: set[Hashable] = earlier._said if earlier else set()

    def say_once(self, key: Hashable, text: str) -> None:
        if key not in self._said:
            self._said.add(key)
            print_lines(self._args, [[(text, "")]])
            sys.stdout.flush()

    def check(self, picture: Picture, judged: Picture, now: float) -> int | None:
        """The exit status, once there is one. `picture` has the jobs' own state, and `judged` their verdicts."""
        if self._began is None:
            self._began = now
        waited = now - self._began
        if picture.notice and picture.notice not in self._said:
            self._said.add(picture.notice)
            warn(picture.notice)
        if stale := picture.stale or judged.stale:
            self.say_once(("stale", stale.reason), f"The picture is stale ({stale.reason}); still waiting.")
        if _is_current(picture):
            self._has_read = True
            self.jobs.find(picture)
            if picture.origin.mode == "live":  # In a recording, a job may be submitted later.
                self.jobs.require_all(picture)

        status = None
        if self._has_read:
            status = self._check_jobs(picture, judged, now)
            self._was_current = _is_current(picture)
        elif picture.origin.mode == "live":
            self._check_first_read(picture, waited)

        if status is None and self._is_past_timeout(picture, judged, waited):
            return self.give_up(picture, "The timeout passed")
        return status

    def _check_first_read(self, picture: Picture, waited: float) -> None:
        if picture.stale and waited >= self._args.patience:
            raise unreadable_error(picture, "there is no telling how far the job has come")
        if not picture.stale and waited >= _SILENT_LOADING_SECONDS:
            self.say_once("loading", "The cluster is slow to answer; still waiting.")

    def _is_past_timeout(self, picture: Picture, judged: Picture, waited: float) -> bool:
        if self._args.timeout is None:
            return False
        lacks_verdicts = not _is_loaded(judged) and any(progress.job.waits for progress in self.jobs.pending.values())
        is_loading = not _is_loaded(picture) or lacks_verdicts
        grace = _LOADING_GRACE_SECONDS if is_loading and not picture.stale else 0
        return bool(waited >= self._args.timeout + grace)

    def give_up(self, picture: Picture, why: str) -> int:
        if not self._has_read:
            raise unreadable_error(picture, "there is no telling how far the job has come")
        self.jobs.require_all(picture)
        names = [progress.job.name for progress in self.jobs.pending.values()]
        goal = "ended" if self._until_done else "started"
        caveat = " when last seen" if failed_read(picture) else ""
        self.say_once("timeout", f"{why}, and {units.listed(names[:3], len(names))} had not {goal}{caveat}.")
        return exit_status.NOT_YET

    def _check_jobs(self, picture: Picture, judged: Picture, now: float) -> int | None:
        for progress in list(self.jobs.pending.values()):
            if status := self._check_job(progress, picture, judged, now):
                return status
        if self.jobs.pending or not self.jobs.are_all_found:
            return None
        if (self._args.selector or self.jobs.families) and not _is_current(picture):
            return None  # There may be jobs with those labels, or of that family, that have not been seen.
        if len(self.jobs.reached) > 1:
            self.say_once("all", f"All {len(self.jobs.reached)} jobs have {self._goal_in_words}.")
        return exit_status.SUCCESS

    def _check_job(self, progress: Progress, picture: Picture, judged: Picture, now: float) -> int | None:
        """The status with which this job fails the command, if it does."""
        latest = self.jobs.latest.get(progress.job.uid)
        if latest and _is_current(picture):
            progress.observe(latest)
        job = progress.job
        if self._until_done and job.ends is False:
            raise KtopError(f"{job.name} is a service, which is never done. Leave out --for done.")

        has_reached_goal = job.outcome == "succeeded" if self._until_done else progress.has_run
        if has_reached_goal:
            self.say_once((job.uid, "reached"), f"{job.name} has {self._goal_in_words}.")
            self.jobs.mark_reached(job.uid)
            return None
        if job.outcome == "failed":
            return self._report_failure(progress, picture, now)
        if not _is_current(picture):  # An old picture shows neither a deletion nor a verdict.
            return None
        if not latest or progress.is_deleted:
            return self._report_deletion(job, picture)

        if progress.has_run:
            self.say_once((job.uid, "started"), f"{job.name} has started.")
        if not job.waits:
            view = picture.jobs.get(job.uid)
            return self._check_obstacles(view, picture, now) if view else None
        if _is_current(judged) and (judged_view := judged.jobs.get(job.uid)):
            return self._check_obstacles(judged_view, judged, now)
        return None

    def _report_failure(self, progress: Progress, picture: Picture, now: float) -> int:
        job = progress.job
        self.say_once((job.uid, "failure"), f"{job.name}: {explanation(picture, JobView(job), now)}")
        if progress.has_run:
            return exit_status.JOB_FAILED
        self.say_once(job.uid, f"{job.name} failed before it started.")
        return exit_status.GONE

    def _report_deletion(self, job: Job, picture: Picture) -> int:
        kind = job.members.kind if job.members.kind and job.members.owner else PODS
        goal = "ended" if self._until_done else "started"
        if not self._store.knows(kind, job.namespace):
            raise KtopError(f"{job.name} can no longer be read. `ktop doctor` shows which rights are missing.")
        may_have_missed_its_end = self._until_done and picture.states[kind].polled
        if not self._was_current or may_have_missed_its_end:
            raise KtopError(
                f"{job.name} was deleted while it could not be watched, so whether it had {goal} is unknown. "
                "Check what it left behind."
            )
        self.say_once(job.uid, f"{job.name} was deleted before it {goal}.")
        return exit_status.GONE

    def _check_obstacles(self, view: JobView, picture: Picture, now: float) -> int | None:
        job = view.job
        self._explain(view, picture, now)
        # A job that runs in waves can end although some of its pods never get room beside the others.
        is_working = job.started and job.state == "partial" and not job.together and not job.trouble
        if view.finding and view.finding.verdict == "never":
            return exit_status.NEVER_FITS
        if is_working or not view.needs_a_person:
            self._held_up_since.pop(job.uid, None)
            return None
        if now - self._held_up_since.setdefault(job.uid, now) < self._args.patience:
            return None
        goal = "end" if self._until_done else "start"
        self.say_once(job.uid, f"{job.name} will not {goal} unless someone acts; giving up.")
        return exit_status.NEEDS_A_PERSON

    def _explain(self, view: JobView, picture: Picture, now: float) -> None:
        job, finding = view.job, view.finding
        # A sweep's jobs wait for one reason, which is said once.
        speaker = job.uid if len(self.jobs.pending) <= _MOST_JOBS_EXPLAINED_SINGLY else job.family
        reason = (finding.verdict, finding.cause, finding.queue) if finding else None
        if words := explanation(picture, view, now):
            self.say_once((speaker, reason, job.trouble), f"{job.name}: {words}")
        if job.uid in picture.estimates and (words := timing(picture, view, now)):
            self.say_once((speaker, "estimate"), f"{job.name}: {words}")


async def _follow_whole_cluster(session: Session, waiter: Waiter) -> None:
    while True:
        try:
            await session.connect(may_prompt=True)
            break
        except KtopError as error:
            waiter.say_once(("connect", str(error)), f"{error} Still waiting.")
            await asyncio.sleep(_RECONNECT_SECONDS)
    await session.run()


async def _wait(args: Namespace, session: Session, waiter: Waiter, may_narrow: bool) -> int:
    await session.connect(may_prompt=True)
    if may_narrow:
        await session.narrow_to([] if args.selector else [bare(name) for name in args.names], args.namespace)

    # A verdict needs every namespace. A second session reads them once a job is seen to wait, so that the watches on
    # the jobs themselves are never interrupted, and a start is reported while the rest is still loading.
    judging = session_for(args) if session.is_narrowed else session
    judging.is_subject = waiter.jobs.includes
    following: asyncio.Task[None] | None = None

    async with asyncio.TaskGroup() as tasks, contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            judged = judging.picture if session.is_narrowed else picture
            status = waiter.check(picture, judged, session.now())
            if status is not None:
                break
            a_job_waits = any(progress.job.waits for progress in waiter.jobs.pending.values())
            if session.is_narrowed and a_job_waits and not following:
                judging.on_picture = session.on_picture
                following = tasks.create_task(_follow_whole_cluster(judging, waiter))
        else:
            status = waiter.give_up(picture, "The file ended")
        if following:
            following.cancel()
    return status


def _may_have_missed_a_family(args: Namespace, session: Session, jobs: AwaitedJobs) -> bool:
    if session.is_narrowed:
        return any(may_be_elsewhere(name, args.namespace) for name in jobs.unfound_names)
    # Only its end shows that a recording has no job of that name.
    is_replay = session.monitor.origin.mode == "replay"
    return is_replay and any(map(jobs.has_seen_a_family, jobs.unfound_names))


def run(args: Namespace) -> int:
    session = session_for(args)
    waiter = Waiter(args, session)
    try:
        return asyncio.run(_wait(args, session, waiter, may_narrow=True))
    except* NoSuchJobError:
        if not _may_have_missed_a_family(args, session, waiter.jobs):
            raise
    session = session_for(args)
    return asyncio.run(_wait(args, session, Waiter(args, session, earlier=waiter), may_narrow=False))
