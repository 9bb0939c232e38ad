"""`ktop why`: the explanation of one job, or of a family."""

import asyncio
from argparse import Namespace
from functools import partial

from ktop.cli import exit_status
from ktop.cli.common import print_data, print_lines, scene_for, session_for, warned_about
from ktop.cli.families import is_a_family, may_be_elsewhere, says_family, the_family
from ktop.cli.gone import explain_if_gone
from ktop.cli.names import bare, cluster_flags, matching, the_job
from ktop.model.job import Job
from ktop.monitor.advice import is_wholly_idle
from ktop.monitor.answers import Answers
from ktop.monitor.log_tails import MOST_LINES, fetch_tail, log_source
from ktop.monitor.picture import Picture
from ktop.monitor.remedies.search import remedies_for
from ktop.monitor.session import Session
from ktop.monitor.what_if.outcome import finished
from ktop.report import json_report
from ktop.report.explanation import without_advice
from ktop.report.lens import Fold
from ktop.report.pages.job import headline
from ktop.report.pages.log_tail import add_log_tail, log_json
from ktop.report.pages.members import add_members, members_to_explain
from ktop.report.pages.position import add_place_in_line
from ktop.report.pages.why import explain
from ktop.report.remedies import add_remedies, remedies_json
from ktop.report.sheet import Page
from ktop.report.text import Line

_WIDEST_PAGE = 120


async def _read(args: Namespace, session: Session, may_narrow: bool) -> Picture:
    def is_subject(job: Job) -> bool:
        may_be_a_member = says_family(args.name) or job.family.name == bare(args.name)
        return may_be_a_member or bool(matching([job], args.name, args.namespace))

    await session.connect(may_prompt=True)
    session.is_subject = is_subject
    if may_narrow:
        await session.narrow_to([bare(args.name)], args.namespace)
    return await session.once()


def _jobs_of(picture: Picture) -> list[Job]:
    return [view.job for view in picture.jobs.values()]


def run(args: Namespace) -> int:
    session = session_for(args)
    picture = asyncio.run(_read(args, session, may_narrow=True))
    is_found = matching(_jobs_of(picture), args.name, args.namespace)
    if not is_found and session.is_narrowed and may_be_elsewhere(args.name, args.namespace):
        session = session_for(args)
        picture = asyncio.run(_read(args, session, may_narrow=False))
    jobs = _jobs_of(warned_about(picture))
    if not matching(jobs, args.name, args.namespace):
        if is_a_family(jobs, args.name, args.namespace):
            members = the_family(jobs, args.name, args.namespace, picture.origin.namespace)
            fold = Fold(members[0].family, [picture.jobs[job.uid] for job in members])
            _print_family(args, session, picture, fold)
            return exit_status.SUCCESS
        explain_if_gone(args, session, picture)
    explained = _Explained(args, session, picture, the_job(jobs, args.name, args.namespace, picture))
    if args.output:
        print_data(args, json_report.envelope(picture, queues=[], jobs=[explained.entry()]))
    else:
        print_lines(args, explained.lines())
    return exit_status.SUCCESS


def _print_family(args: Namespace, session: Session, picture: Picture, fold: Fold) -> None:
    explained = {view.job.uid: _Explained(args, session, picture, view.job) for view in members_to_explain(fold)}
    if args.output:
        entries = [
            explained[view.job.uid].entry() if view.job.uid in explained else json_report.job_entry(picture, view)
            for view in sorted(fold.views, key=lambda view: view.job.name)
        ]
        print_data(args, json_report.envelope(picture, queues=[], jobs=entries))
        return
    page = Page(min(scene_for(args, picture).width, _WIDEST_PAGE))
    add_members(page, fold)
    print_lines(args, page.sheet("").lines())
    for member in explained.values():
        print_lines(args, [[], *member.lines()])


class _Explained:
    """One job, with its remedies and the end of its log."""

    def __init__(self, args: Namespace, session: Session, picture: Picture, job: Job) -> None:
        self._view = picture.jobs[job.uid]
        self._scene = scene_for(args, picture)._replace(answers=asyncio.run(_log_of(session, picture, job)))
        self._flags = cluster_flags(args)
        self._remedies = finished(
            remedies_for(session.monitor, job.uid, picture.time, partial(is_wholly_idle, picture))
        )

    def entry(self) -> json_report.Json:
        picture, view = self._scene.picture, self._view
        entry = json_report.job_entry(picture, view) | remedies_json(picture, self._remedies, self._flags)
        return entry | {"log": log_json(self._scene, view.job)}

    def lines(self) -> list[Line]:
        scene, view = self._scene, self._view
        page = Page(min(scene.width, _WIDEST_PAGE))
        page.paragraph(headline(scene, view))
        explain(page, scene, without_advice(view) if self._remedies.found else view)
        add_log_tail(page, scene, view.job, most=MOST_LINES)
        add_place_in_line(page, scene, view)
        add_remedies(page, scene.picture, self._remedies, self._flags)
        return page.sheet("").lines()


async def _log_of(session: Session, picture: Picture, job: Job) -> Answers:
    source = log_source(job)
    if not source or picture.origin.mode != "live":
        return Answers()
    tail = await fetch_tail(session.api, source)
    await session.api.close()
    return Answers(log_tails={source: tail})
