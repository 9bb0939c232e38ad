"""What is written to a store and asked of it, besides the records of jobs and the trends of queues."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ktop.kube.meta import Record
from ktop.kube.selectors import Requirement, matches_all
from ktop.sources.history.job_record import JobRecord, QueueName, merge_into
from ktop.sources.history.trends import Sample, merged_trends

Result = Literal["unseen", "left", "started", "revised", "held", "contradicted", "overtaken"]
RESULTS: Sequence[Result] = ("unseen", "left", "started", "revised", "held", "contradicted", "overtaken")
"""Where two ktops disagree the later in this list stands, so one that saw an edit clears one that could not."""


class Span(NamedTuple):
    """A time in which jobs were watched without a break."""

    start: float
    end: float
    namespaces: tuple[str, ...] | None = None
    """None is all."""
    saw_pods: bool = True
    saw_queues: bool = True


class Prediction(Record, omit_defaults=True):
    """A verdict, and what then happened.

    After `starts`, the job `started`, or `left` first, or the verdict was `revised` to `never` or `stuck`. Either
    of those `held` until the job left, or else the job started. The verdict was then `overtaken` by a change, or
    `contradicted` if there was none, or `unseen` if one could have been missed.
    """

    uid: str
    verdict: str
    result: Result
    time: float
    """When the result came."""
    since: float
    """When the verdict was first given."""
    job: str = ""
    """Its kind, namespace and name."""
    cause: str = ""
    system: str = ""
    queue: str = ""
    ktop: str = ""
    """The version that gave the verdict."""

    @property
    def rank(self) -> tuple[int, float, float, str]:
        return RESULTS.index(self.result), self.time, self.since, repr(self)


class Lesson(NamedTuple):
    """Something that estimates learn from. The store does not look into its body, which is JSON."""

    topic: str
    key: str
    time: float
    body: str


class JobQuery(NamedTuple):
    namespace: str = ""
    selector: tuple[Requirement, ...] = ()
    users: tuple[str, ...] | None = None
    name: str = ""
    since: float = 0
    until: float = math.inf
    ended: bool | None = True
    """None takes both the jobs that have ended and those that have not."""
    besides: Container[str] = ()
    """The uids of jobs to leave out."""

    def accepts(self, record: JobRecord) -> bool:
        return (
            not record.is_part
            and record.uid not in self.besides
            and self.ended in (None, record.fate is not None)
            and self.namespace in ("", record.namespace)
            and self.name in ("", record.name)
            and (self.users is None or record.user in self.users)
            and self.since <= record.last_time <= self.until
            and matches_all(self.selector, record.request.labels)
        )


class Score(NamedTuple):
    counts: Mapping[tuple[str, Result], int] = {}
    """By verdict and result."""
    contradictions: Sequence[Prediction] = ()
    """The latest few, newest first."""


@dataclass
class Batch:
    """What has yet to be written. Writing any of it twice does no harm."""

    jobs: dict[str, JobRecord] = field(default_factory=dict)
    trends: dict[QueueName, list[Sample]] = field(default_factory=dict)
    predictions: list[Prediction] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)
    spans: dict[float, Span] = field(default_factory=dict)
    """By their start."""

    def __len__(self) -> int:
        return len(self.jobs) + len(self.trends) + len(self.predictions) + len(self.lessons) + len(self.spans)

    def add_job(self, record: JobRecord) -> None:
        merge_into(self.jobs, record)

    def add_trend(self, queue: QueueName, samples: Sequence[Sample]) -> None:
        self.trends[queue] = merged_trends(self.trends.get(queue, ()), samples)

    def absorb(self, later: "Batch") -> None:
        for record in later.jobs.values():
            self.add_job(record)
        for queue, samples in later.trends.items():
            self.add_trend(queue, samples)
        self.predictions += later.predictions
        self.lessons += later.lessons
        self.spans |= later.spans
