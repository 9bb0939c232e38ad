"""Divides a node pool among its queues, level by level and resource by resource, as KAI's proportion plugin does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from ktop.kube.quantity import MILLI, ONE, is_unlimited
from ktop.systems.kai.quantities import Quantities
from ktop.systems.kai.queue import KaiQueue
from ktop.systems.kai.tree import TOP, Tree

# What is over quota is handed out in whole GPUs, millicores and bytes.
_STEPS = Quantities(gpu=ONE, cpu=MILLI, memory=ONE)


@dataclass(slots=True)
class _Claim:
    """One queue's, to one resource, counted in steps."""

    queue: KaiQueue
    weight: float
    wanted: float
    share: float
    rounded_off: float = 0


def fair_shares(tree: Tree, total: Quantities, requested: Mapping[str, Quantities]) -> dict[str, Quantities]:
    shares = {TOP: total}
    parents = [TOP]
    while parents:
        parent = parents.pop()
        siblings = [tree.queues[name] for name in tree.children.get(parent, ())]
        by_resource = [_divide(amount, index, siblings, requested) for index, amount in enumerate(shares[parent])]
        for queue, *amounts in zip(siblings, *by_resource, strict=True):
            shares[queue.meta.name] = Quantities(*amounts)
        parents += (queue.meta.name for queue in siblings if tree.children.get(queue.meta.name))
    return shares


def _divide(total: int, index: int, siblings: Sequence[KaiQueue], requested: Mapping[str, Quantities]) -> list[int]:
    """Each gets its quota, as far as it asks for that. The rest goes to the highest priority first."""
    step = _STEPS[index]
    claims = []
    for queue in siblings:
        wanted = min(requested[queue.meta.name][index], queue.limit[index])
        quota = total if is_unlimited(queue.quota[index]) else queue.quota[index]
        claims.append(_Claim(queue, queue.weights[index], wanted=wanted / step, share=min(quota, wanted) / step))
    left = total / step - sum(claim.share for claim in claims)
    for _, equals in groupby(sorted(claims, key=_highest_priority_first), key=_highest_priority_first):
        left = _divide_by_weight(left, list(equals))
    for claim in sorted((claim for claim in claims if claim.rounded_off), key=_largest_remainder_first):
        given = max(0, min(1, left))
        claim.share += given
        left -= given
    return [round(claim.share * 100) * step // 100 for claim in claims]


def _divide_by_weight(left: float, claims: Sequence[_Claim]) -> float:
    """Returns what remains. There is another round whenever a queue wanted less than it was offered."""
    has_spare = True
    while has_spare and left > 0:
        has_spare = False
        unsatisfied = [claim for claim in claims if claim.weight and claim.share < claim.wanted]
        in_this_round, weights = left, sum(claim.weight for claim in unsatisfied)
        for claim in unsatisfied:
            offered, lacking = in_this_round * claim.weight / weights, claim.wanted - claim.share
            if lacking <= offered:
                claim.share, claim.rounded_off = claim.wanted, 0
                left -= lacking
                has_spare = has_spare or lacking < offered
            else:
                whole = math.floor(offered)
                claim.share += whole
                claim.rounded_off = offered - whole or claim.rounded_off
                left -= whole
    return left


def _highest_priority_first(claim: _Claim) -> int:
    return -claim.queue.spec.priority


def _largest_remainder_first(claim: _Claim) -> tuple[int, float, float, str]:
    return _highest_priority_first(claim), -claim.rounded_off, claim.queue.meta.created, claim.queue.meta.name
