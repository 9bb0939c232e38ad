"""Storage quotas, for the volume claims that controllers have yet to make for a job's pods."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ktop.kube.pod import PODS
from ktop.kube.quantity import ONE
from ktop.kube.volumes import VOLUME_CLAIMS, Claim, Storage
from ktop.model.doubts import CannotRead
from ktop.model.findings import Finding
from ktop.model.holders import Holding, rank_holders
from ktop.model.job import Job, ReplicaStatus
from ktop.model.reasons import ExceedsQuota, QuotaInUse, Reason
from ktop.model.system import Context
from ktop.model.volumes import storage_class_of
from ktop.model.waiting_pods import WaitingPod, next_pod, uses_claims, waiting_pods
from ktop.systems.resourcequota import wording
from ktop.systems.resourcequota.charges import Charges, Limit, NamespaceCharges, shortages
from ktop.systems.resourcequota.objects import NAME, is_storage_key

_MOST_NAMED = 3


class StorageJudge:
    def __init__(self, namespace: str, jobs: Sequence[Job], charges: NamespaceCharges, context: Context) -> None:
        self._namespace = namespace
        self._jobs = jobs
        self._charges = charges
        self._context = context
        self._store = context.store
        # The scopes that ktop evaluates select pods, so a quota that has one counts no claim.
        self._limits = [
            limit for limit in charges.hard if is_storage_key(limit.key) and not charges.quotas[limit.quota].scopes
        ]
        self._findings: dict[object, Finding | None] = {}

    def finding(self, job: Job) -> Finding | None:
        """None if nothing is known to be in the way of its claims."""
        if not (self._limits and uses_claims(job)) or not (need := self._need_of(job)):
            return None
        key = frozenset(need.items()), job.uid if job.uid in self._holders else ""
        if key not in self._findings:
            self._findings[key] = self._obstacle(need, job)
        return self._findings[key]

    def _need_of(self, job: Job) -> Charges:
        """A gang needs the claims of all its pods. Any other job goes on with those of one pod."""
        needs = [need for replicas in job.replicas for need in self._needs_of(job, replicas) if need]
        return _sum(needs) if job.together else next(iter(needs), {})

    def _needs_of(self, job: Job, replicas: ReplicaStatus) -> list[Charges]:
        """One for each of the pods that must be placed next."""
        wanted = max(0, replicas.minimum - replicas.placed) if job.together else replicas.count - replicas.placed
        needs = [self._lacked_by(pod) for pod in waiting_pods(job, replicas) if pod.exists]
        if uncreated := replicas.count - replicas.created:
            needs += [self._lacked_by(next_pod(job, replicas))] * (uncreated if job.together else 1)
        return sorted(needs, key=bool)[:wanted]

    def _lacked_by(self, pod: WaitingPod) -> Charges:
        sees_claims = self._store.has_seen(VOLUME_CLAIMS, self._namespace) or self._has_no_claims
        return _sum(
            self._charge(claim.storage)
            for claim in pod.claims
            if claim.storage
            and (not claim.name or (sees_claims and not self._store.get(VOLUME_CLAIMS, claim.name, self._namespace)))
        )

    @cached_property
    def _has_no_claims(self) -> bool:
        totals = [limit for limit in self._limits if ".storageclass." not in limit.key]
        return any(self._charges.quotas[limit.quota].used.get(limit.key) == 0 for limit in totals)

    def _charge(self, storage: Storage) -> Charges:
        amounts = {"requests.storage": storage.size, "persistentvolumeclaims": ONE}
        if name := storage_class_of(self._store, storage):
            amounts |= {f"{name}.storageclass.storage.k8s.io/{key}": amount for key, amount in amounts.items()}
        amounts["count/persistentvolumeclaims"] = ONE
        return {limit: amounts[limit.key] for limit in self._limits if limit.key in amounts}

    def _obstacle(self, need: Charges, job: Job) -> Finding | None:
        shortfall = shortages(need, self._charges.available)
        if excess := shortages(need, self._charges.hard):
            return Finding("never", ExceedsQuota(excess), NAME, excess[0].where, shortfall=shortfall)
        if not shortfall:
            return None
        limits = [Limit(shortage.where, shortage.resource) for shortage in shortfall]
        kept = [claim.meta.name for claim in self._claims if claim.storage and self._is_kept(claim, job)]
        kept_charges = _sum(self._held[claim] for claim in kept)
        seen = _sum(self._held.values())
        in_the_end = {limit: self._charges.hard[limit] - kept_charges.get(limit, 0) for limit in need}
        unseen = {limit: max(0, self._charges.used[limit] - seen.get(limit, 0)) for limit in need}
        holders = rank_holders(self._holdings(limits, set(kept)))
        is_stuck = bool(shortages(need, in_the_end))
        reason: Reason = QuotaInUse()
        if is_stuck:
            kept = [claim for claim in kept if limits[0] in self._held[claim]]
            largest = sorted(kept, key=lambda claim: -self._held[claim][limits[0]])
            reason = wording.StorageIsKept(tuple(largest[:_MOST_NAMED]), len(kept))
        finding = Finding(
            "stuck" if is_stuck else "starts", reason, NAME, shortfall[0].where, shortfall=shortfall, holders=holders
        )
        # Unlike a pod, a claim that is out of sight cannot be taken to end.
        if not is_stuck and shortages(need, {limit: in_the_end[limit] - unseen[limit] for limit in need}):
            return finding.doubted(CannotRead(wording.QUOTA_HOLDERS))
        return finding

    @cached_property
    def _claims(self) -> list[Claim]:
        return self._store.find(VOLUME_CLAIMS, "namespace", self._namespace)

    @cached_property
    def _held(self) -> Mapping[str, Charges]:
        """By the claim's name."""
        return {claim.meta.name: self._charge(claim.storage) for claim in self._claims if claim.storage}

    @cached_property
    def _user_of(self) -> Mapping[str, Job]:
        """By the claim's name."""
        return {name: job for job in self._jobs for pod in job.members.pods for name in pod.claims}

    @cached_property
    def _holders(self) -> set[str]:
        return {self._user_of[claim].uid for claim in self._held if claim in self._user_of}

    def _is_kept(self, claim: Claim, waiter: Job) -> bool:
        """A claim goes only with its owner, and a pod that has finished stays until its job is cleaned up."""
        user = self._user_of.get(claim.meta.name)
        if user and (user.uid == waiter.uid or self._context.stays(user)):
            return True
        if claim.meta.deleting or not (owner := claim.meta.owner):
            return not claim.meta.deleting
        if owner.kind != PODS.name:
            return owner.kind == "StatefulSet"
        return user is not None and user.members.owner is not None and not user.members.owner.cleans_up

    def _holdings(self, limits: Sequence[Limit], kept: set[str]) -> Iterable[Holding]:
        for claim, charges in self._held.items():
            if user := self._user_of.get(claim):
                for limit in limits:
                    yield Holding(user.uid, limit.key, charges.get(limit, 0), stays=claim in kept)


def _sum(charges: Iterable[Charges]) -> Charges:
    summed = Counter[Limit]()
    for each in charges:
        summed.update(each)
    return summed
