"""`ktop why`: one job's explanation."""

import asyncio
from argparse import Namespace
from functools import partial

from ktop.cli import exit_status
from ktop.cli.common import print_data, print_lines, scene_for, session_for, warned_about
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
from ktop.report.pages.job import headline
from ktop.report.pages.log_tail import add_log_tail, log_json
from ktop.report.pages.position import add_place_in_line
from ktop.report.pages.why import explain
from ktop.report.remedies import add_remedies, remedies_json
from ktop.report.sheet import Page


async def _read(args: Namespace, session: Session) -> Picture:
    await session.connect(may_prompt=True)
    session.is_subject = lambda job: bool(matching([job], args.name, args.namespace))
    await session.narrow_to([bare(args.name)], args.namespace)
    return await session.once()


async def _with_its_log(session: Session, picture: Picture, job: Job) -> Answers:
    source = log_source(job)
    if not source or picture.origin.mode != "live":
        return Answers()
    tail = await fetch_tail(session.api, source)
    await session.api.close()
    return Answers(log_tails={source: tail})


def run(args: Namespace) -> int:
    session = session_for(args)
    picture = warned_about(asyncio.run(_read(args, session)))
    jobs = [view.job for view in picture.jobs.values()]
    if not matching(jobs, args.name, args.namespace):
        explain_if_gone(args, session, picture)
    job = the_job(jobs, args.name, args.namespace, picture)
    view, scene = picture.jobs[job.uid], scene_for(args, picture)
    scene = scene._replace(answers=asyncio.run(_with_its_log(session, picture, job)))
    remedies = finished(remedies_for(session.monitor, job.uid, picture.time, partial(is_wholly_idle, picture)))
    if args.output:
        entry = json_report.job_entry(picture, view) | remedies_json(picture, remedies, cluster_flags(args))
        entry["log"] = log_json(scene, job)
        print_data(args, json_report.envelope(picture, queues=[], jobs=[entry]))
    else:
        page = Page(min(scene.width, 120))
        page.paragraph(headline(scene, view))
        explain(page, scene, without_advice(view) if remedies.found else view)
        add_log_tail(page, scene, job, most=MOST_LINES)
        add_place_in_line(page, scene, view)
        add_remedies(page, picture, remedies, cluster_flags(args))
        print_lines(args, page.sheet("").lines())
    return exit_status.SUCCESS
