"""Applies any change to a trial."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ktop.kube.errors import KtopError
from ktop.kube.kubectl import Kubectl
from ktop.monitor.what_if import changes, jobs, nodes, queues
from ktop.monitor.what_if.changes import Change
from ktop.monitor.what_if.patching import apply_patch, changes_anything, refuse_if_invalid
from ktop.monitor.what_if.trial import Trial


class Step(NamedTuple):
    change: Change
    commands: Sequence[Kubectl]
    """Empty where kubectl cannot make the change, as when a job must be submitted again."""


def _patch(trial: Trial, change: changes.Patch) -> list[Kubectl]:
    kind, patch = change.kind, json.loads(change.json)
    if not (record := trial.store.get(kind, change.name, change.namespace)):
        raise KtopError(f"{kind.name} {change.name} is gone by the time of its patch. Put that change first.")
    # Checking takes half a second to load, which ktop's own proposals need not pay.
    if not change.purpose:
        refuse_if_invalid(trial, kind, record, patch)
    if not changes_anything(trial, kind, record, patch):
        raise KtopError(
            f"The patch changes nothing that ktop reads in {kind.name} {change.name}. "
            "Check the names of its fields, and that their values are new."
        )
    return apply_patch(trial, kind, record, patch)


_APPLIERS: Mapping[type[Change], Callable[[Trial, Any], list[Kubectl]]] = {
    changes.Stop: jobs.stop,
    changes.Submit: jobs.submit,
    changes.SetPriority: jobs.set_priority,
    changes.Move: jobs.move,
    changes.SetPods: jobs.set_pods,
    changes.ResumeJob: jobs.resume_job,
    changes.SetQuota: queues.set_quota,
    changes.ResumeQueue: queues.resume_queue,
    changes.Perform: queues.perform,
    changes.Drain: nodes.drain,
    changes.Uncordon: nodes.uncordon,
    changes.AddNodes: nodes.add_nodes,
    changes.Patch: _patch,
}


def apply_change(trial: Trial, change: Change) -> Step:
    """Raises KtopError for one that makes no sense, or that the cluster would refuse."""
    return Step(change, _APPLIERS[type(change)](trial, change))
