"""Pods of another size, where no node, quota or LimitRange allows the one that they have."""

from collections.abc import Iterator
from functools import partial

from ktop.kube.admission import Violation
from ktop.kube.kubectl import written_quantity
from ktop.kube.patches import Document
from ktop.kube.quantity import MILLI, ONE, is_extended, is_in_bytes, parse_quantity
from ktop.kube.templates import containers_in, pod_specs
from ktop.model.editor import Proposal
from ktop.model.purposes import Resize
from ktop.model.reasons import ExceedsQuota, OutOfBounds
from ktop.monitor.remedies.case import Candidate, Case
from ktop.monitor.remedies.node_room import NodeRoom
from ktop.monitor.remedies.patches import proposed_patches
from ktop.monitor.remedies.quota_room import by_flavor, own_shortages
from ktop.monitor.what_if.changes import Patch

_MEBIBYTE = 2**20 * ONE


def other_sizes(case: Case) -> Iterator[Candidate]:
    finding, facts = case.finding, case.finding.node_facts
    changes = (step.change for step in case.world.steps)
    # A size that an empty node or queue allows may still be too large beside what never leaves.
    is_shrinking = any(isinstance(change, Patch) and isinstance(change.purpose, Resize) for change in changes)
    if isinstance(finding.reason, OutOfBounds):
        yield from proposed_patches(case, *_within_bounds(finding.reason.violation))
    elif facts and (facts.problem == "too-big" or is_shrinking):
        most = facts.most if facts.problem == "too-big" else NodeRoom(case).largest_pod(facts.resource)
        yield from proposed_patches(case, *_at_most(facts.resource, most, was=facts.need))
    elif isinstance(finding.reason, ExceedsQuota) or (is_shrinking and finding.cause == "quota"):
        yield from _within_the_quota(case)


def _within_the_quota(case: Case) -> Iterator[Candidate]:
    """Only where even a single pod is too large. Otherwise fewer pods are the smaller change."""
    for shortages in by_flavor(own_shortages(case))[:1]:
        proposals = []
        for shortage in shortages:
            key = shortage.resource.removeprefix("requests.")
            resource, is_limit = key.removeprefix("limits."), key.startswith("limits.")
            shapes = [pods.shape for pods in case.job.pod_sets]
            largest = max(
                ((shape.limits if is_limit else shape.requests).get(resource, 0) for shape in shapes), default=0
            )
            proposals += _at_most(key, (shortage.need or 0) - shortage.amount, was=largest)
        yield from proposed_patches(case, *proposals)


def _at_most(key: str, amount: int, was: int) -> list[Proposal]:
    step = ONE if is_extended(key) else MILLI
    if is_in_bytes(key):
        step = _MEBIBYTE
    amount -= amount % step
    return [Proposal(Resize(key, amount, was), partial(_shrink_pods, key, amount))] if 0 < amount < was else []


def _shrink_pods(key: str, most: int, document: Document) -> None:
    """A pod's largest container gives up what the pod has too much."""
    resource, is_limit = key.removeprefix("limits."), key.startswith("limits.")

    def size(resources: Document) -> int:
        requests = {} if is_limit else resources["requests"]
        return parse_quantity(requests.get(resource, resources["limits"].get(resource, 0)))

    for spec in pod_specs(document):
        starters = [each for each in spec["initContainers"] if each["restartPolicy"] != "Always"]
        lasting = [each["resources"] for each in containers_in(spec) if each not in starters]
        for resources in [*(each["resources"] for each in starters), *filter(None, [spec.get("resources")])]:
            if size(resources) > most:
                _cap(resources, resource, most, is_limit)
        largest, excess = max(lasting, key=size), sum(map(size, lasting)) - most
        if 0 < excess < size(largest):
            _cap(largest, resource, size(largest) - excess, is_limit)


def _cap(resources: Document, resource: str, amount: int, is_limit: bool) -> None:
    """A limit that equalled the request still does, which an accelerator's must."""
    requests, limits = resources["requests"], resources["limits"]
    request = parse_quantity(requests.get(resource, limits.get(resource, 0)))
    if resource in limits and (is_limit or parse_quantity(limits[resource]) == request):
        limits[resource] = written_quantity(resource, amount)
    if resource in requests and request > amount:
        requests[resource] = written_quantity(resource, amount)


def _within_bounds(violation: Violation) -> list[Proposal]:
    resource, allowed, asked = violation.resource, violation.allowed, violation.asked
    if asked is None or violation.rule == "ratio":
        return []
    if violation.per == "Pod":
        return _at_most(f"limits.{resource}", allowed, was=asked) if violation.rule == "max" else []
    purpose = Resize(resource, allowed, was=asked, per="container")
    return [Proposal(purpose, partial(_clamp_containers, violation))]


def _clamp_containers(violation: Violation, document: Document) -> None:
    """Both the request and the limit must be within a LimitRange's bounds, and no request above its limit."""
    resource, allowed = violation.resource, violation.allowed
    for container in (container for spec in pod_specs(document) for container in containers_in(spec)):
        resources = container["resources"]
        for amounts in [resources["requests"]] if violation.rule == "limit" else resources.values():
            stated = parse_quantity(amounts.get(resource, written_quantity(resource, allowed)))
            is_outside = stated < allowed if violation.rule == "min" else stated > allowed
            if is_outside and (violation.rule != "limit" or stated == violation.asked):
                amounts[resource] = written_quantity(resource, allowed)
