"""Edits to where a job's pods may go: a toleration, a node selector, or another flavor."""

from collections.abc import Iterator
from functools import partial

from ktop.kube.patches import Document
from ktop.kube.selectors import Requirement, Taint, untolerated
from ktop.kube.shape import NodeConstraints
from ktop.kube.templates import pod_specs
from ktop.model.editor import Proposal
from ktop.model.placement import Mismatch, NodePool
from ktop.model.purposes import DropAffinity, DropSelector, Rename, Tolerate, UseFlavor
from ktop.model.spelling import nearest_name
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.remedies.patches import proposed_patches

_MOST_FLAVORS = 4


def other_placements(case: Case) -> Iterator[Candidate]:
    facts = case.finding.node_facts
    if facts and case.finding.verdict == "never":
        for mismatch, _ in facts.ruled_out:
            for proposal in _overcoming(case, mismatch):
                yield from proposed_patches(case, proposal)
    if case.finding.cause in ("quota", "exceeds-quota", "no-flavor", "nodes") and case.job.queued:
        yield from _other_flavors(case)


def _overcoming(case: Case, mismatch: Mismatch) -> Iterator[Proposal]:
    what = mismatch.what
    if isinstance(what, Taint):
        # That taint is how Kubernetes keeps work off its own machines.
        if not what.key.startswith("node-role.kubernetes.io/"):
            yield Proposal(Tolerate(what), partial(_tolerate, what))
    elif mismatch.rule == "affinity":
        yield Proposal(DropAffinity(), _drop_affinity)
    elif isinstance(what, Requirement) and what.values:
        yield _fixing_selector(case, what.key, what.values[0])


def _fixing_selector(case: Case, key: str, value: str) -> Proposal:
    """A label that no node has is taken for a slip, if some node has one like it."""
    labels = [node.meta.labels for node in case.placement.nodes.values()]
    values = {each[key] for each in labels if key in each}
    if value not in values and (nearest := nearest_name(value, values)):
        return Proposal(Rename("node selector", f"{key}={value}", f"{key}={nearest}"), partial(_select, key, nearest))
    return Proposal(DropSelector(key), partial(_drop_selector, key))


def _tolerate(taint: Taint, document: Document) -> None:
    for spec in pod_specs(document):
        spec["tolerations"].append({"key": taint.key, "operator": "Exists", "effect": taint.effect})


def _select(key: str, value: str, document: Document) -> None:
    for spec in pod_specs(document):
        if key in spec["nodeSelector"]:
            spec["nodeSelector"][key] = value


def _drop_selector(key: str, document: Document) -> None:
    for spec in pod_specs(document):
        spec["nodeSelector"].pop(key, None)


def _drop_affinity(document: Document) -> None:
    for spec in pod_specs(document):
        spec.get("affinity", {}).get("nodeAffinity", {}).pop("requiredDuringSchedulingIgnoredDuringExecution", None)


def _other_flavors(case: Case) -> Iterator[Candidate]:
    """Those that its pods rule out. Where it is the nodes that fail it, also those that its queue would pass over."""
    pools: dict[str, NodePool] = {}
    for system in case.trial.systems:
        pools.update(system.editor.pools_for(case.store, case.job))
    all_constraints = [pods.shape.constraints for pods in case.job.pod_sets]
    ruled_out = {name for name, pool in pools.items() if any(map(pool.mismatch, all_constraints))}
    may_be_passed_over = case.finding.cause == "nodes" and len(pools) > 1
    for name in [name for name in pools if name in ruled_out or may_be_passed_over][:_MOST_FLAVORS]:
        yield from proposed_patches(case, Proposal(UseFlavor(name), partial(_suit, pools[name], all_constraints)))


def _suit(pool: NodePool, all_constraints: list[NodeConstraints], document: Document) -> None:
    for spec in pod_specs(document):
        spec["nodeSelector"].update(pool.labels)
    for taint in pool.taints:
        if any(untolerated([taint], each.tolerations + pool.tolerations) for each in all_constraints):
            _tolerate(taint, document)
    without_the_rest = (NodeConstraints(terms=each.terms) for each in all_constraints)
    if any(NodePool(pool.labels).mismatch(each) for each in without_the_rest):
        _drop_affinity(document)
