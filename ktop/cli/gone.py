"""What `ktop why` says of a job that the cluster no longer has."""

import asyncio
from argparse import Namespace
from collections.abc import Iterable

from ktop.cli.common import print_data, print_lines, scene_for, warn
from ktop.cli.names import bare
from ktop.cli.outcome import failed_read
from ktop.cli.past import past_in_files
from ktop.kube.errors import KtopError
from ktop.monitor.picture import Picture
from ktop.monitor.session import Session
from ktop.report import json_report, units
from ktop.report.history import record_entry
from ktop.report.pages.ended import add_record
from ktop.report.pages.kept import faults_in_words
from ktop.report.sheet import Page
from ktop.sources.history.entries import JobQuery
from ktop.sources.history.job_record import JobRecord

_PATIENCE_SECONDS = 5
_MOST_NAMESAKES = 1000


def _records(args: Namespace, session: Session, picture: Picture) -> Iterable[JobRecord]:
    if archive := session.archive:
        archive.patience = _PATIENCE_SECONDS
        query = JobQuery(name=bare(args.name), ended=None)
        records = asyncio.run(archive.jobs(query, _MOST_NAMESAKES))
        for text in faults_in_words(archive.state):
            warn(text)
        return records
    if picture.origin.mode == "replay":
        return past_in_files(args).past.ended.values()
    return ()


def _is_named(record: JobRecord, name: str, namespace: str) -> bool:
    """In the forms that name a job that exists."""
    prefix, _, own = name.rpartition("/")
    if "/" in prefix:
        prefix, _, namespace = prefix.partition("/")
    kind, group = record.kind.lower(), record.group
    prefixes = ("", record.namespace, kind, f"{kind}s", f"{kind}.{group}", f"{kind}s.{group}")
    return record.name == own and prefix.lower() in prefixes and namespace in ("", record.namespace)


def explain_if_gone(args: Namespace, session: Session, picture: Picture) -> None:
    """If there is a record, prints it and raises KtopError: the status must be the same as when there is none."""
    if failed_read(picture):
        return
    found = [
        record
        for record in _records(args, session, picture)
        if _is_named(record, args.name, args.namespace) and (record.fate or picture.reads_jobs(record.namespace))
    ]
    found = [record for record in found if record.namespace == picture.origin.namespace] or found
    if not found:
        return
    record, scene = max(found, key=lambda record: record.last_time), scene_for(args, picture)
    if args.output:
        print_data(args, json_report.envelope(picture, queues=[], jobs=[], ended=[record_entry(record)]))
    else:
        page = Page(min(scene.width, 120))
        add_record(page, scene, record)
        print_lines(args, page.sheet("").lines())
    which = f"the latest of {units.counted(len(found), 'job')} of that name" if len(found) > 1 else "its record"
    raise KtopError(f"{args.name} is no longer in the cluster; that is {which}. `ktop history` lists more.")
