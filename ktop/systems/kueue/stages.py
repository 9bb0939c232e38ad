"""Where a Workload stands, as its conditions and timers tell it."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from ktop.kube.meta import Condition, Message, seconds
from ktop.model.job import Eviction
from ktop.systems.kueue.check_states import AdmissionCheckState
from ktop.systems.kueue.workload_wire import WorkloadObject, WorkloadStatus

Stage = Literal[
    "pending",  # It is in line.
    "backoff",  # It was evicted, and rejoins the line after a delay.
    "held",  # Another controller keeps it out of the line.
    "refused",  # Kueue cannot count the devices that it claims, and keeps it out of the line.
    "checking",  # It has quota, and its admission checks have yet to pass.
    "admitted",
    "stopping",  # It was evicted, and keeps its quota until its pods are gone.
    "deactivated",
    "finished",
]
_PREEMPTOR = re.compile(r"\(UID: (?P<workload>[\w-]+)(?:, JobUID: (?P<job>[\w-]+))?\)")


def read_stage(wire: WorkloadObject, conditions: Mapping[str, Condition], reservation: Condition | None) -> Stage:
    true_conditions = {type for type, condition in conditions.items() if condition.status == "True"}
    if "Finished" in true_conditions:
        return "finished"
    if not wire.spec.active:
        return "deactivated"
    if wire.status.admission and reservation and reservation.status == "True":
        if "Evicted" in true_conditions:
            return "stopping"
        return "admitted" if "Admitted" in true_conditions else "checking"
    if reservation and reservation.reason in ("OnHold", "AdmissionGated"):
        return "held"
    if "WaitingForReplacementPods" in true_conditions:
        return "held"
    requeued = conditions.get("Requeued")
    if requeued and requeued.status == "False" and requeued.reason in ("PodsReadyTimeout", "AdmissionCheck"):
        return "backoff"
    if requeued and requeued.status == "False" and requeued.reason == "Inadmissible":
        return "refused"
    return "pending"


def _preemptor(text: str) -> str:
    """The uid of the job that a preemption message names, or else that of its Workload."""
    if found := _PREEMPTOR.search(text):
        for uid in (found["job"], found["workload"]):
            if uid and uid != "UNKNOWN":
                return uid
    return ""


def read_eviction(evicted: Condition | None) -> Eviction | None:
    if not evicted:
        return None
    # When Kueue admits a Workload again, it sets the condition to false and puts this before the old message.
    text = evicted.message.removeprefix("Previously: ")
    if evicted.reason == "Preempted" or text.startswith("Preempted"):
        return Eviction(time=evicted.time, reason="Preempted", text=text, preempted=True, by=_preemptor(text))
    return Eviction(time=evicted.time, reason=evicted.reason if evicted.status == "True" else "", text=text)


def read_time_left(wire: WorkloadObject) -> int:
    limit, status = wire.spec.maximum_execution_time_seconds, wire.status
    if not limit:
        return 0
    spent = status.accumulated_past_execution_time_seconds or status.accumulated_past_exexcution_time_seconds
    return max(1, limit - spent)


def read_requeue_at(status: WorkloadStatus, checks: Iterable[AdmissionCheckState]) -> float:
    """A check states its own delay, which Kueue copies into the requeue state a moment later."""
    stated = seconds(status.requeue_state.requeue_at) if status.requeue_state else 0
    return max([stated, *(check.retry_at for check in checks)])


def read_refusal(reservation: Condition | None) -> Message | None:
    if reservation and reservation.status == "False" and reservation.message:
        return Message("Kueue", reservation.message, reservation.time)
    return None
