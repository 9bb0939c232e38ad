"""With blockAdmission, Kueue admits nothing in any queue while some Workload's pods have yet to be ready."""

from ktop.model.doubts import NotModelled
from ktop.model.findings import Finding
from ktop.model.reasons import Behind
from ktop.model.store import Edit, Store
from ktop.model.system import Context
from ktop.systems.kueue import wording
from ktop.systems.kueue.config import config_in
from ktop.systems.kueue.departures import is_recovering
from ktop.systems.kueue.names import NAME
from ktop.systems.kueue.workload import WORKLOADS, Workload


def _is_on(store: Store) -> bool:
    """Kueue tells only the one Workload that it was about to admit, and that shows the setting for all of them."""
    return store.has(WORKLOADS, "awaits_ready_pods", True) or config_in(store).pods_ready.blocks_admission


def admission_block(context: Context) -> Finding | None:
    """The finding, still without its queue, for any job that nothing else holds back."""
    store = context.store
    unready = store.find(WORKLOADS, "lacks_ready_pods", True) if _is_on(store) else []
    if not unready:
        return None
    owners = [workload.meta.owner.uid for workload in unready if workload.meta.owner]
    blockers = tuple(uid for uid in owners if uid in context.all_jobs)
    finding = Finding("starts", Behind(waits_for=wording.OTHER_PODS_READY), NAME, blockers=blockers[:1])
    # The timeout runs only from admission, so nothing ends the wait for a Workload that is still in a check.
    if any(workload.stage == "checking" for workload in unready):
        return finding.doubted(NotModelled(wording.ANOTHER_JOBS_CHECK))
    if config_in(store).pods_ready.recovery_timeout == 0 and any(map(is_recovering, unready)):
        return finding.doubted(NotModelled(wording.RECOVERY))
    return finding


def changes_admission_block(store: Store, edit: Edit) -> bool:
    if _is_told_to_wait(edit.old) != _is_told_to_wait(edit.new):
        return True
    return _is_on(store) and _readiness(edit.old) != _readiness(edit.new)


def _is_told_to_wait(workload: Workload | None) -> bool:
    return workload is not None and workload.is_told_to_await_ready_pods


def _readiness(workload: Workload | None) -> tuple[bool, bool, bool]:
    if not workload:
        return False, False, False
    return workload.lacks_ready_pods, is_recovering(workload), workload.stage == "checking"
