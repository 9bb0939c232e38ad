"""The facts about a Workload's admission checks, as the reason why it waits."""

from msgspec.structs import replace

from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding
from ktop.model.reasons import AdmissionCheck, Backoff, CheckFacts, Deactivated
from ktop.model.store import Store
from ktop.systems.kueue import wording
from ktop.systems.kueue.check_states import AdmissionCheckState
from ktop.systems.kueue.checks import ADMISSION_CHECKS
from ktop.systems.kueue.names import MULTIKUEUE, PROVISIONING_REQUEST
from ktop.systems.kueue.workload import Workload

_PROVISIONING_MESSAGES = ("Retrying after failure: ", "Retrying after booking expired: ")


def with_check_facts(store: Store, finding: Finding, workload: Workload) -> Finding:
    """Leaves a finding as it is unless a check is what holds the Workload back."""
    if not workload.admission_checks:
        return finding
    reason = finding.reason
    if isinstance(reason, AdmissionCheck) and workload.stage == "checking":
        return replace(finding, reason=_waiting(store, workload))
    if isinstance(reason, Deactivated) and (rejecting := _refusing(store, workload, "Rejected")):
        return replace(finding, reason=replace(reason, checks=rejecting))
    is_backing_off = workload.stage in ("stopping", "backoff") and finding.verdict in ("starts", "unknown")
    if is_backing_off and (retrying := _refusing(store, workload, "Retry")):
        evidence = "reported" if isinstance(finding.doubt, CannotRead) else finding.evidence
        return replace(finding, reason=Backoff(until=workload.requeue_at, checks=retrying), evidence=evidence)
    return finding


def _waiting(store: Store, workload: Workload) -> AdmissionCheck:
    unready = [state for state in workload.admission_checks if state.state != "Ready"]
    return AdmissionCheck(
        pending=tuple(_facts(store, workload, state) for state in unready),
        offered_to=workload.nominated_clusters,
        taken_by=workload.worker_cluster,
    )


def _refusing(store: Store, workload: Workload, refusal: str) -> tuple[CheckFacts, ...]:
    return tuple(_facts(store, workload, state) for state in workload.admission_checks if state.refusal == refusal)


def _facts(store: Store, workload: Workload, state: AdmissionCheckState) -> CheckFacts:
    check = store.get(ADMISSION_CHECKS, state.name)
    return CheckFacts(
        name=state.name,
        purpose=wording.check_purpose(check.controller if check else _evident_controller(workload, state)),
        message=state.message,
        # Only a change of state is dated, and a check has nothing to say before the Workload has its quota.
        time=max(state.time, workload.reserved_at) if state.time else 0,
        retries=state.retries,
        fault=check.fault if check else None,
    )


def _evident_controller(workload: Workload, state: AdmissionCheckState) -> str:
    """For a check that cannot be read. Empty unless the Workload shows what only one controller writes."""
    if state.message.startswith(_PROVISIONING_MESSAGES):
        return PROVISIONING_REQUEST
    is_dispatched = bool(workload.nominated_clusters or workload.worker_cluster)
    return MULTIKUEUE if is_dispatched and len(workload.admission_checks) == 1 else ""
