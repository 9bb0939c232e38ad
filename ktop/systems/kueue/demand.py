"""What a workload asks of one ClusterQueue, and which flavors could give it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ktop.kube.admission import LIMIT_RANGES, RUNTIME_CLASSES, Violation, violations, with_defaults
from ktop.kube.meta import Record
from ktop.kube.quantity import MILLI, ONE, Amounts, add_to, round_up
from ktop.kube.selectors import matches_all, untolerated
from ktop.kube.shape import Placement
from ktop.model.findings import Short
from ktop.model.store import Store
from ktop.systems.kueue.config import Config
from ktop.systems.kueue.objects import FLAVORS, ClusterQueue, Flavor, Slot
from ktop.systems.kueue.workload import PodGroup

Need = dict[Slot, int]
_SEARCH_LIMIT = 20_000


class Choice(Record):
    """One pod set's share of one resource group. All of it must come from a single flavor."""

    each: Amounts
    count: int
    least: int
    flavors: tuple[str, ...]

    def pods(self, shrink: float) -> int:
        return self.count - int((self.count - self.least) * shrink)

    def on(self, flavor: str, shrink: float, taken: Need) -> Need:
        """What this and the earlier pod sets would need of the flavor."""
        pods = self.pods(shrink)
        return {(flavor, r): amount * pods + taken.get((flavor, r), 0) for r, amount in self.each.items()}


@dataclass(eq=False)
class Demand:
    """Shared by the workloads of a queue that ask the same."""

    choices: tuple[Choice, ...] = ()
    uncovered: str = ""
    no_flavor: str = ""
    violation: Violation | None = None
    foreign: bool = False
    """The queue does not admit its namespace."""
    doubt: str = ""
    """What could not be read, and might make it ask less than it seems to."""
    unmodelled: str = ""

    @property
    def is_impossible(self) -> bool:
        return bool(self.uncovered or self.no_flavor or self.violation or self.foreign)

    @property
    def can_shrink(self) -> int:
        return max((choice.count - choice.least for choice in self.choices), default=0)


def _per_pod(requests: Amounts, config: Config) -> dict[str, int]:
    kept = {r: amount for r, amount in requests.items() if not r.startswith(config.excluded)}
    result = dict(kept)
    for rule, outputs in config.transformations:
        if amount := kept.get(rule.input, 0) * kept.get(rule.multiply_by, ONE) // ONE:
            result[rule.input] += (0 if rule.strategy == "Replace" else amount) - kept[rule.input]
            add_to(result, {name: factor * amount // ONE for name, factor in outputs.items()})
    return {r: round_up(amount, MILLI if r == "cpu" else ONE) for r, amount in result.items()}


def _rules_out(flavor: Flavor, placement: Placement, keys: set[str]) -> str:
    if taint := untolerated(flavor.taints, placement.tolerations + flavor.tolerations):
        return f"taint {taint}"
    for requirement in placement.selector:
        if requirement.key in keys and not requirement.matches(flavor.labels):
            return f"node selector {requirement}"
    terms = [[r for r in term.match_expressions if r.key in keys] for term in placement.terms or ()]
    if terms and not any(matches_all(term, flavor.labels) for term in terms):
        return f"node affinity {terms[0][0]}"
    return ""


def demand_of(store: Store, config: Config, queue: ClusterQueue, namespace: str, sets: Sequence[PodGroup]) -> Demand:
    demand, choices = Demand(), []
    ranges = store.find(LIMIT_RANGES, "namespace", namespace)
    covered = {resource for group in queue.groups for resource in group.resources}
    for pods in (pods for pods in sets if pods.count):
        shape = with_defaults(pods.shape, ranges, limits_first=False)
        if not shape.overhead and (runtime := store.get(RUNTIME_CLASSES, shape.runtime_class)):
            shape = shape.changed(overhead=runtime.overhead)
        demand.violation = demand.violation or next(violations(shape, ranges), None)
        each = _per_pod(shape.requests, config) if pods.reported is None else dict(pods.reported)
        each = {resource: amount for resource, amount in each.items() if amount} | (
            {"pods": ONE} if "pods" in covered else {}
        )
        if pods.reported is None and shape is not pods.shape and not store.knows(LIMIT_RANGES, namespace):
            demand.doubt = "LimitRanges"
        if not config.ignores_undeclared:
            demand.uncovered = demand.uncovered or next((r for r in each if r not in covered), "")
        if shape.uses_dra:
            demand.unmodelled = "dynamic resource allocation"
        for group in queue.groups:
            if share := {resource: each[resource] for resource in group.resources if resource in each}:
                flavors = {name: store.get(FLAVORS, name) for name in group.flavors}
                reasons = {
                    name: _rules_out(f, shape.placement, set(f.labels)) if f else "" for name, f in flavors.items()
                }
                eligible = tuple(name for name, reason in reasons.items() if not reason)
                if not eligible:
                    demand.no_flavor = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
                if pods.needs_topology:
                    demand.unmodelled = "topology-aware placement"
                choices.append(Choice(share, pods.count, pods.least, eligible))
    demand.choices = tuple(choices)
    return demand


def lacking(demand: Demand, room: Callable[[Slot], int], shrink: float = 1) -> tuple[Short, ...]:
    """What is short in every eligible flavor; nothing if each pod set finds one. Flavors are taken greedily."""
    short: dict[Slot, Short] = {}
    taken: Need = {}
    fits = True
    for choice in demand.choices:
        options = [choice.on(flavor, shrink, taken) for flavor in choice.flavors]
        fitting = []
        for need in options:
            over = {slot: Short(slot[1], slot[0], n - room(slot), n) for slot, n in need.items() if n > room(slot)}
            short |= over
            if not over:
                fitting.append(need)
        fits = fits and bool(fitting)
        taken |= next(iter(fitting or options), {})
    return () if fits else tuple(short.values())


def _fitting(choice: Choice, ceiling: Callable[[Slot], int], taken: Need) -> list[Need]:
    needs = (choice.on(flavor, 1, taken) for flavor in choice.flavors)
    return [need for need in needs if all(amount <= ceiling(slot) for slot, amount in need.items())]


def could_ever_fit(demand: Demand, ceiling: Callable[[Slot], int]) -> bool:
    """Tries every combination: under load, Kueue's greedy choice may land on one that it misses when idle."""
    choices = demand.choices
    if not all(_fitting(choice, ceiling, {}) for choice in choices):
        return False
    untried: list[tuple[int, Need]] = [(0, {})]
    for _ in range(_SEARCH_LIMIT if len(choices) > 1 else 0):
        if not untried:
            return False
        index, taken = untried.pop()
        if index == len(choices):
            break
        untried += [(index + 1, taken | need) for need in _fitting(choices[index], ceiling, taken)]
    return True  # a search that gives up has proved nothing


def fewer_pods(demand: Demand, room: Callable[[Slot], int]) -> tuple[int, int] | None:
    """For a job of one pod set: how many of its pods would fit, and of how many."""
    if len({(choice.count, choice.least) for choice in demand.choices}) != 1:
        return None
    covered = [resource for choice in demand.choices for resource in choice.each]
    if len(covered) != len(set(covered)):
        return None
    pods = min(
        max(
            (min(room((flavor, r)) // amount for r, amount in choice.each.items()) for flavor in choice.flavors),
            default=0,
        )
        for choice in demand.choices
    )
    return (pods, demand.choices[0].count) if 0 < pods < demand.choices[0].least else None
