"""Which jobs are sure to get their pods created. A ResourceQuota keeps no order, so any rival may be first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ktop.kube.refusal import parse_refusal
from ktop.kube.shape import PodBatch
from ktop.model.editor import Entrant
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.systems.resourcequota.charges import Charges, Limit, NamespaceCharges
from ktop.systems.resourcequota.objects import NAME, QUOTAS


def with_their_chances(store: Store, entrants: Sequence[Entrant]) -> Iterator[Entrant]:
    by_namespace = defaultdict[str, list[Entrant]](list)
    for entrant in entrants:
        by_namespace[entrant.job.namespace].append(entrant)
    for namespace, rivals in by_namespace.items():
        yield from _in_one_namespace(NamespaceCharges(store.find(QUOTAS, "namespace", namespace), ()), rivals)


def _in_one_namespace(charges: NamespaceCharges, entrants: Sequence[Entrant]) -> Iterator[Entrant]:
    needs = {entrant.job.uid: least_taken(charges, entrant.job) for entrant in entrants}
    fitting = [entrant for entrant in entrants if _fits(needs[entrant.job.uid], charges.available)]
    most = {entrant.job.uid: _most_taken(charges, entrant.job) for entrant in fitting}
    by_all = Counter[Limit]()
    for taken in most.values():
        by_all.update(taken)
    for entrant in fitting:
        uid = entrant.job.uid
        left = {limit: charges.available[limit] - by_all[limit] + most[uid].get(limit, 0) for limit in needs[uid]}
        yield entrant if _fits(needs[uid], left) else entrant._replace(lost_to_chance_at=NAME)


def _fits(need: Charges, room: Charges) -> bool:
    return all(amount <= room[limit] for limit, amount in need.items())


def least_taken(charges: NamespaceCharges, job: Job) -> Charges:
    """For the pods that it needs to go on. A refusal shows what a webhook adds to them."""
    # Bare pods that are submitted again exist already, but the quota has yet to count them.
    next_pods = job.next_pods("placed" if job.draft else "created")
    need = dict(charges.of_pods(tuple(batch for pods in next_pods for batch in pods.needed)))
    if need and job.refusal and (refusal := parse_refusal(job.refusal.text)):
        for key, amount in refusal.requested.items():
            if (limit := Limit(refusal.quota, key)) in charges.hard:
                need[limit] = max(amount, need.get(limit, 0))
    return need


def _most_taken(charges: NamespaceCharges, job: Job) -> Charges:
    """Its controller creates pods for as long as they fit."""
    batches = []
    for replicas in job.replicas:
        one_pod = charges.of_pods((PodBatch(replicas.shape, 1),))
        lacking = replicas.count if job.draft else replicas.count - replicas.created
        fitting = (charges.available[limit] // amount for limit, amount in one_pod.items())
        batches.append(PodBatch(replicas.shape, min([lacking, *fitting])))
    return Counter(charges.of_pods(tuple(batches))) | Counter(least_taken(charges, job))
