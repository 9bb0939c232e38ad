"""Which read-only rights the user lacks, in steps that an admin can grant or refuse one by one."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from ktop.kube.gpu_metrics import GpuSource
from ktop.kube.kind import Kind, KindState
from ktop.kube.node import NODES
from ktop.kube.requests import Address
from ktop.monitor.holdings import asks_for_accelerators
from ktop.monitor.picture import Picture

if TYPE_CHECKING:
    from ktop.sources.api import Api

Step = Literal["quotas", "namespace", "line", "settings", "nodes", "devices", "workloads", "jobs", "gpu"]
STEPS: tuple[Step, ...] = get_args(Step)
"""Those that give the most for what they expose come first."""

# A kind that is read across the cluster goes by its plural, or else by its group, or else by whether it is namespaced.
_STEP_BY_PLURAL: Mapping[str, Step] = {
    "clusterqueues": "quotas",
    "cohorts": "quotas",
    "resourceflavors": "quotas",
    "queues": "quotas",
    "priorityclasses": "line",
    "workloadpriorityclasses": "line",
    "nodes": "nodes",
    "topologies": "nodes",
    "hypernodes": "nodes",
    "nodepools": "nodes",
    "persistentvolumes": "devices",
    "persistentvolumeclaims": "devices",
    "workloads": "workloads",
    "podgroups": "workloads",
    "localqueues": "workloads",
}
_STEP_BY_GROUP: Mapping[str, Step] = {"resource.k8s.io": "devices", "storage.k8s.io": "devices"}
_STEP_BY_HOME: Mapping[str, Step] = {"volcano-system": "quotas", "kube-system": "nodes"}
_PLACE_IN_LINE = "localqueues/pendingworkloads"
_STEP_IN_OWN_NAMESPACE: Mapping[str, Step] = {"localqueues": "quotas", _PLACE_IN_LINE: "line"}


class Right(NamedTuple):
    namespace: str
    """Empty for the whole cluster."""
    group: str
    resource: str
    verb: str
    name: str = ""
    """The one object that it is about, if RBAC can narrow it so far."""


class Examination(NamedTuple):
    server: str
    username: str
    broken: list[str]
    namespace: str
    """The user's own."""
    lacking: dict[Step, list[Right]]
    """In the order of the steps, without those that the user has. That of `gpu` is empty until its source is known."""


class _Need(NamedTuple):
    step: Step
    right: Right
    was_refused: bool = False
    """A request that was really refused counts for more than a review, which answers for the rest."""


def step_of(kind: Kind[Any]) -> Step:
    """The step that gives a watched kind wherever ktop looks for it."""
    if kind.home:
        return _STEP_BY_HOME.get(kind.home, "settings")
    otherwise: Step = "jobs" if kind.namespaced else "settings"
    return _STEP_BY_PLURAL.get(kind.plural) or _STEP_BY_GROUP.get(kind.group) or otherwise


def _needs_to_watch(kind: Kind[Any], state: KindState, own_namespace: str) -> Iterator[_Need]:
    # RBAC matches a list's field selector on the name against a rule's resourceNames.
    field, _, value = kind.field_selector.partition("=")
    name = value if field == "metadata.name" else ""

    def needs(step: Step, namespace: str, was_refused: bool) -> Iterator[_Need]:
        if was_refused:
            yield _Need(step, Right(namespace, kind.group, kind.plural, "list", name), was_refused=True)
        yield _Need(step, Right(namespace, kind.group, kind.plural, "watch", name))

    is_limited = state.phase == "forbidden" or state.namespaces is not None
    yield from needs(step_of(kind), state.home or kind.home, was_refused=is_limited)
    if kind.namespaced and not kind.home:
        is_refused_at_home = is_limited and own_namespace not in (state.namespaces or ())
        yield from needs(_STEP_IN_OWN_NAMESPACE.get(kind.plural, "namespace"), own_namespace, is_refused_at_home)


def _needs_to_poll(kind: Kind[Any], own_namespace: str) -> Iterator[_Need]:
    is_subresource = "/" in kind.plural
    right = Right(own_namespace, kind.group, kind.plural, "get" if is_subresource else "list")
    yield _Need(_STEP_IN_OWN_NAMESPACE.get(kind.plural, "namespace"), right)
    if kind.plural == _PLACE_IN_LINE:
        # Once every Workload can be read, ktop asks for the line of the whole ClusterQueue instead.
        yield _Need("workloads", Right("", kind.group, "clusterqueues/pendingworkloads", "get"))


def _lacks_gpu_use(picture: Picture) -> bool:
    source = picture.gpu_source
    if source.phase == "no-accelerators":
        # No source is looked for until a pod or node with GPUs is seen, and a tenant's may all be out of sight.
        return not picture.states[NODES].has_data and asks_for_accelerators(picture.jobs.values())
    return source.phase == "forbidden" and source.route != "url"


def _rights_to_gpu_use(source: GpuSource) -> list[Right]:
    if source.route == "service":
        return [Right(source.namespace, "", source.needs, "get", source.name)]
    if source.route == "exporters":
        # A DaemonSet's pods get new names as they are replaced, so no rule can name them.
        return [Right(source.namespace, "", "pods", "list"), Right(source.namespace, "", source.needs, "get")]
    return []


def _needs(api: "Api", picture: Picture, own_namespace: str) -> Iterator[_Need]:
    yield _Need("namespace", Right(own_namespace, "", "pods/log", "get"))
    for kind, state in picture.states.items():
        if kind.access == "poll" and api.serves(kind.group):
            yield from _needs_to_poll(kind, own_namespace)
        elif kind.access == "watch" and state.phase != "absent":
            yield from _needs_to_watch(kind, state, own_namespace)


async def _is_lacking(api: "Api", need: _Need) -> bool:
    if need.was_refused:
        return True
    right = need.right
    plural, _, subresource = right.resource.partition("/")
    return not await api.may(right.verb, Address(right.group, plural, right.namespace, right.name), subresource)


async def examine(api: "Api", picture: Picture, namespace: str) -> Examination:
    needs = list(_needs(api, picture, namespace))
    try:
        answers = await asyncio.gather(*(_is_lacking(api, need) for need in needs))
    finally:
        await api.close()
    unmet = [need for need, is_lacking in zip(needs, answers, strict=True) if is_lacking]
    lacking = {step: rights for step in STEPS if (rights := [need.right for need in unmet if need.step == step])}
    if _lacks_gpu_use(picture):
        lacking["gpu"] = _rights_to_gpu_use(picture.gpu_source)
    server, username, broken = api.identity
    return Examination(server=server, username=username, broken=broken, namespace=namespace, lacking=lacking)
