"""Tekton's TaskRuns and PipelineRuns. Their pods are defined by Tasks, so all that is read is their status."""

import re

from msgspec import field

from ktop.kube.meta import Condition, Message, Meta, Object, Timestamp, Wire, seconds
from ktop.kube.owner import Ending, Owner
from ktop.kube.refusal import refusal_in

_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d+)?)(h|m(?!s)|s)")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1}
_HELD_BY_ITS_USER = ("PipelineRunPending", "TaskRunPending")


class Timeouts(Wire):
    pipeline: str = ""


class RunSpec(Wire):
    status: str = ""
    timeout: str = ""
    timeouts: Timeouts = field(default_factory=Timeouts)


class RunStatus(Wire):
    conditions: tuple[Condition, ...] = ()
    start_time: Timestamp = None
    completion_time: Timestamp = None

    def __post_init__(self) -> None:
        # A message may quote a step's output, which must not reach a recording.
        for condition in self.conditions:
            condition.message = refusal_in(condition.message)


class Run(Object):
    spec: RunSpec = field(default_factory=RunSpec)
    status: RunStatus = field(default_factory=RunStatus)


def read_run(wire: Run, meta: Meta) -> Owner:
    """One condition tells all: Succeeded is Unknown until the run ends."""
    spec, status = wire.spec, wire.status
    succeeded = next((each for each in status.conditions if each.type == "Succeeded"), Condition())
    finished = seconds(status.completion_time) or succeeded.time
    ending = refusal = None
    if succeeded.status == "True":
        ending = Ending("succeeded", finished)
    elif succeeded.status == "False":
        ending = Ending("failed", finished, succeeded.reason, refusal=succeeded.message)
    elif succeeded.message:
        refusal = Message("Tekton", succeeded.message, succeeded.time)
    return Owner(
        meta,
        suspended=spec.status in _HELD_BY_ITS_USER,
        ending=ending,
        started=seconds(status.start_time),
        deadline=_timeout(spec.timeouts.pipeline or spec.timeout),
        refusal=refusal,
        is_pending=succeeded.reason.startswith(("Pending", "Resolving", "Exceeded")),
    )


def _timeout(duration: str) -> int | None:
    """From a Go duration such as 1h30m0s. Zero means that there is none."""
    return round(sum(float(number) * _SECONDS_IN[unit] for number, unit in _DURATION_PART.findall(duration))) or None
