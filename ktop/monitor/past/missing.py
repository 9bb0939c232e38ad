"""Finds out which of the jobs that a store has as unfinished went while nothing watched."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ktop.kube.pod import PODS
from ktop.monitor.monitor import Monitor
from ktop.sources.history.job_record import JobRecord


def gone_before(time: float, unended: Iterable[JobRecord], monitor: Monitor) -> Iterator[JobRecord]:
    """Their records, closed. A job that could be there without this ktop seeing it is left open."""
    kinds = {(kind.group, kind.name): kind for kind in monitor.store.kinds}
    for record in unended:
        if record.last_seen >= time or record.uid in monitor.jobs:
            continue
        if monitor.graph.root_of(record.uid) != record.uid:
            yield replace(record, is_part=True)
        elif monitor.store.knows(kinds.get((record.group, record.kind), PODS), record.namespace):
            yield replace(record, missed=time)
