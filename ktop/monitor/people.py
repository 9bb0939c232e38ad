"""What each user holds, leaves idle and waits for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ktop.kube.accelerators import total_accelerators
from ktop.kube.meta import RECENT
from ktop.kube.quantity import ONE, Amounts
from ktop.kube.shape import Shape
from ktop.kube.topology import accelerator_model
from ktop.model.gpu_use import GpuUse
from ktop.model.job import Job
from ktop.monitor.holdings import Charge, accelerators_in, charges_of, flavor_of, sole_charge
from ktop.monitor.picture import JobView, Picture


class Who(NamedTuple):
    """A user, or else the namespace of jobs that name none."""

    user: str
    namespace: str = ""


class Accelerator(NamedTuple):
    resource: str | None
    """None for a device that is claimed through DRA."""
    model: str | None
    """From its node, or else its flavor. None if neither tells."""


@dataclass
class Person:
    who: Who
    held: Counter[Accelerator] = field(default_factory=Counter)
    """On nodes, or reserved for it by a queue."""
    has_uncounted_claims: bool = False
    """Its pods claim devices through DRA, and nothing says how many of those are accelerators."""
    cpu: int = 0
    seen_idle: int = 0
    """In GPUs, as is `judged`."""
    judged: int = 0
    """Those of which it is known whether they are idle."""
    running: int = 0
    waiting: int = 0
    awaited: int = 0
    """The accelerators that its waiting jobs ask for."""
    awaited_cpu: int = 0
    waiting_since: float | None = None
    failed: int = 0

    @property
    def accelerators(self) -> int:
        return self.held.total()

    @property
    def is_wholly_judged(self) -> bool:
        return self.judged * ONE >= self.accelerators and not self.has_uncounted_claims

    @property
    def idle(self) -> int | None:
        """At least this many GPUs are idle. None if none is seen to be, and some may be."""
        return self.seen_idle if self.seen_idle or self.is_wholly_judged else None


def who_of(job: Job) -> Who:
    return Who(job.user) if job.user else Who("", job.namespace)


def find_people(picture: Picture, views: Iterable[JobView]) -> list[Person]:
    """Those who hold the most come first."""
    models = {room.node.meta.name: accelerator_model(room.node) for room in picture.nodes}
    people: dict[Who, Person] = {}
    for job in (view.job for view in views):
        who = who_of(job)
        if who not in people:
            people[who] = Person(who)
        _count(people[who], job)
        on_nodes = _add_its_pods(people[who], job, picture.gpu_use.get(job.uid), models)
        if job.state != "finished":
            _add_what_no_pod_shows(people[who], job, on_nodes)
    return sorted(people.values(), key=lambda person: (-person.accelerators, -person.awaited, -person.cpu, person.who))


def _count(person: Person, job: Job) -> None:
    if job.state == "waiting":
        person.waiting += 1
        person.awaited += total_accelerators(job.requests)
        person.awaited_cpu += job.requests.get("cpu", 0)
        person.waiting_since = min(job.since, person.waiting_since or job.since)
    elif job.state != "finished":
        person.running += 1
    elif job.outcome == "failed":
        person.failed += 1


@lru_cache(maxsize=RECENT)
def _accelerators_of(shape: Shape) -> Amounts:
    return accelerators_in(shape.requests)


def _add_its_pods(person: Person, job: Job, use: GpuUse | None, models: Mapping[str, str]) -> int:
    """Returns the sum of the accelerators that they request."""
    on_models: dict[tuple[str, str], int] = {}
    for pod in job.placed_pods:
        person.cpu += pod.shape.requests.get("cpu", 0)
        asked, model = _accelerators_of(pod.shape), models.get(pod.node, "")
        for resource, amount in asked.items():
            on_models[resource, model] = on_models.get((resource, model), 0) + amount
        if pod.shape.uses_dra and not asked:
            devices = use.pods.get(pod.meta.name, ()) if use else ()
            person.has_uncounted_claims |= not devices
            for device in devices:
                person.held[Accelerator(None, model or device.model or None)] += ONE
    for (resource, model), amount in on_models.items():
        person.held[Accelerator(resource, model or _flavor(job, resource))] += amount
    if use and use.idle_gpus is not None:
        person.seen_idle += use.idle_gpus
        person.judged += use.measured
    return sum(on_models.values())


def _flavor(job: Job, resource: str) -> str | None:
    charge = sole_charge(job)
    return charge.flavor if charge else flavor_of(job, resource)


def _add_what_no_pod_shows(person: Person, job: Job, on_nodes: int) -> None:
    if _runs_unseen(job):
        person.cpu += job.requests.get("cpu", 0)
    # A queue may have a name of its own for claimed devices, so only the totals can be compared.
    for charge, amount in _reserved(job).items():
        shown = min(amount, on_nodes)
        on_nodes -= shown
        if amount > shown:
            person.held[Accelerator(charge.resource, charge.flavor)] += amount - shown


def _runs_unseen(job: Job) -> bool:
    """Whether it is known to run although its pods cannot be read."""
    return job.state == "running" and not job.members.pods and not job.runs_elsewhere


def _reserved(job: Job) -> Mapping[Charge, int]:
    """What a queue has set aside for it, or else what it must hold since it runs."""
    # A queue may also charge a currency of its own, which no pod asks for.
    charges = {charge: amount for charge, amount in charges_of(job).items() if job.requests.get(charge.resource)}
    if charges or not _runs_unseen(job):
        return charges
    return {Charge(resource, None): amount for resource, amount in accelerators_in(job.requests).items()}
