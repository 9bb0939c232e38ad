"""`ktop wait`: block until jobs start, and fail as soon as it is clear that one will not."""

import asyncio
import contextlib
import sys
from argparse import Namespace
from collections.abc import Hashable, Iterable, Sequence

from ktop.cli.common import lens_for, print_lines, session_for
from ktop.cli.names import bare, matching, the_job
from ktop.kube.errors import KtopError
from ktop.kube.selectors import matches_all
from ktop.model.job import Job
from ktop.monitor.picture import JobView, Picture
from ktop.report import units
from ktop.report.explanation import explanation
from ktop.report.timing import timing

STARTED, NEVER, OUT_OF_PATIENCE, TIMED_OUT, GONE = 0, 3, 4, 5, 6


class Vigil:
    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._selector = lens_for(args).selector
        self._awaited: dict[str, str] = {}
        self._started: set[str] = set()
        self._held_up_since: dict[str, float] = {}
        self._said: set[Hashable] = set()

    def subjects(self, jobs: Iterable[Job]) -> list[Job]:
        jobs = list(jobs)
        return self._selected(jobs) + [
            job for name in self._args.names for job in matching(jobs, name, self._args.namespace)
        ]

    def _selected(self, jobs: Sequence[Job]) -> list[Job]:
        in_scope = (job for job in jobs if self._selector and self._args.namespace in ("", job.namespace))
        return [job for job in in_scope if matches_all(self._selector, job.labels)]

    def _say(self, key: Hashable, text: str) -> None:
        if text and key not in self._said:
            self._said.add(key)
            print_lines(self._args, [[(text, "")]])
            sys.stdout.flush()

    def check(self, picture: Picture, now: float) -> int | None:
        """The exit status, once there is one."""
        if not picture.has_jobs or picture.kinds_in("loading"):
            return None
        if picture.stale:  # nothing is concluded from an old picture
            self._say(("stale", picture.stale.reason), f"The picture is stale ({picture.stale.reason}); still waiting.")
        jobs = [view.job for view in picture.jobs.values()]
        found = self._selected(jobs)
        if not (self._awaited or self._started):
            if picture.stale:
                return None
            found += [the_job(jobs, name, self._args.namespace, picture.origin.namespace) for name in self._args.names]
            if not found:
                raise KtopError(
                    f"No job has the labels {self._args.selector}. `ktop status -l` shows what a selector matches."
                )
        self._awaited |= {job.uid: job.name for job in found if job.uid not in self._started}
        for uid, name in list(self._awaited.items()):
            if status := self._check_job(picture, picture.jobs.get(uid), uid, name, now):
                return status
        if self._awaited:
            return None
        self._say("all", f"All {len(self._started)} jobs have started." if len(self._started) > 1 else "")
        return STARTED

    def _check_job(self, picture: Picture, view: JobView | None, uid: str, name: str, now: float) -> int | None:
        if view and (view.job.started or view.job.outcome == "succeeded"):
            self._say((uid, "started"), f"{self._awaited.pop(uid)} has started.")
            self._started.add(uid)
            return None
        if picture.stale:
            return None
        if not view or view.job.outcome:
            self._say(uid, f"{name} {'failed' if view else 'was deleted'} before it started.")
            return GONE
        job, finding = view.job, view.finding
        # A sweep's jobs wait for one reason, which is said once.
        speaker = uid if len(self._awaited) < 5 else job.family
        reason = (finding.verdict, finding.cause, finding.subject) if finding else None
        self._say((speaker, reason, job.trouble), (words := explanation(picture, view, now)) and f"{name}: {words}")
        self._say(
            (speaker, "estimate"),
            f"{name}: {timing(picture, view, now)}" if uid in picture.estimates and timing(picture, view, now) else "",
        )
        if finding and finding.verdict == "never":
            return NEVER
        if not view.needs_a_person:
            self._held_up_since.pop(uid, None)
        elif now - self._held_up_since.setdefault(uid, now) >= self._args.patience:
            self._say(uid, f"{name} will not start unless someone acts; giving up.")
            return OUT_OF_PATIENCE
        return None

    def time_out(self, why: str) -> int:
        self._say(
            "timeout",
            f"{why}, and {units.listed(list(self._awaited.values())[:3], len(self._awaited)) or 'it'} had not started.",
        )
        return TIMED_OUT


async def _wait(args: Namespace) -> int:
    session, vigil = session_for(args), Vigil(args)
    await session.connect(may_prompt=True)
    await session.read_only_for([] if args.selector else list(map(bare, args.names)), args.namespace, vigil.subjects)
    deadline = None
    async with contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            now = session.now()
            if (status := vigil.check(picture, now)) is not None:
                return status
            deadline = deadline or (None if args.timeout is None else now + args.timeout)
            if deadline and now >= deadline and (picture.has_jobs or now >= deadline + 30):
                return vigil.time_out("The timeout passed")
    return vigil.time_out("The file ended")


def run(args: Namespace) -> int:
    return asyncio.run(_wait(args))
