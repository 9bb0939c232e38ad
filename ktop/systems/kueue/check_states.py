"""What a Workload's own status says of its admission checks, which a user with one namespace can read too."""

import re
from typing import NamedTuple

from ktop.kube.meta import Record, seconds
from ktop.model.job import Eviction
from ktop.systems.kueue.workload_wire import Check, WorkloadStatus

# As Kueue evicts a Workload, it puts this and the old state in place of each check's own message.
_RESET = "Reset to Pending after eviction. Previously: "
_QUOTED_CHECKS = re.compile(r"AdmissionChecks? in (?P<state>Retry|Rejected) state: (?P<checks>.*)", re.DOTALL)
_WORKER_CLUSTER = re.compile(r'^The workload (?:was admitted|got reservation) on "([^"]+)"')


class AdmissionCheckState(Record):
    name: str
    state: str
    message: str
    """Its last own words, which may have survived only in the message of an eviction."""
    time: float = 0
    """When it took on its state. 0 if the message is from an earlier attempt, and its time is lost."""
    refusal: str = ""
    """Retry or Rejected, if that is its state or the cause of the eviction that is in force."""
    retries: int = 0
    """How many attempts it has turned down."""
    retry_at: float = 0


class _Quote(NamedTuple):
    state: str
    message: str


def _quote_of(name: str, eviction: Eviction | None) -> _Quote | None:
    quoted = _QUOTED_CHECKS.search(eviction.text) if eviction else None
    if not quoted:
        return None
    found = re.search(rf'(?:^|; )"{re.escape(name)}"(?: \((.*?)\))?(?:; "|$)', quoted["checks"], re.DOTALL)
    return _Quote(quoted["state"], found[1] or "") if found else None


def read_check_state(check: Check, eviction: Eviction | None) -> AdmissionCheckState:
    message, time = check.message, seconds(check.last_transition_time)
    refusal = check.state if check.state in ("Retry", "Rejected") else ""
    was_reset = message.startswith(_RESET)
    is_evicted = eviction is not None and bool(eviction.reason)
    quote = _quote_of(check.name, eviction)
    if is_evicted and not refusal:
        earlier_state = message.removeprefix(_RESET) if was_reset else ""
        earlier_state = quote.state if quote else earlier_state
        refusal = earlier_state if earlier_state in ("Retry", "Rejected") else ""
    if was_reset or (quote and not message):
        message = quote.message if quote else ""
        time = eviction.time if eviction and is_evicted else 0
    is_retrying = check.state == "Retry"
    return AdmissionCheckState(
        name=check.name,
        state=check.state,
        message=message,
        time=time,
        refusal=refusal,
        # Kueue counts a retry only when it resets the check.
        retries=check.retry_count + is_retrying,
        retry_at=time + check.requeue_after_seconds if is_retrying and time else 0,
    )


def worker_cluster_in(status: WorkloadStatus) -> str:
    """The cluster that took a MultiKueue job. Old releases name it only in the check's message."""
    if status.cluster_name:
        return status.cluster_name
    named = (_WORKER_CLUSTER.search(check.message) for check in status.admission_checks)
    return next((found[1] for found in named if found), "")
