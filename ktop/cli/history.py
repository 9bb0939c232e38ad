"""`ktop history`: the jobs that have ended, deleted ones too."""

import dataclasses
from argparse import Namespace

from msgspec.structs import replace

from ktop.cli import exit_status
from ktop.cli.common import print_data, print_lines, scene_for, warn
from ktop.cli.past import past_in_files, past_of_cluster, period_of, report_faults
from ktop.monitor.picture import Picture
from ktop.report.history import ended_jobs, gaps_of, history_json, names_users, query_for
from ktop.report.pages.ended import add_table, coverage_in_words
from ktop.report.sheet import Page, Scene
from ktop.sources.history.entries import JobQuery


def _read(args: Namespace) -> Picture:
    if args.files or args.demo:
        return past_in_files(args)

    def query(picture: Picture) -> JobQuery:
        since, until = period_of(args, picture.time)
        return query_for(scene_for(args, picture).selection)._replace(since=since, until=until)

    picture, records = past_of_cluster(args, query)
    return dataclasses.replace(picture, past=replace(picture.past, ended={each.uid: each for each in records}))


def _whose(scene: Scene) -> str:
    if not scene.lens.mine:
        return ""
    if names_users(scene.selection, scene.picture.past.ended.values()):
        return f"--mine took you for {' or '.join(scene.selection.me) or 'nobody'}; --me gives another name."
    return f"No job names a user, so --mine took those of namespace {scene.picture.origin.namespace or '(none)'}."


def run(args: Namespace) -> int:
    picture = _read(args)
    if picture.notice:
        warn(picture.notice)
    scene = scene_for(args, picture)
    since, until = period_of(args, picture.time)
    # The newest come last, where a terminal leaves them in sight.
    records, gaps = ended_jobs(scene, since, until)[::-1], gaps_of(scene, since, until)
    if args.output:
        print_data(args, history_json(scene, records, gaps))
    else:
        page = Page(scene.width)
        if records:
            add_table(page, records, scene.now, width=None)
            page.row([])
        else:
            page.say("No ended job was found.")
        page.say(coverage_in_words(scene, gaps), "dim")
        page.say(_whose(scene), "dim")
        print_lines(args, page.sheet("").lines())
    report_faults(picture)
    return exit_status.SUCCESS
