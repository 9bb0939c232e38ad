"""Turns a proposed edit into patches."""

import copy
from collections.abc import Iterator

from ktop.kube.patches import patch_between, takes_strategic_merge
from ktop.model.editor import Proposal
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.what_if.changes import Patch, patch_of
from ktop.monitor.what_if.resubmission import submitted_objects


def patches_for(case: Case, proposal: Proposal) -> list[Patch]:
    """One for each object that the edit changes."""
    patches = []
    for kind, record in [proposal.target] if proposal.target else submitted_objects(case.job):
        if not (old := case.trial.document(kind, record.meta)):
            continue
        new = copy.deepcopy(old)
        proposal.apply(new)
        if patch := patch_between(old, new, takes_strategic_merge(kind)):
            patches.append(patch_of(kind, record.meta.namespace, record.meta.name, patch, proposal.purpose))
    return patches


def proposed_patches(case: Case, *proposals: Proposal) -> Iterator[Candidate]:
    """All of them as one candidate, unless they change nothing."""
    if patches := [patch for proposal in proposals for patch in patches_for(case, proposal)]:
        yield Candidate(tuple(patches))
