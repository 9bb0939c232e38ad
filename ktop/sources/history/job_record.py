"""The record of one job, and how two records of it become one. Times are the server's, and 0 is none."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from ktop.kube.meta import Labels, Record
from ktop.kube.owner import Outcome
from ktop.sources.history.stretches import Figures, Stretches, overlaid

MOST_EVICTIONS = 20
Fate = Literal["succeeded", "failed", "deleted", "unknown"]


class QueueName(NamedTuple):
    system: str
    kind: str
    namespace: str
    name: str


class Request(Record, omit_defaults=True):
    """What can be edited while a job lives."""

    as_of: float = 0
    queue: QueueName | None = None
    labels: Labels = {}
    amounts: Mapping[str, int | float] = {}
    """At its full size, in base units."""
    pods: int = 0


class Ending(NamedTuple):
    """Of two, the greater is kept, so one with an exit code outlasts the deletion of the pod that told it."""

    time: float
    outcome: Outcome
    exit_code: int = 0
    reason: str = ""
    pod: str = ""
    container: str = ""


class PastEviction(NamedTuple):
    time: float
    """0 if it was learnt of only after the job had been admitted again."""
    was_preempted: bool
    by: str
    """The preemptor's namespace and name."""
    text: str


class JobRecord(Record, omit_defaults=True):
    uid: str
    namespace: str
    group: str
    kind: str
    name: str
    user: str = ""
    family: str = ""
    request: Request = Request()
    flavors: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """Of the accelerators that it ran on."""
    submitted: float = 0
    admitted: float = 0
    first_ran: float = 0
    """When a container of it first ran."""
    taken_up: float = 0
    """When its controller started it, which stands in for `first_ran` if no pod of it was seen."""
    ending: Ending | None = None
    last_seen: float = 0
    """When it was last seen unfinished."""
    deleted: float = 0
    """When it was seen to go, unfinished."""
    missed: float = 0
    """When it was found to have gone while nothing watched."""
    is_part: bool = False
    """It turned out to belong to another job."""
    evictions: tuple[PastEviction, ...] = ()
    waits: Stretches = ()
    """Their one figure is 1, under the name VERDICT/CAUSE."""
    held: Stretches = ()
    """The requests of its pods that were on nodes, in base units."""
    gpu_use: Stretches = ()
    """How many GPUs were `measured`, and how many of those were `busy`."""

    @property
    def started(self) -> float:
        return self.first_ran or self.taken_up

    @property
    def fate(self) -> Fate | None:
        """None until it has ended. A service that was scaled to nothing may come back, and has then not ended."""
        if self.ending:
            return self.ending.outcome
        if self.deleted and self.deleted >= self.last_seen:
            return "deleted"
        return "unknown" if self.missed and self.missed >= self.last_seen else None

    @property
    def finished(self) -> float:
        if self.ending:
            return self.ending.time
        return self.deleted if self.fate == "deleted" else 0

    @property
    def last_time(self) -> float:
        """By which records are sorted, searched and aged. An end that was not seen may be as late as this."""
        if self.fate == "unknown":
            return self.missed
        return self.finished or self.last_seen or self.submitted


def merged(first: JobRecord, second: JobRecord) -> JobRecord:
    """The result does not depend on the order of the two, and merging one in again changes nothing."""
    group, kind, name = max((each.group, each.kind, each.name) for each in (first, second))
    return JobRecord(
        uid=first.uid,
        namespace=first.namespace,
        group=group,
        kind=kind,
        name=name,
        user=max(first.user, second.user),
        family=max(first.family, second.family),
        request=_latest_request(first.request, second.request),
        flavors=tuple(sorted({*first.flavors, *second.flavors})),
        models=tuple(sorted({*first.models, *second.models})),
        submitted=_earliest(first.submitted, second.submitted),
        admitted=_earliest(first.admitted, second.admitted),
        first_ran=_earliest(first.first_ran, second.first_ran),
        taken_up=_earliest(first.taken_up, second.taken_up),
        ending=max(filter(None, (first.ending, second.ending)), default=None),
        last_seen=max(first.last_seen, second.last_seen),
        deleted=max(first.deleted, second.deleted),
        missed=max(first.missed, second.missed),
        is_part=first.is_part or second.is_part,
        evictions=_all_evictions(first, second),
        waits=overlaid(first.waits, second.waits, rank=_best_explained),
        held=overlaid(first.held, second.held, rank=_most_seen),
        gpu_use=overlaid(first.gpu_use, second.gpu_use, rank=_most_seen),
    )


def merge_into(records: dict[str, JobRecord], record: JobRecord) -> JobRecord:
    known = records.get(record.uid)
    records[record.uid] = merged(known, record) if known else record
    return records[record.uid]


def _earliest(first: float, second: float) -> float:
    return min(first, second) if first and second else first or second


def _latest_request(first: Request, second: Request) -> Request:
    """A job whose objects are half deleted, or a reader with few rights, must not erase a queue or a size."""

    def rank(request: Request) -> tuple[Any, ...]:
        tie_break = msgspec.json.encode(request, order="deterministic")
        return bool(request.queue), bool(request.amounts), request.as_of, tie_break

    return max(first, second, key=rank)


def _all_evictions(first: JobRecord, second: JobRecord) -> tuple[PastEviction, ...]:
    by_time = {eviction.time: eviction for eviction in sorted(first.evictions + second.evictions)}
    if 0 in by_time and any(time and each.text == by_time[0].text for time, each in by_time.items()):
        del by_time[0]
    return tuple(by_time.values())[-MOST_EVICTIONS:]


def _best_explained(reasons: Figures) -> tuple[Any, ...]:
    """A ktop with more rights knows a reason where another says `unknown`."""
    return not any(reason.startswith("unknown/") for reason in reasons), sorted(reasons.items())


def _most_seen(figures: Figures) -> tuple[Any, ...]:
    return sum(figures.values()), sorted(figures.items())
