"""What it costs to stop a job."""

from collections.abc import Callable
from random import Random
from statistics import median
from typing import NamedTuple

from ktop.kube.quantity import ONE, extended_total
from ktop.kube.shape import requests_of
from ktop.model.job import Job
from ktop.monitor.durations import Durations
from ktop.monitor.picture import JobView

IsIdle = Callable[[str], bool]
"""Whether the job with this uid holds GPUs that it does not use."""

_NEARLY_DONE = 0.8
_DRAWS = 5
_CPUS_PER_ACCELERATOR = 16
# A service that has run for months loses no more by a stop than one that has run for a day.
_MOST_SECONDS_LOST = 24 * 3600


def none_is_idle(uid: str) -> bool:
    return False


class Cost(NamedTuple):
    """Costs are compared field by field, and the lower is stopped first."""

    uses_its_gpus: bool
    runs: bool
    is_nearly_done: bool
    lost_work: float


class StopCosts:
    def __init__(self, durations: Durations, is_idle: IsIdle, now: float) -> None:
        self._durations = durations
        self.is_idle = is_idle
        self._now = now
        self._costs: dict[str, Cost] = {}

    def may_stop(self, job: Job) -> bool:
        """What belongs to the nodes or to Kubernetes itself is nobody's to stop."""
        return job.ref.kind != "DaemonSet" and job.namespace != "kube-system" and not _is_static_pod(job)

    def of(self, view: JobView) -> Cost:
        job = view.job
        if job.uid not in self._costs:
            elapsed = self._now - job.started if job.started and job.state != "finished" else 0
            held = requests_of(job.live)
            size = (extended_total(held) * _CPUS_PER_ACCELERATOR + held.get("cpu", 0)) / ONE
            self._costs[job.uid] = Cost(
                uses_its_gpus=not self.is_idle(job.uid),
                runs=job.state in ("running", "partial") and not view.idle,
                is_nearly_done=self._is_nearly_done(job, elapsed),
                lost_work=size * (1 + min(elapsed, _MOST_SECONDS_LOST)),
            )
        return self._costs[job.uid]

    def _is_nearly_done(self, job: Job, elapsed: float) -> bool:
        if job.progress:
            done, runs = job.progress
            return done >= _NEARLY_DONE * runs
        if not elapsed or job.ends is False:
            return False
        random = Random(0)
        remaining = median(self._durations.remaining(job, random) for _ in range(_DRAWS))
        return elapsed >= _NEARLY_DONE * (elapsed + remaining)


def _is_static_pod(job: Job) -> bool:
    return any(pod.meta.owner and pod.meta.owner.kind == "Node" for pod in job.members.pods[:1])
