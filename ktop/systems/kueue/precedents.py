"""What Kueue did with other Workloads, which shows what its configuration does even when that cannot be read."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.quantity import ONE, Amounts, is_extended
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.systems.kueue.config import config_in
from ktop.systems.kueue.devices import ChargedNames, Source, names_shown_by
from ktop.systems.kueue.messages import parse_message
from ktop.systems.kueue.objects import FLAVORS
from ktop.systems.kueue.pod_sets import WorkloadPodSet
from ktop.systems.kueue.requests import adjusted
from ktop.systems.kueue.topology.kind import TOPOLOGIES
from ktop.systems.kueue.workload import current_workloads


class Precedent(NamedTuple):
    """Kueue did not charge this job for a resource that its pods ask for."""

    job: str
    resource: str
    outputs: Amounts
    """What it was charged instead, for each unit."""
    is_clear: bool
    """False if several resources were left out, so that the outputs cannot be put down to one of them."""


class Precedents:
    """It looks at the jobs only if a Workload asks for devices, a topology, or what its queue does not cover."""

    def __init__(self, store: Store, jobs: Sequence[Job]) -> None:
        self._store = store
        self._jobs = jobs

    def leaving_out(self, resource: str) -> Precedent | None:
        return None if resource in self.refused else self._by_resource.get(resource)

    @cached_property
    def charged_less(self) -> set[str]:
        """The resources of which Kueue charged some Workload less than its pods ask."""
        workloads = (workload for job in self._jobs for workload in current_workloads(job))
        pod_sets = {pod_set for workload in workloads for pod_set in workload.pod_sets if pod_set.count}
        found = set[str]()
        for pod_set in pod_sets:
            if (figures := pod_set.figures) is not None:
                found.update(name for name, asked in pod_set.shape.requests.items() if figures.get(name, 0) < asked)
        return found

    @cached_property
    def refused(self) -> set[str]:
        """The resources that Kueue says are unavailable, and so neither excludes, replaces nor ignores."""
        texts = {workload.message_text for job in self._jobs for workload in current_workloads(job)}
        return {message.detail for message in map(parse_message, texts) if message.cause == "resource-not-covered"}

    @cached_property
    def device_names(self) -> ChargedNames:
        """Those of the newest Workloads count, since Kueue may have been set up anew."""
        workloads = [workload for job in self._jobs for workload in current_workloads(job)]
        workloads.sort(key=lambda workload: workload.meta.created, reverse=True)
        pod_sets = dict.fromkeys((each.meta.namespace, pod_set) for each in workloads for pod_set in each.pod_sets)
        config = config_in(self._store)
        names: dict[Source, str] = {}
        for namespace, pod_set in pod_sets:
            names = names_shown_by(self._store, config, namespace, pod_set) | names
        return names

    @cached_property
    def places_by_topology(self) -> bool | None:
        """Whether topology-aware scheduling is on. None if there is cause to doubt it, and nothing settles that."""
        store = self._store
        workloads = [workload for job in self._jobs if not job.draft for workload in current_workloads(job)]
        if any(each.assigned_pods or any(pod_set.topology for pod_set in each.pod_sets) for each in workloads):
            return True
        if (configured := config_in(store).places_by_topology) is not None:
            return configured
        flavors = {flavor.meta.name for flavor in store.find(FLAVORS, "has_topology", True)}
        admitted = (each for each in workloads if each.stage == "admitted" and not each.admission_checks)
        runs_unplaced = any(key.flavor in flavors for workload in admitted for key, _ in workload.usage)
        # An old recording has neither Topologies nor assignments.
        return None if not flavors or (runs_unplaced and store.has_seen(TOPOLOGIES)) else True

    @cached_property
    def _by_resource(self) -> dict[str, Precedent]:
        found: dict[str, Precedent] = {}
        seen: set[tuple[str, WorkloadPodSet]] = set()
        # A job that runs is the plainest witness.
        for job in sorted(self._jobs, key=lambda job: job.state != "running"):
            pod_sets = [each for workload in current_workloads(job) for each in workload.pod_sets]
            for pod_set in pod_sets:
                if job.state == "finished" or (job.namespace, pod_set) in seen:
                    continue
                seen.add((job.namespace, pod_set))
                for precedent in self._set_by(job, pod_set):
                    found.setdefault(precedent.resource, precedent)
        return found

    def _set_by(self, job: Job, pod_set: WorkloadPodSet) -> list[Precedent]:
        charged = pod_set.figures
        # What it gained for its devices must not be put down to a resource that was left out.
        if charged is None or pod_set.shape.device_claims:
            return []
        asked = adjusted(self._store, job.namespace, pod_set.shape).requests
        # A LimitRange may be newer than the Workload, so only what the pods themselves name was surely left out.
        named = {name for each in pod_set.shape.containers for name in (*each.requests, *each.limits)}
        left_out = [resource for resource in asked if resource in named and resource not in charged]
        knows_defaults = self._store.knows(LIMIT_RANGES, job.namespace)
        gained = {
            resource: amount - asked.get(resource, 0)
            for resource, amount in charged.items()
            if amount > asked.get(resource, 0) and (knows_defaults or is_extended(resource))
        }
        if gained and len(left_out) > 1:
            return [Precedent(job.uid, resource, outputs={}, is_clear=False) for resource in left_out]
        precedents = []
        for resource in left_out:
            outputs = {name: amount * ONE // asked[resource] for name, amount in gained.items()}
            precedents.append(Precedent(job.uid, resource, outputs, is_clear=True))
        return precedents
