"""Judges the jobs of one namespace against all of its quotas. A refusal names only the first."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import cast

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, violations
from ktop.kube.refusal import Refusal, parse_refusal
from ktop.kube.shape import PodBatch, Shape
from ktop.model.doubts import CannotRead, NotModelled
from ktop.model.findings import Finding, worst
from ktop.model.holders import Holders, Holding, rank_holders
from ktop.model.job import Job, NextPods
from ktop.model.leaving import pods_that_leave
from ktop.model.play import Play
from ktop.model.reasons import Behind, ExceedsQuota, OutOfBounds, QuotaInUse, Shortage, Starting, Unreadable
from ktop.model.system import UNSEEN, Context
from ktop.systems.resourcequota import wording
from ktop.systems.resourcequota.charges import Charges, Limit, NamespaceCharges, outlasts_the_job, shortages
from ktop.systems.resourcequota.device_claims import charge_as_requests, charge_of_batches, pods_without_claims
from ktop.systems.resourcequota.objects import NAME, QUOTAS, is_storage_key
from ktop.systems.resourcequota.reported import claim_finding, reported_finding
from ktop.systems.resourcequota.scheduler import PodCreation, QuotaScheduler
from ktop.systems.resourcequota.storage import StorageJudge


def _refusal_of(job: Job) -> Refusal | None:
    return parse_refusal(job.refusal.text) if job.refusal else None


def lacks_storage(finding: Finding) -> bool:
    return any(is_storage_key(shortage.resource) for shortage in finding.shortfall)


def _pods_that_go(job: Job) -> tuple[PodBatch, ...]:
    """A job that lacks pods takes the quota of a deleted one back."""
    deleted = [] if job.lacks_pods else [pod for pod in job.members.pods if pod.live and pod.meta.deleting]
    return tuple(PodBatch(pod.shape, 1) for pod in (*deleted, *pods_that_leave(job)))


class NamespaceJudge:
    def __init__(self, namespace: str, jobs: Sequence[Job], charges: NamespaceCharges, context: Context) -> None:
        self._namespace = namespace
        self._jobs = jobs
        self._charges = charges
        self._context = context
        self._store = context.store
        self._limit_ranges = context.store.find(LIMIT_RANGES, "namespace", namespace)
        self._knows_limit_ranges = context.store.knows(LIMIT_RANGES, namespace)
        self._newest_limit_range = max((each.meta.created for each in self._limit_ranges), default=0)
        self._findings: dict[object, Finding] = {}
        self._holders: dict[tuple[Limit, ...], Holders] = {}

    def findings(self) -> dict[str, Finding]:
        has_rules = bool(self._charges.quotas or self._limit_ranges)
        storage = StorageJudge(self._namespace, self._jobs, self._charges, self._context)
        findings = {}
        for job in self._jobs:
            is_judged = job.waits and (has_rules or not job.queued) and (job.lacks_pods or job.refusal)
            finding = self._finding(job) if is_judged else None
            if job.waits and (for_devices := self._obstacle_to_device_claims(job)):
                # The arithmetic takes the place of their refusal.
                finding = worst([for_devices, finding]) if job.lacks_pods else for_devices
            if job.waits and (for_claims := storage.finding(job)):
                # The arithmetic takes the place of a refusal of the same claims.
                finding = worst([None if finding and lacks_storage(finding) else finding, for_claims])
            if finding:
                findings[job.uid] = self._allowing_for_uncharged_claims(job, finding)
        return findings | self._behind_earlier_drafts(findings)

    def _allowing_for_uncharged_claims(self, job: Job, finding: Finding) -> Finding:
        """Not every cluster charges claims as requests, so nothing is hopeless for that alone until this one has."""
        claiming = [each.shape for each in job.replicas if each.shape.device_claims]
        if not claiming or finding.verdict not in ("never", "stuck"):
            return finding
        lacking = finding.reason.excess if isinstance(finding.reason, ExceedsQuota) else finding.shortfall
        keys = {shortage.resource for shortage in lacking}
        if not keys or not keys <= {key for shape in claiming for key in charge_as_requests(shape)}:
            return finding
        refusal = _refusal_of(job)
        if self._charges.shows_claims_as_requests or (refusal and not keys.isdisjoint(refusal.requested)):
            return finding
        return finding.doubted(NotModelled(wording.CLAIMS_AS_REQUESTS))

    def _finding(self, job: Job) -> Finding | None:
        refusal = _refusal_of(job)
        if refusal and not job.lacks_pods:
            return claim_finding(refusal, self._charges.quotas)
        if refusal and (reported := reported_finding(self._store, job, refusal, self._charges.quotas)):
            return reported
        if not self._store.knows(QUOTAS, self._namespace):
            if job.queued:
                return None
            return Finding("unknown", Unreadable(), NAME, doubt=CannotRead(QUOTAS, hides_the_system=True))
        finding = worst(self._obstacle(job, pods, refusal) for pods in job.next_pods("created"))
        if finding and finding.verdict == "never" and job.refusal:
            return replace(finding, holds_since=job.refusal.time)
        if finding and not isinstance(finding.reason, Starting):
            return finding.apart_from(job.uid) if job.uid in self._charges.held else finding
        if job.queued:
            return None
        clear_since = max(self._last_movement, job.refusal.time if job.refusal else 0)
        return Finding("starts", Starting(clear_since), NAME if self._charges.quotas else None)

    def _obstacle_to_device_claims(self, job: Job) -> Finding | None:
        """For pods that exist. Those that do not are charged for their claims with all else."""
        if not self._charges.quotas or not (pods := pods_without_claims(job)):
            return None
        gang_with_pods = job if job.together and job.uid in self._charges.held else None
        key = "claims", pods, gang_with_pods and gang_with_pods.uid
        if key not in self._findings:
            need = self._charges.of_claims(charge_of_batches(pods.needed))
            minimum = self._charges.of_claims(charge_of_batches(pods.minimum))
            exceeds = self._exceeds_quota(pods, need, minimum, was_refused=True)
            self._findings[key] = exceeds or self._waits_for_quota(need, minimum, gang_with_pods)
        finding = self._findings[key]
        return None if isinstance(finding.reason, Starting) else finding.apart_from(job.uid)

    @cached_property
    def _last_movement(self) -> float:
        pod_ends = (pod.finished for job in self._jobs for pod in job.members.pods)
        quota_changes = (quota.changed for quota in self._charges.quotas.values())
        return max([*pod_ends, *quota_changes], default=0)

    def _obstacle(self, job: Job, pods: NextPods, refusal: Refusal | None) -> Finding:
        is_guessed = any(replicas.guessed for replicas in job.replicas)
        was_refused = bool(refusal and refusal.requested)
        really_asked = self._more_than_the_templates(job, refusal, is_guessed) if refusal else {}
        for_its_owner = self._charges.of_owner(job) if job.draft else {}
        gang_with_pods = job if job.together and job.uid in self._charges.held else None

        def charges_of(batches: tuple[PodBatch, ...]) -> Charges:
            if is_guessed:
                return self._with_a_refused_pod(job, batches, really_asked)
            charges = {**self._charges.of_pods(batches), **for_its_owner}
            # With several shapes, all that is known is that one of the pods asks this much.
            alike = batches[0].pods if len(job.replicas) == 1 else 1
            for limit, amount in really_asked.items():
                times = 1 if limit.counts_objects else alike
                charges[limit] = max(amount * times, charges.get(limit, 0))
            return charges

        # Jobs that ask the same get the same answer, unless their own pods are part of it.
        asked = pods, len(job.replicas), tuple(really_asked.items()), tuple(for_its_owner.items())
        key = asked, is_guessed, was_refused, job.live and job.pod_sets, gang_with_pods and gang_with_pods.uid
        if key not in self._findings:
            need, minimum = charges_of(pods.needed), charges_of(pods.minimum)
            rejection = None if is_guessed or was_refused else self._rejection(job, pods)
            self._findings[key] = (
                rejection
                or self._exceeds_quota(pods, need, minimum, was_refused)
                or self._waits_for_quota(need, minimum, gang_with_pods)
            )
        return self._findings[key]

    def _with_a_refused_pod(self, job: Job, batches: tuple[PodBatch, ...], refused: Charges) -> Charges:
        """The other batches are pods that exist, such as the driver that the refused pod must run beside."""
        guessed = {replicas.shape for replicas in job.replicas if replicas.guessed}
        others = self._charges.of_pods(tuple(batch for batch in batches if batch.shape not in guessed))
        return {limit: amount + others.get(limit, 0) for limit, amount in refused.items()}

    def _more_than_the_templates(self, job: Job, refusal: Refusal, is_guessed: bool) -> Charges:
        """What the API server was asked for one pod, where no template explains it: a webhook has added to the pod."""
        pods = [self._charges.of_pods((PodBatch(replicas.shape, 1),)) for replicas in job.replicas]
        was_asked = {Limit(refusal.quota, key): amount for key, amount in refusal.requested.items()}
        return {
            limit: amount
            for limit, amount in was_asked.items()
            if limit in self._charges.hard and (is_guessed or all(amount > pod.get(limit, 0) for pod in pods))
        }

    def _rejection(self, job: Job, pods: NextPods) -> Finding | None:
        """A pod that exists may be older than the defaults that the next one gets, so its template must fail too."""
        if job.live and not any(self._rejection_of(pod_set.shape) for pod_set in job.pod_sets):
            return None
        return next(filter(None, (self._rejection_of(shape) for shape, _ in pods.needed)), None)

    def _rejection_of(self, shape: Shape) -> Finding | None:
        if violation := next(violations(shape, self._limit_ranges), None):
            return Finding("never", OutOfBounds(violation), NAME, holds_since=self._newest_limit_range)
        for name, quota in self._charges.quotas.items():
            if keys := quota.unspecified(shape):
                reason = wording.MustSpecify(", ".join(keys))
                finding = Finding("never", reason, NAME, name, holds_since=quota.meta.created)
                # A LimitRange could fill in what is missing.
                return finding if self._knows_limit_ranges else finding.doubted(CannotRead(LIMIT_RANGES))
        return None

    def _exceeds_quota(self, pods: NextPods, need: Charges, minimum: Charges, was_refused: bool) -> Finding | None:
        if not (excess := shortages(minimum, self._charges.hard)):
            return None
        shortfall = shortages(need, self._charges.available)
        finding = Finding("never", ExceedsQuota(excess), NAME, excess[0].where, shortfall=shortfall)
        # A default that ktop cannot read may put the pods outside the scope of the quota.
        scopes = {scope.scope_name for over in excess for scope in self._charges.quotas[over.where].scopes}
        has_no_class = any(not batch.shape.priority_class for batch in pods.minimum)
        if "PriorityClass" in scopes and has_no_class and not self._store.knows(PRIORITY_CLASSES):
            return finding.doubted(CannotRead(PRIORITY_CLASSES))
        if "BestEffort" in scopes and not was_refused and not self._knows_limit_ranges:
            return finding.doubted(CannotRead(LIMIT_RANGES))
        return finding

    def _waits_for_quota(self, need: Charges, minimum: Charges, gang_with_pods: Job | None) -> Finding:
        for limit in need:
            if limit.key not in self._charges.quotas[limit.quota].used:
                return Finding("unknown", Unreadable(), NAME, limit.quota, doubt=CannotRead(wording.QUOTA_USE))
        if not (shortfall := shortages(need, self._charges.available)):
            return Finding("starts", Starting(), NAME)
        # A gang keeps its pods while it waits. If the play ended those, all of the gang must fit into what is left.
        if gang_with_pods and not self._stays(gang_with_pods.uid):
            need = minimum
        lasting_shortfall = shortages(need, self._end.room)
        return Finding(
            verdict=self._play.verdict(PodCreation(UNSEEN, need)),
            reason=QuotaInUse(),
            system=NAME,
            queue=(lasting_shortfall or shortfall)[0].where,
            shortfall=shortfall,
            holders=self._holders_of(shortfall),
        )

    def _next_pods_of(self, job: Job) -> Charges:
        if any(replicas.guessed for replicas in job.replicas) and (refusal := _refusal_of(job)):
            return self._more_than_the_templates(job, refusal, is_guessed=True)
        return self._charges.of_pods(job.next_pods("created")[0].needed)

    @cached_property
    def _play(self) -> Play[PodCreation]:
        """Only gangs that hold some of their pods are in line, since they cannot end until they get the rest.

        Quota goes to whoever retries first, so every other job is judged alone.
        """
        return self._played(PodCreation(job.uid, self._next_pods_of(job)) for job in self._incomplete_gangs)

    @cached_property
    def _incomplete_gangs(self) -> list[Job]:
        return [
            job
            for job in self._jobs
            if job.together and job.lacks_its_minimum and job.uid in self._charges.held and not job.time_limit
        ]

    def _is_rejected(self, gang: Job) -> bool:
        """Whether the rest of its pods are turned away however much quota is free."""
        refusal = _refusal_of(gang)
        if refusal and refusal.requested:
            return False
        if any(replicas.guessed for replicas in gang.replicas):
            return refusal is not None and refusal.kind in ("unsized", "rejected", "insecure")
        rejection = self._rejection(gang, gang.next_pods("created")[0])
        return rejection is not None and rejection.verdict == "never"

    def _played(self, waiters: Iterable[PodCreation]) -> Play[PodCreation]:
        context = self._context
        scheduler = QuotaScheduler(self._charges, context.all_jobs, waiters)
        rejected = {gang.uid for gang in self._incomplete_gangs if self._is_rejected(gang)}

        def stays(uid: str) -> bool:
            if uid in scheduler.waiting or uid in rejected:
                return True
            return uid != UNSEEN and context.stays(context.all_jobs[uid])

        for uid in filter(stays, self._charges.held):
            scheduler.release_part(uid, self._charges.of_pods(_pods_that_go(context.all_jobs[uid])))
        return Play(scheduler, stays, context.now)

    @cached_property
    def _end(self) -> QuotaScheduler:
        return cast(QuotaScheduler, self._play.end)

    def _stays(self, uid: str) -> bool:
        return uid in self._end.held

    def _holders_of(self, shortfall: Iterable[Shortage]) -> Holders:
        limits = tuple(Limit(shortage.where, shortage.resource) for shortage in shortfall)
        if limits not in self._holders:
            holdings = [
                Holding(job.uid, limit.key, amount, stays=outlasts_the_job(limit, job) or self._stays(job.uid))
                for job in self._jobs
                for limit in limits
                if (amount := self._charges.held.get(job.uid, {}).get(limit))
            ]
            self._holders[limits] = rank_holders(holdings, any(self._charges.unseen[limit] > 0 for limit in limits))
        return self._holders[limits]

    def _behind_earlier_drafts(self, findings: Mapping[str, Finding]) -> dict[str, Finding]:
        """Drafts are submitted together, so those that would fit alone take their room in turn."""
        drafts = [
            job
            for job in self._jobs
            if job.draft and (job.uid not in findings or isinstance(findings[job.uid].reason, Starting))
        ]
        if len(drafts) < 2:
            return {}
        waiters = [self._whole_draft(job) for job in drafts]
        play = self._played(waiters)
        services = tuple(job.uid for job in drafts if job.uid in play.admitted and self._context.stays(job))
        behind = {}
        for waiter in waiters:
            if not play.starts_now(waiter):
                verdict = play.verdict(waiter)
                behind[waiter.job] = Finding(
                    verdict, Behind(), NAME, blockers=services[:1] if verdict == "stuck" else ()
                )
        return behind

    def _whole_draft(self, job: Job) -> PodCreation:
        first = self._next_pods_of(job)
        whole = self._charges.of_pods(tuple(PodBatch(replicas.shape, replicas.count) for replicas in job.replicas))
        rest = {limit: amount - first.get(limit, 0) for limit, amount in whole.items()}
        return PodCreation(job.uid, {**first, **self._charges.of_owner(job)}, rest=rest)
