"""What admission does to a job's pods: it ties them to the nodes of their flavors, and evicts its victims."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

from msgspec.structs import replace

from ktop.kube.selectors import equalities
from ktop.kube.shape import Shape
from ktop.model.editor import Entrant, Victim
from ktop.model.job import Job
from ktop.model.play import schedule
from ktop.model.store import Store
from ktop.model.system import Judgement
from ktop.systems.kueue.objects import FLAVORS, FlavorResource
from ktop.systems.kueue.scheduler import KueueScheduler
from ktop.systems.kueue.workload import current_workloads
from ktop.systems.kueue.workload_info import WorkloadInfo


def admitted(
    store: Store, entrants: Sequence[Entrant], judgements: Mapping[str, Judgement], jobs: Mapping[str, Job], now: float
) -> Iterator[Entrant]:
    played: dict[int, KueueScheduler] = {}
    for entrant in entrants:
        judgement = judgements.get(entrant.job.uid)
        if not (judgement and judgement.new_scheduler):
            yield entrant
            continue
        if id(judgement) not in played:
            scheduler = judgement.new_scheduler(Random(0))
            assert isinstance(scheduler, KueueScheduler)
            schedule(scheduler, now)
            played[id(judgement)] = scheduler
        yield _as_admitted(store, entrant, played[id(judgement)], jobs)


def _as_admitted(store: Store, entrant: Entrant, scheduler: KueueScheduler, jobs: Mapping[str, Job]) -> Entrant:
    keys = [workload.meta.uid for workload in current_workloads(entrant.job)]
    assignments = [scheduler.first_assignments[key] for key in keys if key in scheduler.first_assignments]
    given = [flavor for assignment in assignments for flavor in assignment.usage]
    victims = [victim for assignment in assignments for victim in assignment.victims if victim.job in jobs]
    replicas = tuple(replace(each, shape=_on_its_flavors(store, each.shape, given)) for each in entrant.job.replicas)
    return entrant._replace(
        job=replace(entrant.job, replicas=replicas),
        victims=tuple(_with_its_pods(victim, jobs[victim.job]) for victim in victims),
    )


def _on_its_flavors(store: Store, shape: Shape, given: Iterable[FlavorResource]) -> Shape:
    constraints = shape.constraints
    for name, resource in given:
        flavor = store.get(FLAVORS, name)
        # Another pod set of the job may have been given another flavor for the same resource.
        if flavor and resource in shape.requests and not flavor.pool.mismatch(constraints):
            added = [each for each in equalities(flavor.pool.labels) if each not in constraints.selector]
            constraints = constraints._replace(selector=(*constraints.selector, *added))
    return shape.changed(constraints=constraints)


def _with_its_pods(victim: WorkloadInfo, job: Job) -> Victim:
    """Each pod of a Deployment has a Workload of its own."""
    pod = next((workload.pod for workload in current_workloads(job) if workload.meta.uid == victim.key), "")
    return Victim(job.uid, [each for each in job.members.pods if pod in ("", each.meta.uid)])
