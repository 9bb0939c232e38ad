"""What can be said from the API server's refusal alone, when ktop cannot work that refusal out afresh."""

from collections.abc import Mapping

from msgspec.structs import replace

from ktop.kube.quantity import Amounts
from ktop.kube.references import reported_missing
from ktop.kube.refusal import Refusal
from ktop.model.doubts import CannotRead, NotModelled
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import ExceedsQuota, QuotaInUse, Rejected, Shortage, Unmodelled
from ktop.model.store import Store
from ktop.systems.resourcequota import wording
from ktop.systems.resourcequota.objects import NAME, POD_OBJECTS, Quota, is_storage_key
from ktop.systems.resourcequota.rejections import added_container, can_check_requests

_OTHER_OBJECTS = ("services", "configmaps", "secrets")


def reported_finding(store: Store, job: Job, refusal: Refusal, quotas: Mapping[str, Quota]) -> Finding | None:
    """None if ktop has all that it takes to do the arithmetic itself."""
    if refusal.kind == "insecure":
        return Finding("blocked", wording.BreaksPodSecurity(refusal.detail), NAME, evidence="reported")
    if refusal.kind == "denied":
        if job.refusal and any(reported_missing(job.refusal.text)):
            return None  # Whether that object is still missing is judged with the job's other references.
        return _unmodelled(refusal, NotModelled(wording.OTHER_ADMISSION_CHECK))
    is_unknown_quota = bool(refusal.quota) and refusal.quota not in quotas
    if is_unknown_quota and job.refusal and any(quota.meta.created > job.refusal.time for quota in quotas.values()):
        return None  # It was replaced. Otherwise it may be one that spans namespaces, as OpenShift has.
    if refusal.kind == "uncounted":
        return _unmodelled(refusal, CannotRead(wording.QUOTA_USE)) if is_unknown_quota else None
    if refusal.kind == "exceeded":
        if is_unknown_quota:
            return _exceeded(refusal, CannotRead(wording.quota_named(refusal.quota)))
        if not all(_sees_the_holders_of(key, store, job.namespace) for key in refusal.requested):
            return _exceeded_by_other_objects(refusal, quotas[refusal.quota])
        return None
    added = "" if is_unknown_quota else added_container(store, job, refusal, quotas)
    if not (is_unknown_quota or added) and can_check_requests(store, job, refusal):
        return None
    reason = wording.MustSpecify(refusal.detail, added) if refusal.kind == "unsized" else Rejected(refusal.detail)
    return Finding("never", reason, NAME, refusal.quota, evidence="reported")


def claim_finding(refusal: Refusal, quotas: Mapping[str, Quota]) -> Finding | None:
    """For a pod that exists, and waits for a volume or device claim that a quota refuses."""
    if refusal.kind == "rejected":
        return Finding("never", Rejected(refusal.detail), NAME, evidence="reported")
    if refusal.kind != "exceeded":
        return None
    if quota := quotas.get(refusal.quota):
        return _exceeded_by_other_objects(refusal, quota)
    return _exceeded(refusal, CannotRead(wording.quota_named(refusal.quota)))


def _exceeded_by_other_objects(refusal: Refusal, quota: Quota) -> Finding | None:
    """Only the need is taken from the refusal, since the quota may have been raised or freed. None if it fits now."""
    finding = _exceeded(replace(refusal, used=quota.used, limited=quota.hard), CannotRead(wording.QUOTA_HOLDERS))
    return finding if finding.shortfall else None


def _sees_the_holders_of(key: str, store: Store, namespace: str) -> bool:
    """They are pods, or other objects that jobs are made of."""
    if key.startswith("count/") and key != POD_OBJECTS:
        counted = (kind for kind in store.kinds if kind.role == "part" and key == f"count/{kind.resource}")
        return any(store.has_seen(kind, namespace) for kind in counted)
    return not is_storage_key(key) and key.partition(".")[0] not in _OTHER_OBJECTS


def _unmodelled(refusal: Refusal, doubt: CannotRead | NotModelled) -> Finding:
    return Finding("unknown", Unmodelled(), NAME, refusal.quota, evidence="reported", doubt=doubt)


def _exceeded(refusal: Refusal, doubt: CannotRead) -> Finding:
    available = {key: max(0, hard - refusal.used.get(key, 0)) for key, hard in refusal.limited.items()}
    shortfall = _beyond(refusal, available)
    if excess := _beyond(refusal, refusal.limited):
        return Finding("never", ExceedsQuota(excess), NAME, refusal.quota, shortfall=shortfall, evidence="reported")
    return Finding("unknown", QuotaInUse(), NAME, refusal.quota, shortfall=shortfall, evidence="reported", doubt=doubt)


def _beyond(refusal: Refusal, room: Amounts) -> tuple[Shortage, ...]:
    return tuple(
        Shortage(key, None, need - room[key], need, where=refusal.quota)
        for key, need in refusal.requested.items()
        if need > room.get(key, need)
    )
