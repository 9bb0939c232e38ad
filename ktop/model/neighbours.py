"""Whether the pods around a node let another pod in: kube-scheduler's filters for affinity, spread and ports."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ktop.kube.quantity import Amounts
from ktop.kube.ties import Tie, Ties, Topology

Places = Mapping[str, int]
"""How many pods of one shape each node has the resources for."""


class AfterPreemption(Mapping[str, Amounts]):
    """Each node as it is without the pods of lower priority. A pod evicts only from the one node that it goes to."""

    def __init__(self, room: Mapping[str, Amounts], before: Mapping[str, Amounts]) -> None:
        self._room = room
        self.before = before

    def __getitem__(self, node: str) -> Amounts:
        return self._room[node]

    def __iter__(self) -> Iterator[str]:
        return iter(self._room)

    def __len__(self) -> int:
        return len(self._room)


class Neighbours:
    """Counts the marks in each domain that it is asked about. The room must not change while it is in use."""

    def __init__(self, room: Mapping[str, Amounts]) -> None:
        self._room = room
        self._around = room.before if isinstance(room, AfterPreemption) else room
        self._added: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._counts: defaultdict[str, dict[Topology, dict[str, int]]] = defaultdict(dict)
        self._totals: dict[Tie, int] = {}
        self._fewest: dict[Tie, int] = {}

    def add(self, node: str, ties: Ties) -> None:
        for mark in ties.marks + ties.own_marks:
            self._added[mark][node] += 1
            for topology, counts in self._counts[mark].items():
                if (domain := topology.domain_of.get(node)) is not None and domain in counts:
                    counts[domain] += 1
        self._totals.clear()
        self._fewest.clear()

    def in_domain(self, tie: Tie, domain: str) -> int:
        counts = self._counts[tie.mark].setdefault(tie.topology, {})
        if domain not in counts:
            added = self._added[tie.mark]
            nodes = tie.topology.nodes_in[domain]
            counts[domain] = sum(self._around[node].get(tie.mark, 0) + added.get(node, 0) for node in nodes)
        return counts[domain]

    def _evicted(self, tie: Tie, node: str) -> int:
        if self._around is self._room:
            return 0
        return self._around[node].get(tie.mark, 0) - self._room[node].get(tie.mark, 0)

    def _around_node(self, tie: Tie, node: str) -> int:
        domain = tie.topology.domain_of.get(node)
        return 0 if domain is None else self.in_domain(tie, domain) - self._evicted(tie, node)

    def _total(self, tie: Tie) -> int:
        if tie not in self._totals:
            self._totals[tie] = sum(self.in_domain(tie, domain) for domain in tie.topology.nodes_in)
        return self._totals[tie]

    def is_first_of_its_group(self, ties: Ties) -> bool:
        """A pod that must be beside pods like itself may go anywhere while there are none."""
        return bool(ties.beside) and all(tie.counts_itself and not self._total(tie) for tie in ties.beside)

    def objection(self, node: str, ties: Ties) -> Tie | None:
        """The first rule that keeps one more such pod off the node."""
        return next(self.objections(node, ties), None)

    def objections(self, node: str, ties: Ties) -> Iterator[Tie]:
        yield from self._lasting_objections(node, ties)
        yield from (tie for tie in ties.spread if self._is_too_uneven(tie, node))

    def _lasting_objections(self, node: str, ties: Ties) -> Iterator[Tie]:
        """Those that placing more such pods elsewhere does not lift."""
        yield from (tie for tie in ties.apart if self._around_node(tie, node))
        if not self.is_first_of_its_group(ties):
            yield from (tie for tie in ties.beside if not self._around_node(tie, node))

    def _is_too_uneven(self, tie: Tie, node: str) -> bool:
        if tie not in self._fewest:
            counts = [self.in_domain(tie, domain) for domain in tie.topology.nodes_in]
            self._fewest[tie] = min(counts, default=0) if len(counts) >= tie.min_domains else 0
        here = self._around_node(tie, node)
        return here + tie.counts_itself - min(here, self._fewest[tie]) > tie.max_skew

    def most_allowed(self, ties: Ties, places: Places) -> int:
        """No order of placing gets more such pods in. With a single rule, some order gets that many."""
        if not any(self.objection(node, ties) is None for node in places):
            return 0
        places = {node: pods for node, pods in places.items() if not any(self._lasting_objections(node, ties))}
        if self.is_first_of_its_group(ties):
            places = self.roomiest_domain(ties, places)
        return self._bound(ties, places)

    def roomiest_domain(self, ties: Ties, places: Places) -> Places:
        """The first pod of a group chooses the domain for all of them."""
        domains: defaultdict[object, dict[str, int]] = defaultdict(dict)
        for node, pods in places.items():
            domains[tuple(tie.topology.domain_of.get(node) for tie in ties.beside)][node] = pods
        return max(domains.values(), key=lambda domain: self._bound(ties, domain), default={})

    def _bound(self, ties: Ties, places: Places) -> int:
        exclusive = [tie.topology.domain_of for tie in ties.apart if tie.counts_itself]
        for domain_of in exclusive:
            places = {node: 1 if node in domain_of else pods for node, pods in places.items()}
        bounds = [sum(places.values())]
        for domain_of in exclusive:
            in_no_domain = sum(pods for node, pods in places.items() if node not in domain_of)
            bounds.append(in_no_domain + len({domain_of[node] for node in places if node in domain_of}))
        bounds += [self._most_spread(tie, places) for tie in ties.spread]
        return min(bounds)

    def _most_spread(self, tie: Tie, places: Places) -> int:
        """Every domain fills up to the skew above the one that runs out of room first."""
        if not tie.counts_itself:
            return sum(pods for node, pods in places.items() if not self._is_too_uneven(tie, node))
        room = Counter[str]()
        evicted = Counter[str]()
        for node, pods in places.items():
            if (domain := tie.topology.domain_of.get(node)) is not None:
                room[domain] += pods
                evicted[domain] += self._evicted(tie, node)
        present = {domain: self.in_domain(tie, domain) - evicted[domain] for domain in tie.topology.nodes_in}
        fewest = 0
        if len(present) >= tie.min_domains:
            fewest = min((pods + room[domain] for domain, pods in present.items()), default=0)
        return sum(min(room[domain], max(0, fewest + tie.max_skew - pods)) for domain, pods in present.items())
