"""Whether gangs fit, and which domains Kueue chooses for them, as findTopologyAssignment has it.

A required or preferred level is placed by best fit: the roomiest domains, and the tightest one for the last pods.
Unconstrained pods are placed by least free capacity: they fill the fullest domains first.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, permutations

from msgspec.structs import replace

from ktop.kube.meta import Record
from ktop.systems.kueue.topology.capacity import Capacity
from ktop.systems.kueue.topology.domains import Charge, Charges, Domain, DomainRoom, Rows
from ktop.systems.kueue.topology.gang import Gang, GangRules, Gangs

_MAX_ORDERS = 24


class _Candidate(Record):
    position: int
    """In its row."""
    capacity: Capacity


class _Share(Record):
    """The part of a gang that goes into one domain."""

    position: int
    pods: int
    has_leader: bool


def fits(room: DomainRoom, gangs: Gangs) -> bool:
    if len(gangs) == 1:
        return _fits_alone(room, gangs[0])
    with placed_until_misfit(room, gangs) as misfit:
        return misfit is None


def fits_in_some_order(room: DomainRoom, gangs: Gangs) -> bool:
    """Kueue keeps to one order. But where an early gang takes a later one's room, other jobs may send it elsewhere."""
    if not all(_fits_alone(room, gang) for gang in gangs):
        return False
    return any(fits(room, order) for order in islice(permutations(gangs), _MAX_ORDERS))


@contextmanager
def placed_until_misfit(room: DomainRoom, gangs: Gangs) -> Iterator[Gang | None]:
    """Gives the first gang that does not fit, if any, while the room holds those before it."""
    taken: list[Charge] = []
    misfit = None
    for number, gang in enumerate(gangs, 1):
        if not _fits_alone(room, gang):
            misfit = gang
            break
        if number < len(gangs):
            charges = _place_alone(room, gang)
            room.take(charges)
            taken += charges
    try:
        yield misfit
    finally:
        room.give_back(taken)


def place(room: DomainRoom, gangs: Gangs) -> Charges:
    """For gangs that fit. The room is left as it is."""
    if len(gangs) <= 1:
        return _place_alone(room, gangs[0]) if gangs else ()
    first = _place_alone(room, gangs[0])
    room.take(first)
    others = place(room, gangs[1:])
    room.give_back(first)
    return first + others


def most_slices(room: DomainRoom, rules: GangRules, height: int) -> int:
    """In any one domain of that height, beside the leader. It is negative if not even the leader fits."""
    rows = room.rows(rules.layout)
    if not rules.layout.leaves:
        return -1
    answers, question = rows[-1][0].answers, (rules.counter, height)
    if question not in answers:
        counter = rules.counter
        capacities = [each.answers.get(counter) or counter.capacity(each, height) for each in set(rows[height])]
        answers[question] = max((each.slices_with_leader for each in capacities if each.takes_leader), default=-1)
    most: int = answers[question]
    return most


def _fits_alone(room: DomainRoom, gang: Gang) -> bool:
    return most_slices(room, gang.rules, gang.rules.binding_height) >= gang.slices


def _place_alone(room: DomainRoom, gang: Gang) -> Charges:
    """Every play begins with the same admissions, until something changes on the nodes."""
    rows = room.rows(gang.rules.layout)
    answers = rows[-1][0].answers
    if gang not in answers:
        answers[gang] = _new_placement(rows, gang)
    charges: Charges = answers[gang]
    return charges


def _new_placement(rows: Rows, gang: Gang) -> Charges:
    rules = gang.rules
    height, shares = _widest_shares(rows, gang)
    for parents in range(height, 0, -1):
        shares = _shares_of_children(rows, rules, parents, shares)
    leaves = rules.layout.leaves
    workers = Charge(rules.counter.size, tuple((leaves[share.position], share.pods) for share in shares if share.pods))
    leader = [Charge(rules.counter.leader, ((leaves[share.position], 1),)) for share in shares if share.has_leader]
    return workers, *leader


def _widest_shares(rows: Rows, gang: Gang) -> tuple[int, list[_Share]]:
    """One domain if any will do. A preferred level gives way to each wider one before the gang is spread."""
    rules = gang.rules
    whole = _Share(position=0, pods=gang.slices * rules.slice_size, has_leader=bool(rules.counter.leader))
    last = len(rules.layout.levels) - 1 if rules.request.preferred else rules.height
    for height in range(rules.height, last + 1):
        if tightest := _tightest_for_all(rows[height], gang, height):
            return height, [replace(whole, position=rows[height].index(tightest))]
    candidates = _candidates(rows, rules, last, _first_of_each(rows[last], most=gang.slices + 1))
    if whole.has_leader:
        candidates.sort(key=_fullest_with_leader if rules.is_unconstrained else _roomiest_with_leader)
    return last, _spread(rules, last, candidates, whole)


def _first_of_each(row: Sequence[Domain], most: int) -> list[int]:
    """The positions of that many of each set of equal domains. Later ones cannot be chosen."""
    positions = []
    for domain, count in Counter(row).items():
        position = -1
        for _ in range(min(count, most)):
            position = row.index(domain, position + 1)
            positions.append(position)
    return positions


def _shares_of_children(rows: Rows, rules: GangRules, height: int, shares: Sequence[_Share]) -> list[_Share]:
    children = rules.layout.children[height]
    if height > rules.counter.slice_height:
        # Above the slices, Kueue shares the gang out afresh among the children of all the chosen domains.
        whole = _Share(0, sum(share.pods for share in shares), any(share.has_leader for share in shares))
        parts = [(whole, [child for share in shares for child in children[share.position]])]
    else:
        parts = [(share, list(children[share.position])) for share in shares]
    below = []
    for share, positions in parts:
        candidates = _candidates(rows, rules, height - 1, positions)
        if share.has_leader:
            candidates = _in_order(rules, height - 1, candidates)
        below += _spread(rules, height - 1, candidates, share)
    return below


def _candidates(rows: Rows, rules: GangRules, height: int, positions: Iterable[int]) -> list[_Candidate]:
    """Those that take anything at all."""
    row, counter = rows[height], rules.counter
    candidates = []
    for position in positions:
        capacity = row[position].answers.get(counter) or counter.capacity(row[position], height)
        if capacity.slices or (counter.leader and capacity.takes_leader):
            candidates.append(_Candidate(position, capacity))
    return candidates


def _tightest_for_all(row: Sequence[Domain], gang: Gang, height: int) -> Domain | None:
    """Of those that take the whole gang, the first with the least room."""
    counter, slices = gang.rules.counter, gang.slices
    tightest, least_room = None, (math.inf, math.inf)
    for domain in dict.fromkeys(row):
        capacity = domain.answers.get(counter) or counter.capacity(domain, height)
        if capacity.takes_leader and capacity.slices_with_leader >= slices:
            room = capacity.slices_with_leader, capacity.pods_with_leader
            if room < least_room:
                tightest, least_room = domain, room
    return tightest


def _spread(rules: GangRules, height: int, candidates: list[_Candidate], whole: _Share) -> list[_Share]:
    """If there is a leader, the candidates are in the order in which they are offered to it."""
    size = rules.counter.slice_sizes[height]
    left = whole.pods // size
    shares = []
    if whole.has_leader:
        host = _host_of_leader(rules, candidates, left)
        taken = min(left, host.capacity.slices_with_leader)
        shares.append(_Share(host.position, taken * size, has_leader=True))
        left -= taken
        candidates = [each for each in candidates if each is not host]
    candidates = _in_order(rules, height, candidates)
    for number, candidate in enumerate(candidates):
        if not left:
            break
        if candidate.capacity.slices >= left and not rules.is_unconstrained:
            fitting = [each for each in candidates[number:] if each.capacity.slices >= left]
            candidate = min(fitting, key=lambda each: each.capacity.slices)
        taken = min(left, candidate.capacity.slices)
        shares.append(_Share(candidate.position, taken * size, has_leader=False))
        left -= taken
    return shares


def _host_of_leader(rules: GangRules, candidates: Sequence[_Candidate], slices: int) -> _Candidate:
    """The first in which the leader leaves enough room for the workers."""
    spare = sum(each.capacity.slices for each in candidates) - slices
    hosts = [each for each in candidates if each.capacity.takes_leader]
    host = next((each for each in hosts if each.capacity.slices - each.capacity.slices_with_leader <= spare), hosts[0])
    if _takes_all(host, slices) and not rules.is_unconstrained:
        fitting = [each for each in (host, *hosts) if _takes_all(each, slices)]
        return min(fitting, key=lambda each: each.capacity.slices_with_leader)
    return host


def _takes_all(candidate: _Candidate, slices: int) -> bool:
    return candidate.capacity.takes_leader and candidate.capacity.slices_with_leader >= slices


def _in_order(rules: GangRules, height: int, candidates: list[_Candidate]) -> list[_Candidate]:
    # Inside a slice, Kueue takes the fullest domains first even for best fit.
    if rules.is_unconstrained or height < rules.counter.slice_height:
        return sorted(candidates, key=lambda each: (each.capacity.slices, each.capacity.pods, each.position))
    return sorted(candidates, key=lambda each: (-each.capacity.slices, each.capacity.pods, each.position))


def _fullest_with_leader(candidate: _Candidate) -> tuple[int, int, int]:
    return candidate.capacity.slices_with_leader, candidate.capacity.pods_with_leader, candidate.position


def _roomiest_with_leader(candidate: _Candidate) -> tuple[int, int, int]:
    return -candidate.capacity.slices_with_leader, candidate.capacity.pods_with_leader, candidate.position
