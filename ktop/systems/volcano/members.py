"""Which jobs make up each PodGroup, and whether they have enough pods for Volcano to try them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ktop.kube.pod import PODS
from ktop.model.job import Job
from ktop.model.system import Context
from ktop.systems.volcano.config import gang_size
from ktop.systems.volcano.gang_builder import JobGang
from ktop.systems.volcano.vcjob import VolcanoJob
from ktop.systems.volcano.wording import TooFewPods

# For this long after a group's newest pod was created, whoever creates them is taken to be still at it.
_CREATING_SECONDS = 5 * 60


class Members:
    def __init__(self, job_gangs: Iterable[JobGang], context: Context) -> None:
        self._context = context
        self.job_gangs: list[JobGang] = []
        self.stand_ins: dict[str, str] = {}
        """For the row of each PodGroup that was made by hand, the first job whose pods name it."""
        self.expires: float = 0
        by_group = defaultdict[str, list[JobGang]](list)
        for each in job_gangs:
            by_group[each.group.meta.uid].append(each)
        for members in by_group.values():
            self.job_gangs += self._of_one_group(members)

    def _of_one_group(self, members: Sequence[JobGang]) -> Iterator[JobGang]:
        if len(members) > 1 and (with_pods := [each for each in members if each.job.members.pods]):
            self.stand_ins |= {each.job.uid: with_pods[0].job.uid for each in members if not each.job.members.pods}
            members = with_pods
        too_few = self._too_few_pods(members)
        for each in members:
            if too_few:
                gang = replace(each.gang, has_too_few_pods=True, cannot_run=True, gets_pods=False)
                each = each._replace(gang=gang, too_few_pods=too_few)
            if len(members) > 1:
                # The group reserves its minResources only once.
                gang = each.gang if each.job is members[0].job else replace(each.gang, min_resources={})
                each = each._replace(gang=gang, shares_its_group=True)
            yield each

    def _too_few_pods(self, members: Sequence[JobGang]) -> TooFewPods | None:
        job, group, store = members[0].job, members[0].group, self._context.store
        owner = job.members.owner
        if job.draft or any(each.gang.is_placed for each in members) or not store.has_seen(PODS, job.namespace):
            return None
        needed = max(1, gang_size(store, group.min_member))
        if job.ref.is_pod_group and not job.members.pods:
            return None if self._may_get_more(members) else TooFewPods(needed, 0)
        dependent = owner.dependent_tasks if isinstance(owner, VolcanoJob) else ()
        if needed == 1 or (pods := sum(_most_pods(each.job, dependent) for each in members)) >= needed:
            return None
        is_size_stated = owner and owner.pod_sets and group.meta.owner
        if not is_size_stated and (not job.members.pods or self._may_get_more(members)):
            return None
        return TooFewPods(needed, pods, dependent)

    def _may_get_more(self, members: Sequence[JobGang]) -> bool:
        if not members[0].gang.is_enqueued:
            return True  # Its launcher may be waiting for that.
        created = [pod.meta.created for each in members for pod in each.gang.pods]
        until = max([members[0].group.meta.created, *created]) + _CREATING_SECONDS
        if until <= self._context.now:
            return False
        self.expires = min(until, self.expires or until)
        return True


def _most_pods(job: Job, dependent_tasks: Sequence[str]) -> int:
    """That it can have before any is placed. Those that have succeeded still count."""
    stated = sum(each.count for each in job.pod_sets if each.name not in dependent_tasks)
    wanted = sum(each.count for each in job.replicas if each.name not in dependent_tasks)
    return max(stated, wanted) + sum(pod.phase == "Succeeded" for pod in job.members.pods)
