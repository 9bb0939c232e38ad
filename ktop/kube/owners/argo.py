"""Argo Workflows. A Workflow's pods are defined by its templates, so all that is read is its status."""

import re
from collections.abc import Iterator

from msgspec import field

from ktop.kube.meta import Message, Meta, Object, Timestamp, Wire, seconds
from ktop.kube.owner import PARALLELISM, AwaitedLock, Ending, Locks, Owner
from ktop.kube.refusal import refusal_in

_WAITS_FOR_LOCK = re.compile(r"Waiting for (\S{1,600}) lock(?: \(\S{1,600}\))?\. Lock status: -?\d{1,9}/(\d{1,9})")
_POSTPONED = "Workflow processing has been postponed because too many workflows are already running"


def _safe_to_keep(phase: str, message: str) -> str:
    """A message may quote a step's output, which must not reach a recording. That of a failed step always may."""
    if phase in ("Failed", "Succeeded") or not message:
        return ""
    if found := _WAITS_FOR_LOCK.match(message):
        return found[0]
    return message if message == _POSTPONED else refusal_in(message)


class Step(Wire):
    phase: str = ""
    message: str = ""
    started_at: Timestamp = None

    def __post_init__(self) -> None:
        self.message = _safe_to_keep(self.phase, self.message)


class LockEntry(Wire):
    """A mutex has one holder, and a semaphore has a list of them."""

    mutex: str = ""
    holder: str = ""
    semaphore: str = ""
    holders: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.mutex or self.semaphore


class LockStatus(Wire):
    holding: tuple[LockEntry, ...] = ()
    waiting: tuple[LockEntry, ...] = ()


class Synchronization(Wire):
    mutex: LockStatus = field(default_factory=LockStatus)
    semaphore: LockStatus = field(default_factory=LockStatus)


class WorkflowStatus(Wire):
    phase: str = ""
    message: str = ""
    started_at: Timestamp = None
    finished_at: Timestamp = None
    nodes: dict[str, Step] = {}
    synchronization: Synchronization = field(default_factory=Synchronization)

    def __post_init__(self) -> None:
        self.message = _safe_to_keep(self.phase, self.message)


class TtlStrategy(Wire):
    seconds_after_completion: int | None = None
    seconds_after_success: int | None = None


class WorkflowSpec(Wire):
    suspend: bool = False
    active_deadline_seconds: int | None = None
    ttl_strategy: TtlStrategy = field(default_factory=TtlStrategy)


class Workflow(Object):
    spec: WorkflowSpec = field(default_factory=WorkflowSpec)
    status: WorkflowStatus = field(default_factory=WorkflowStatus)


def read_workflow(wire: Workflow, meta: Meta) -> Owner:
    spec, status = wire.spec, wire.status
    ending = _ending(status)
    return Owner(
        meta,
        suspended=spec.suspend,
        ending=ending,
        started=seconds(status.started_at),
        deadline=spec.active_deadline_seconds,
        cleans_up=spec.ttl_strategy != TtlStrategy(),
        refusal=None if ending else _refusal_of_a_step(status, "Pending") or _refusal_of_a_claim(status),
        has_independent_pods=True,
        is_pending=status.phase == "Pending",
        locks=Locks() if ending else _locks(status),
    )


def _ending(status: WorkflowStatus) -> Ending | None:
    time = seconds(status.finished_at)
    if status.phase == "Succeeded":
        return Ending("succeeded", time)
    if status.phase not in ("Failed", "Error"):
        return None
    # Argo retries a pod that exceeds a quota, and gives up on a step whose pod is refused for any other reason.
    of_a_step = _refusal_of_a_step(status, "Error") or _refusal_of_a_step(status, "Pending")
    return Ending("failed", time, refusal=of_a_step.text if of_a_step else refusal_in(status.message))


def _refusal_of_a_step(status: WorkflowStatus, phase: str) -> Message | None:
    for step in status.nodes.values():
        if step.phase == phase and step.message and refusal_in(step.message):
            return Message("Argo", step.message, seconds(step.started_at))
    return None


def _refusal_of_a_claim(status: WorkflowStatus) -> Message | None:
    """Argo makes a Workflow's volume claims before its first step."""
    is_refused = status.phase == "Pending" and refusal_in(status.message)
    return Message("Argo", status.message, seconds(status.started_at)) if is_refused else None


def _locks(status: WorkflowStatus) -> Locks:
    held = [entry.name for entry in status.synchronization.mutex.holding]
    for entry in status.synchronization.semaphore.holding:
        held += [entry.name] * len(entry.holders)
    awaited: dict[str, AwaitedLock] = {}
    for lock in _awaited_locks(status, held):
        awaited.setdefault(lock.name, lock)
    return Locks(held=tuple(held), awaited=tuple(awaited.values()))


def _awaited_locks(status: WorkflowStatus, held: list[str]) -> Iterator[AwaitedLock]:
    """Argo leaves its message and its `waiting` lists as they are when it gets a lock, so those alone prove no wait."""
    entries = status.synchronization.mutex.waiting + status.synchronization.semaphore.waiting
    holders = {entry.name: _workflows_holding(entry) for entry in entries}
    messages = [step.message for step in status.nodes.values() if step.phase == "Pending"]
    has_yet_to_begin = status.phase == "Pending" or not (status.nodes or held)
    if has_yet_to_begin:
        messages.append(status.message)
    for message in messages:
        if found := _WAITS_FOR_LOCK.match(message):
            yield AwaitedLock(found[1], size=int(found[2]), holders=holders.get(found[1], ()))
    if status.phase != "Pending":
        return
    if status.message == _POSTPONED:
        yield AwaitedLock(PARALLELISM)
    for entry in entries:
        if entry.name not in held:
            yield AwaitedLock(entry.name, size=1 if entry.mutex else None, holders=holders[entry.name])


def _workflows_holding(entry: LockEntry) -> tuple[str, ...]:
    """A holder is written as namespace/workflow, with the id of a step after that if a step holds the lock."""
    keys = (entry.holder, *entry.holders)
    return tuple(dict.fromkeys(key.split("/")[1] for key in keys if "/" in key))
