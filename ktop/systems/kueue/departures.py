"""When Kueue itself takes quota back from a job that would otherwise keep it for ever."""

from collections.abc import Sequence
from typing import NamedTuple

from ktop.kube.meta import Condition
from ktop.kube.pod import ENDLESS_TROUBLE, Pod
from ktop.model.job import Job
from ktop.model.system import Context
from ktop.systems.kueue.config import Config, PodsReadyRules
from ktop.systems.kueue.objects import LOCAL_QUEUES, ClusterQueue
from ktop.systems.kueue.workload import Workload

_DEFAULT_TIMEOUT = 30 * 60
_TIME_TO_EVICT = 60
_NEVER_READY = ENDLESS_TROUBLE | {"CrashLoopBackOff"}


class Departure(NamedTuple):
    time: float = 0
    """0 if that is not known."""
    assumed_until: float = 0
    """If the Workload still has its quota then, the timer that was assumed does not exist."""


def departure_of(
    job: Job, workload: Workload, queue: ClusterQueue, config: Config, context: Context
) -> Departure | None:
    """None if the Workload keeps its quota for as long as its job lasts."""
    if workload.holds_quota and _is_drained(workload, queue, context):
        return Departure()
    if job.trouble in _NEVER_READY or context.cannot_run(job):
        departure = _pods_ready_timeout(workload, config.pods_ready)
        if departure and not 0 < departure.assumed_until <= context.now:
            return departure
    if workload.time_left:
        return Departure(_after_admission(workload, workload.time_left))
    return None


def timed_pods(workload: Workload, pods: Sequence[Pod]) -> list[str]:
    """As far as the Workload alone shows it, which is what the other systems go by."""
    ready = workload.condition("PodsReady")
    awaits_start = ready is not None and ready.status == "False" and not is_recovering(workload)
    if workload.stage != "admitted" or not (workload.time_left or awaits_start):
        return []
    own = [pod for pod in pods if workload.pod in ("", pod.meta.uid)]
    is_timed = workload.time_left or any(pod.trouble in _NEVER_READY for pod in own)
    return [pod.meta.uid for pod in own] if is_timed else []


def _is_drained(workload: Workload, queue: ClusterQueue, context: Context) -> bool:
    local = context.store.get(LOCAL_QUEUES, workload.local_queue, workload.meta.namespace)
    policies = {queue.stop_policy, local.stop_policy if local else ""}
    return "HoldAndDrain" in policies or ("Hold" in policies and workload.stage == "checking")


def _pods_ready_timeout(workload: Workload, rules: PodsReadyRules) -> Departure | None:
    """After it, the Workload is deactivated or backs off, and either way the others get their turn."""
    ready = workload.condition("PodsReady")
    # Kueue writes the condition only where the timeout is on.
    is_enabled = ready is not None if rules.is_enabled is None else rules.is_enabled
    if not is_enabled or (ready and ready.status == "True"):
        return None
    if ready and is_recovering(workload):
        return _recovery_timeout(ready, rules)
    return Departure(_after_admission(workload, rules.timeout) if rules.timeout else 0)


def is_recovering(workload: Workload) -> bool:
    ready = workload.condition("PodsReady")
    return workload.holds_quota and ready is not None and ready.reason == "WaitForRecovery"


def _recovery_timeout(ready: Condition, rules: PodsReadyRules) -> Departure | None:
    if rules.recovery_timeout is None:
        # It defaults to the timeout, but older releases wait for ever.
        return Departure(assumed_until=ready.time + (rules.timeout or _DEFAULT_TIMEOUT) + _TIME_TO_EVICT)
    return Departure(ready.time + rules.recovery_timeout) if rules.recovery_timeout else None


def _after_admission(workload: Workload, seconds: float) -> float:
    admitted = workload.condition("Admitted")
    return admitted.time + seconds if admitted and workload.stage == "admitted" else 0
