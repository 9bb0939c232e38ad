"""What a job's owner can do: resume it, fix a name, or run it with fewer pods, elsewhere or smaller."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from ktop.kube.templates import rename_resource
from ktop.model.editor import Proposal
from ktop.model.purposes import Rename, Resume
from ktop.model.reasons import Deactivated, MissingReference, QueueMissing, Shortage
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.remedies.patches import proposed_patches
from ktop.monitor.remedies.pod_placement import other_placements
from ktop.monitor.remedies.pod_size import other_sizes
from ktop.monitor.remedies.quota_room import by_flavor, is_about_quota, own_shortages
from ktop.monitor.what_if.changes import Move, ResumeJob, SetPods
from ktop.monitor.what_if.jobs import as_patches, writes_to_resume

_MOST_QUEUES = 4


def owners_candidates(case: Case) -> Iterator[Candidate]:
    """The changes that keep most of the job come first."""
    if isinstance(case.finding.reason, Deactivated):
        yield from _resuming(case)
        return
    yield from _fixed_names(case)
    for proposal in case.editor.proposals(case.store, case.job, case.finding):
        if not proposal.target:
            yield from proposed_patches(case, proposal)
    yield from _fewer_pods(case)
    yield from other_placements(case)
    yield from _other_queues(case)
    yield from other_sizes(case)


def _resuming(case: Case) -> Iterator[Candidate]:
    writes = writes_to_resume(case.trial, case.job)
    if patches := as_patches(case.trial, writes):
        yield Candidate(tuple(replace(patch, purpose=Resume()) for patch in patches))
    elif writes:
        yield Candidate((ResumeJob(case.name),))


def _fixed_names(case: Case) -> Iterator[Candidate]:
    reason, facts = case.finding.reason, case.finding.node_facts
    if isinstance(reason, QueueMissing) and reason.nearest:
        yield Candidate((Move(case.name, reason.nearest),))
    elif isinstance(reason, MissingReference) and reason.nearest:
        purpose = Rename(reason.noun, reason.name, reason.nearest)
        yield from proposed_patches(case, Proposal(purpose, partial(_rename_reference, reason.name, reason.nearest)))
    elif facts:
        for offered, _ in facts.offered_instead:
            purpose = Rename("resource", facts.resource, offered)
            yield from proposed_patches(case, Proposal(purpose, partial(rename_resource, facts.resource, offered)))


def _rename_reference(wrong: str, right: str, value: Any) -> None:
    """A spec refers to another object in a field such as `serviceAccountName`, and a label may name a class."""
    if isinstance(value, dict):
        value.update({name: right for name in value if value[name] == wrong and name.endswith(("Name", "-class"))})
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _rename_reference(wrong, right, item)


def _fewer_pods(case: Case) -> Iterator[Candidate]:
    pods = case.job.pod_count
    count = _pods_that_fit(case, pods)
    if 0 < count < pods:
        yield Candidate((SetPods(case.name, count),))


def _pods_that_fit(case: Case, pods: int) -> int:
    finding, facts = case.finding, case.finding.node_facts
    is_lasting = finding.verdict == "stuck" and not case.must_start_now
    if finding.fewer_pods and not (is_lasting and is_about_quota(case)):
        return pods - (finding.fewer_pods.asked - finding.fewer_pods.fitting)
    if facts:
        return pods - (facts.pods - facts.fitting) if facts.fitting else 0
    if not is_about_quota(case):
        return 0
    counts = [0]
    for shortages in by_flavor(own_shortages(case)):
        counts.append(min(_pods_within(case, shortage, pods) for shortage in shortages))
    return max(counts)


def _pods_within(case: Case, shortage: Shortage, pods: int) -> int:
    room = (shortage.need or 0) - shortage.amount
    wanted = case.editor.amount_wanted(case.store, case.job, case.job, shortage)
    return pods * room // wanted if wanted else 0


def _other_queues(case: Case) -> Iterator[Candidate]:
    """Only its queueing system is got round that way, and with it the nodes that its flavors lead to."""
    for system in case.trial.systems:
        if system.name == case.finding.system:
            for queue in list(system.other_queues(case.store, case.job))[:_MOST_QUEUES]:
                yield Candidate((Move(case.name, queue),))
