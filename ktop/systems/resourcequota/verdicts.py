"""Judges the jobs of one namespace against all of its quotas. A refusal names only the first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from random import Random

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, violations
from ktop.kube.quantity import ONE
from ktop.kube.refusal import Refusal, parse_refusal
from ktop.kube.shape import Batch
from ktop.model.findings import Finding, Hold, Holders, Short, rank_holders, unsure, worst
from ktop.model.job import Job, Step
from ktop.model.system import UNSEEN, Context
from ktop.systems.resourcequota.objects import GATE, QUOTAS
from ktop.systems.resourcequota.retries import Charges, Retrier, Retries

Key = tuple[str, str]
_LONGEST_PAUSE = {"Deployment": 1000, "ReplicaSet": 1000, "StatefulSet": 1000}


def reported_finding(refusal: Refusal, lacking: str) -> Finding:
    """From the refusal alone."""
    if refusal.kind in ("unsized", "rejected"):
        return Finding("never", "invalid-request", GATE, refusal.quota, refusal.detail, evidence="reported")
    if refusal.kind != "exceeded":
        lacking = "what the quota's use is" if refusal.quota else "the admission check that refuses it"
        return Finding("unknown", "unmodelled", GATE, refusal.quota, evidence="reported", lacking=lacking)

    def over(room: dict[str, int]) -> tuple[Short, ...]:
        return tuple(
            Short(key, None, need - room[key], need, refusal.quota)
            for key, need in refusal.requested.items()
            if need > room.get(key, need)
        )

    shortfall = over({key: max(0, hard - refusal.used.get(key, 0)) for key, hard in refusal.limited.items()})
    if excess := over(dict(refusal.limited)):
        return Finding("never", "exceeds-quota", GATE, refusal.quota, "", shortfall, excess, evidence="reported")
    return Finding("unknown", "quota", GATE, refusal.quota, "", shortfall, evidence="reported", lacking=lacking)


class NamespaceJudge:
    def __init__(self, namespace: str, jobs: Sequence[Job], context: Context) -> None:
        self.quotas = {quota.meta.name: quota for quota in context.store.find(QUOTAS, "namespace", namespace)}
        self._namespace = namespace
        self._jobs = jobs
        self._context = context
        self._store = context.store
        self._ranges = context.store.find(LIMIT_RANGES, "namespace", namespace)
        self._hard = {(name, key): hard for name, quota in self.quotas.items() for key, hard in quota.hard.items()}
        self._room = {(n, key): max(0, hard - self.quotas[n].used.get(key, 0)) for (n, key), hard in self._hard.items()}
        self._charges: dict[tuple[Batch, ...], Charges] = {}
        self._findings: dict[object, Finding] = {}
        self._ranked: dict[object, Holders] = {}

    def charges(self, pods: tuple[Batch, ...]) -> Charges:
        if pods not in self._charges:
            self._charges[pods] = {
                (n, key): a for n, quota in self.quotas.items() for key, a in quota.charge(pods).items()
            }
        return self._charges[pods]

    @cached_property
    def held(self) -> dict[str, Charges]:
        counts_objects = any(key.startswith("count/") for _, key in self._hard)
        held = {job.uid: self.charges(job.live) for job in self._jobs}
        for job in self._jobs if counts_objects else ():
            stored = self.charges(tuple(Batch(pod.shape, 1) for pod in job.members.pods))
            objects = {key: amount for key, amount in stored.items() if key[1] == "count/pods"}
            held[job.uid] = {**held[job.uid], **objects, **({} if job.draft else self._object_charge(job))}
        return {uid: charges for uid, charges in held.items() if charges}

    def _object_charge(self, job: Job) -> Charges:
        key = f"count/{job.members.kind.resource}" if job.members.kind else ""
        return {(name, key): ONE for name in self.quotas if (name, key) in self._hard}

    def _keeps(self, job: Job, key: Key) -> bool:
        """Finished objects stay, and stay counted, unless something cleans them up."""
        if key[1].startswith("count/") and not (job.members.owner and job.members.owner.cleans_up):
            return True
        return self._context.stays(job) or job.uid in self._deadlocked

    @cached_property
    def _deadlocked(self) -> set[str]:
        """Gangs that hold some of their pods, and never get the rest even when all that ends has ended."""
        halves = {
            j.uid: j for j in self._jobs if j.together and j.lacks_pods and j.uid in self.held and not j.time_limit
        }
        room = dict(self._hard)
        for job in self._jobs:
            for key, amount in (
                self.held.get(job.uid, {}).items() if job.uid in halves or self._context.stays(job) else ()
            ):
                room[key] -= amount
        while freed := [
            job
            for job in halves.values()
            if all(amount <= room[key] for key, amount in self.charges(job.steps("created")[0].need).items())
        ]:
            for job in freed:
                del halves[job.uid]
                for key, amount in () if self._context.stays(job) else self.held[job.uid].items():
                    room[key] += amount
        return set(halves)

    @cached_property
    def _lasting_room(self) -> Charges:
        room = dict(self._hard)
        for job in self._jobs:
            for key, amount in self.held.get(job.uid, {}).items():
                room[key] -= amount * self._keeps(job, key)
        return room

    @cached_property
    def _last_movement(self) -> float:
        ends = (pod.finished for job in self._jobs for pod in job.members.pods)
        return max([*ends, *(quota.changed for quota in self.quotas.values()), 0])

    def finding(self, job: Job) -> Finding | None:
        refusal = parse_refusal(job.refusal.text) if job.refusal else None
        if refusal and (lacking := self._out_of_reach(job, refusal)):
            return reported_finding(refusal, lacking)
        if not self._store.knows(QUOTAS, self._namespace):
            return None if job.queued else Finding("unknown", "unreadable", GATE, lacking="ResourceQuotas", blind=True)
        finding = worst(self._step_finding(job, step, refusal) for step in job.steps("created"))
        if not finding or (finding.cause == "starting" and job.queued):
            return None
        if finding.cause == "starting":
            return Finding(
                "starts",
                "starting",
                GATE if self.quotas else None,
                clear_since=max(self._last_movement, job.refusal.time if job.refusal else 0),
            )
        return finding.apart_from(job.uid) if job.uid in self.held else finding

    def behind_earlier_drafts(self, findings: Mapping[str, Finding]) -> dict[str, Finding]:
        """Drafts are submitted together, so those that fit take their room in turn."""
        if not any(job.draft for job in self._jobs):
            return {}
        room, lasting_room = dict(self._room), dict(self._lasting_room)
        services: list[str] = []
        behind = {}
        for job in self._jobs:
            if not job.draft or (job.uid in findings and findings[job.uid].cause != "starting"):
                continue
            need = {**self.charges(job.steps("created")[0].need), **self._object_charge(job)}
            if shortfall := tuple(_over(need, room)):
                finding = Finding("starts", "behind", GATE, shortfall[0].where, shortfall=shortfall)
                if any(_over(need, lasting_room)):
                    finding = replace(finding, verdict="stuck", blockers=tuple(services[:1]))
                behind[job.uid] = finding
                continue
            whole = {
                **self.charges(tuple(Batch(part.shape, part.count) for part in job.parts)),
                **self._object_charge(job),
            }
            for key, amount in whole.items():
                room[key] = max(0, room[key] - amount)
                if self._keeps(job, key):
                    lasting_room[key] -= amount
                    services.append(job.uid)
        return behind

    def _out_of_reach(self, job: Job, refusal: Refusal) -> str:
        """What is lacking to work the refusal out afresh."""
        if refusal.kind == "denied":
            return "the check"
        if refusal.quota and refusal.quota not in self.quotas:
            return f"quota {refusal.quota}"
        if refusal.kind in ("unsized", "rejected"):
            shapes = [part.shape for part in job.parts if not part.guessed]
            # Bounds on a volume claim and the API server's own rules are in no LimitRange that ktop reads.
            own = (
                "usage per Container" in refusal.detail
                or "usage per Pod" in refusal.detail
                or "per Container" in refusal.detail
            )
            recomputable = (
                shapes
                and self._store.knows(LIMIT_RANGES, self._namespace)
                and (refusal.kind == "unsized" or (own and self._ranges))
            )
            return "" if recomputable else "LimitRanges"
        unsized_keys = (
            key
            for key in refusal.requested
            if key.endswith(("storage", "persistentvolumeclaims")) and "ephemeral" not in key
        )
        is_object_count = any(key.startswith("count/") and key != "count/pods" for key in refusal.requested)
        return "what holds that quota" if is_object_count or next(unsized_keys, None) else ""

    def _step_finding(self, job: Job, step: Step, refusal: Refusal | None) -> Finding:
        guessed = any(part.guessed for part in job.parts)
        # What the API server was really asked outweighs the template: a webhook may have added to it.
        told = {(refusal.quota, key): amount for key, amount in refusal.requested.items()} if refusal else {}
        extra = {key: a for key, a in told.items() if key in self._hard and key not in self.charges(step.need)}
        extra |= self._object_charge(job) if job.draft else {}
        own = job.uid if job.uid in self._deadlocked or (job.together and job.uid in self.held) else ""
        key = step, guessed or bool(told), tuple(extra.items()), own
        if key not in self._findings:
            invalid = None if guessed or told else self._invalid(step)
            need, whole = ({**self.charges(pods), **extra} for pods in step)
            if guessed:
                need = whole = {key: amount for key, amount in told.items() if key in self._hard}
            self._findings[key] = invalid or self._arithmetic(step, need, whole, own, bool(told))
        return self._findings[key]

    def _invalid(self, step: Step) -> Finding | None:
        for shape in (batch.shape for batch in step.need):
            if violation := next(violations(shape, self._ranges), None):
                return Finding("never", "invalid-request", GATE, violation=violation)
            for name, quota in self.quotas.items():
                if keys := quota.unspecified(shape):
                    finding = Finding("never", "invalid-request", GATE, name, ", ".join(keys))
                    return (
                        finding if self._store.knows(LIMIT_RANGES, self._namespace) else unsure(finding, "LimitRanges")
                    )
        return None

    def _arithmetic(self, step: Step, need: Charges, whole: Charges, own: str, refused: bool) -> Finding:
        shortfall, excess = tuple(_over(need, self._room)), tuple(_over(whole, self._hard))
        if excess:
            finding = Finding("never", "exceeds-quota", GATE, excess[0].where, "", shortfall, excess)
            scoped = any(s.scope_name == "PriorityClass" for short in excess for s in self.quotas[short.where].scopes)
            classless = any(not batch.shape.priority_class for batch in step.whole)
            if scoped and classless and not self._store.knows(PRIORITY_CLASSES):
                return unsure(finding, "PriorityClasses")
            by_scope = any(s.scope_name == "BestEffort" for short in excess for s in self.quotas[short.where].scopes)
            return (
                unsure(finding, "LimitRanges")
                if by_scope and not refused and not self._store.knows(LIMIT_RANGES, self._namespace)
                else finding
            )
        if uncounted := next((name for name, key in need if key not in self.quotas[name].used), None):
            return Finding("unknown", "unreadable", GATE, uncounted, lacking="what the quota's use is")
        if not shortfall:
            return Finding("starts", "starting", GATE)
        # A gang keeps its own pods while it waits, so all of it must fit beside what stays.
        lasting = tuple(
            _over(
                whole
                if own and own not in self._deadlocked and not self._context.stays(self._context.all_jobs[own])
                else need,
                self._lasting_room,
            )
        )
        holders = self._holders((short.where, short.resource) for short in shortfall)
        return Finding(
            "stuck" if lasting else "starts", "quota", GATE, (lasting or shortfall)[0].where, "", shortfall, (), holders
        )

    def _holders(self, keys: Iterable[Key]) -> Holders:
        wanted = tuple(keys)
        if wanted not in self._ranked:
            # Two quotas on one key charge a pod alike, so it is listed once.
            holds = {
                (job.uid, key[1]): Hold(job.uid, key[1], amount, self._keeps(job, key))
                for job in self._jobs
                for key in wanted
                if (amount := self.held.get(job.uid, {}).get(key))
            }
            self._ranked[wanted] = rank_holders(holds.values(), any(key in self._unseen for key in wanted))
        return self._ranked[wanted]

    @cached_property
    def _unseen(self) -> Charges:
        rest = {(name, key): self.quotas[name].used.get(key, 0) for name, key in self._hard}
        for charges in self.held.values():
            for key, amount in charges.items():
                rest[key] -= amount
        return {key: amount for key, amount in rest.items() if amount > 0}

    def retries(self, waiting: Iterable[Job], random: Random) -> Retries:
        waiters = [
            Retrier(
                job.uid,
                self.charges(job.steps("created")[0].need),
                job.since,
                job.refusal.time if job.refusal else job.since,
                _LONGEST_PAUSE.get(job.ref.kind, 60),
            )
            for job in waiting
        ]
        return Retries(self._room, {**self.held, **({UNSEEN: self._unseen} if self._unseen else {})}, waiters, random)


def _over(need: Charges, room: Charges) -> Iterator[Short]:
    """One entry for each key: that of the quota which lacks most."""
    shorts = sorted((amount - room[key], key, amount) for key, amount in need.items() if amount > room[key])
    yield from {key: Short(key, None, lack, amount, name) for lack, (name, key), amount in shorts}.values()
