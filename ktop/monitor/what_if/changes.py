"""The changes that can be tried, each with its form on the command line."""

from collections.abc import Iterable
from typing import Any

from ktop.kube.kind import Kind
from ktop.kube.kubectl import compact_json, written_quantity
from ktop.kube.meta import Record
from ktop.kube.patches import takes_strategic_merge
from ktop.kube.requests import Write
from ktop.model.editor import QuotaLine
from ktop.model.job import Job
from ktop.model.purposes import Purpose
from ktop.model.queues import QueueKey
from ktop.monitor.drafts import Draft


class JobName(Record):
    uid: str
    namespace: str
    name: str
    kind: str = ""
    """Set only where another job of the namespace has the same name."""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


def job_name(job: Job, all_jobs: Iterable[Job]) -> JobName:
    name, uid = job.name, job.uid
    has_namesake = any(o.ref.name == name and o.namespace == job.namespace and o.uid != uid for o in all_jobs)
    kind = ".".join(filter(None, (job.ref.kind.lower(), job.ref.group))) if has_namesake else ""
    return JobName(uid=uid, namespace=job.namespace, name=name, kind=kind)


class Change(Record):
    @property
    def arguments(self) -> tuple[str, str]:
        """The flag of `ktop what-if`, and its value."""
        raise NotImplementedError


class Stop(Change):
    job: JobName

    @property
    def arguments(self) -> tuple[str, str]:
        return "--stop", str(self.job)


class Submit(Change):
    file: str
    drafts: tuple[Draft, ...]
    namespace: str = ""
    """For the objects that name none, if it is not the context's."""

    @property
    def arguments(self) -> tuple[str, str]:
        return "--submit", self.file


class SetPriority(Change):
    job: JobName
    priority_class: str

    @property
    def arguments(self) -> tuple[str, str]:
        return "--priority", f"{self.job}={self.priority_class}"


class Move(Change):
    job: JobName
    queue: str

    @property
    def arguments(self) -> tuple[str, str]:
        return "--move", f"{self.job}={self.queue}"


class SetPods(Change):
    job: JobName
    count: int
    """Of all the pods that it runs at once."""

    @property
    def arguments(self) -> tuple[str, str]:
        return "--pods", f"{self.job}={self.count}"


class SetQuota(Change):
    line: QuotaLine
    """With the new amount."""
    was: int | None = None
    needs_kind: bool = False
    """Another kind of queue has the same name."""

    @property
    def arguments(self) -> tuple[str, str]:
        line = self.line
        queue = f"{line.kind.name.lower()}/{line.queue}" if self.needs_kind else line.queue
        return "--quota", f"{queue}:{line.resource}={written_quantity(line.resource, line.amount or 0)}"


class Drain(Change):
    node: str

    @property
    def arguments(self) -> tuple[str, str]:
        return "--drain", self.node


class Uncordon(Change):
    node: str

    @property
    def arguments(self) -> tuple[str, str]:
        return "--uncordon", self.node


class AddNodes(Change):
    like: str
    count: int

    @property
    def arguments(self) -> tuple[str, str]:
        return "--add-nodes", f"{self.like}={self.count}"


class ResumeQueue(Change):
    queue: QueueKey

    @property
    def arguments(self) -> tuple[str, str]:
        return "--resume", self.queue.title


class ResumeJob(Change):
    job: JobName

    @property
    def arguments(self) -> tuple[str, str]:
        return "--resume", str(self.job)


class Perform(Change):
    """A write that the screen is about to send, such as one that holds a queue. No flag stands for it."""

    write: Write


class Patch(Change):
    kind: Kind[Any]
    namespace: str
    name: str
    json: str
    purpose: Purpose | None = None
    """Set where ktop proposes it."""

    @property
    def arguments(self) -> tuple[str, str]:
        kind = self.kind.name.lower()
        if not takes_strategic_merge(self.kind):
            kind += f".{self.kind.group}"
        return "--patch", f"{'/'.join(filter(None, (kind, self.namespace, self.name)))}={self.json}"


def patch_of(kind: Kind[Any], namespace: str, name: str, patch: Any, purpose: Purpose | None = None) -> Patch:
    return Patch(kind=kind, namespace=namespace, name=name, json=compact_json(patch), purpose=purpose)


def arguments_of(changes: Iterable[Change]) -> list[str]:
    return [word for change in changes for word in change.arguments]
