"""What the jobs of one namespace are charged by all of its quotas."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ktop.kube.dra.claims import RESOURCE_CLAIMS, ClaimSpec, ResourceClaim
from ktop.kube.dra.names import CLAIM_COUNT
from ktop.kube.quantity import ONE, Amounts
from ktop.kube.shape import PodBatch
from ktop.model.job import Job
from ktop.model.reasons import Shortage
from ktop.systems.resourcequota.device_claims import charge_as_requests, charge_of_claims
from ktop.systems.resourcequota.objects import POD_OBJECTS, Quota


class Limit(NamedTuple):
    """One line of one quota's `hard`."""

    quota: str
    key: str

    @property
    def counts_objects(self) -> bool:
        """Claims are counted too, but come and go with their pods."""
        return self.key.startswith("count/") and self.key != CLAIM_COUNT


Charges = Mapping[Limit, int]


def outlasts_the_job(limit: Limit, job: Job) -> bool:
    """Finished objects stay, and stay counted, unless something cleans them up."""
    is_cleaned_up = job.members.owner is not None and job.members.owner.cleans_up
    return limit.counts_objects and not is_cleaned_up


def shortages(need: Charges, room: Charges) -> tuple[Shortage, ...]:
    """One for each key. Where two quotas have the same key, it is that of the one which lacks most."""
    lacking = sorted((amount - room[limit], limit) for limit, amount in need.items() if amount > room[limit])
    by_key = {limit.key: Shortage(limit.key, None, lack, need[limit], where=limit.quota) for lack, limit in lacking}
    return tuple(by_key.values())


def _claims_for_ordinary_requests(job: Job) -> list[ClaimSpec | None]:
    """The scheduler makes these, so no pod's spec tells of them."""
    claims = (record for _, record in job.members.others if isinstance(record, ResourceClaim))
    return [claim.spec for claim in claims if claim.serves_ordinary_requests]


class NamespaceCharges:
    def __init__(
        self, quotas: Sequence[Quota], jobs: Sequence[Job], named_claims: Sequence[ResourceClaim] = ()
    ) -> None:
        """`named_claims` are those that belong to no pod, and so stay until someone deletes them."""
        self._named_claims = named_claims
        self.quotas = {quota.meta.name: quota for quota in quotas}
        self.hard = {Limit(quota.meta.name, key): hard for quota in quotas for key, hard in quota.hard.items()}
        self.used = {limit: self.quotas[limit.quota].used.get(limit.key, 0) for limit in self.hard}
        self.available = {limit: max(0, hard - self.used[limit]) for limit, hard in self.hard.items()}
        self._jobs = jobs
        self._counts_objects = any(limit.counts_objects for limit in self.hard)
        self._of_pods: dict[tuple[PodBatch, ...], Charges] = {}

    def of_pods(self, pods: tuple[PodBatch, ...]) -> Charges:
        if pods not in self._of_pods:
            self._of_pods[pods] = {
                Limit(name, key): amount
                for name, quota in self.quotas.items()
                for key, amount in quota.charge(pods).items()
            }
        return self._of_pods[pods]

    def of_claims(self, amounts: Amounts) -> Charges:
        return {
            Limit(name, key): amount
            for name, quota in self.quotas.items()
            for key, amount in quota.charge_for_claims(amounts).items()
        }

    def of_owner(self, job: Job) -> Charges:
        """What the job's own object and those beneath it count for, as under count/jobs.batch."""
        kinds = [job.members.kind, *(kind for kind, _ in job.members.others)]
        counts = Counter(f"count/{kind.resource}" for kind in kinds if kind and kind is not RESOURCE_CLAIMS)
        return {limit: counts[limit.key] * ONE for limit in self.hard if limit.key in counts}

    def of_job(self, job: Job) -> Charges:
        """What it holds now."""
        held = self.of_pods(job.live)
        if self.quotas and (for_requests := _claims_for_ordinary_requests(job)):
            held = Counter(held) + Counter(self.of_claims(charge_of_claims(for_requests)))
        if not self._counts_objects or job.draft:
            return held
        all_pods = self.of_pods(tuple(PodBatch(pod.shape, 1) for pod in job.members.pods))
        pod_objects = {limit: amount for limit, amount in all_pods.items() if limit.key == POD_OBJECTS}
        return {**held, **pod_objects, **self.of_owner(job)}

    @cached_property
    def held(self) -> dict[str, Charges]:
        """By uid, for the jobs that hold anything."""
        return {job.uid: charges for job in self._jobs if (charges := self.of_job(job))}

    @cached_property
    def unseen(self) -> Charges:
        """The use in the quotas' status, less that of the jobs and claims in sight. Negative where the status lags."""
        rest = Counter(self.used)
        rest.subtract(self.of_claims(charge_of_claims(claim.spec for claim in self._named_claims)))
        for charges in self.held.values():
            rest.subtract(charges)
        return rest

    @cached_property
    def shows_claims_as_requests(self) -> bool:
        """Whether the use in some quota's status includes claimed devices under the name of an ordinary request."""
        claiming = {shape for job in self._jobs for shape, _ in job.live if shape.device_claims}
        return any(self.unseen[limit] >= 0 for shape in claiming for limit in self.of_claims(charge_as_requests(shape)))
