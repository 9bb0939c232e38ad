"""The quota arithmetic of one cohort tree, as in Kueue's resource_node.go.

Usage is kept apart from the tree, so that the same tree serves for the present and for every play forward.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ktop.kube.quantity import UNLIMITED
from ktop.systems.kueue.objects import FlavorAmounts, FlavorItems, FlavorResource, Quota


@dataclass(eq=False)
class ResourceNode:
    """A ClusterQueue or a cohort."""

    name: str
    quotas: Mapping[FlavorResource, Quota]
    parent: "ResourceNode | None" = None
    weight: float = 1
    """Under fair sharing."""
    children: list["ResourceNode"] = field(default_factory=list)
    subtree_quota: FlavorAmounts = field(default_factory=dict)
    """Its nominal quota, and what its children lend."""
    local_quota: FlavorAmounts = field(default_factory=dict)
    """The part of the subtree quota that its lending limit keeps from its parent."""
    height: int = 0
    """How many levels there are beneath it."""
    _ceilings: FlavorAmounts = field(default_factory=dict)

    def accumulate_quotas(self) -> None:
        """Called once on the root, when the tree is complete."""
        self.subtree_quota = {key: quota.nominal for key, quota in self.quotas.items()}
        for child in self.children:
            child.accumulate_quotas()
            self.height = max(self.height, child.height + 1)
            for key, amount in child.subtree_quota.items():
                lent = amount - child.local_quota.get(key, 0)
                self.subtree_quota[key] = self.subtree_quota.get(key, 0) + lent
        for key, quota in self.quotas.items():
            if quota.lending_limit is not None:
                self.local_quota[key] = max(0, self.subtree_quota[key] - quota.lending_limit)

    @property
    def root(self) -> "ResourceNode":
        return self.parent.root if self.parent else self

    def path_to_root(self) -> Iterator["ResourceNode"]:
        node: ResourceNode | None = self
        while node:
            yield node
            node = node.parent

    def subtree(self) -> Iterator["ResourceNode"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def borrowing_limit(self, key: FlavorResource) -> int:
        quota = self.quotas.get(key)
        if quota is None or quota.borrowing_limit is None:
            return UNLIMITED
        return quota.borrowing_limit

    def ceiling(self, key: FlavorResource) -> int:
        """The most that it could use if the whole tree were idle, which Kueue calls potentialAvailable."""
        if key not in self._ceilings:
            ceiling = self.subtree_quota.get(key, 0)
            if self.parent:
                within_reach = self.local_quota.get(key, 0) + self.parent.ceiling(key)
                ceiling = min(within_reach, ceiling + self.borrowing_limit(key))
            self._ceilings[key] = ceiling
        return self._ceilings[key]

    @cached_property
    def lendable(self) -> Mapping[str, int]:
        """Its ceiling for each resource, in all flavors together."""
        lendable: dict[str, int] = {}
        for key in self.root.subtree_quota:
            lendable[key.resource] = lendable.get(key.resource, 0) + self.ceiling(key)
        return lendable


class Usage:
    """What each node uses. A cohort counts only what its children use beyond their local quota."""

    def __init__(self) -> None:
        self.answers = defaultdict[ResourceNode, dict[Hashable, Any]](dict)
        """By question, what was worked out from one node's usage alone. It is dropped when that changes."""
        self._used = defaultdict[ResourceNode, FlavorAmounts](dict)
        self._balances = defaultdict[FlavorResource, dict[ResourceNode, int]](dict)

    def of(self, node: ResourceNode, key: FlavorResource) -> int:
        return self._used[node].get(key, 0)

    def add(self, queue: ResourceNode, amounts: FlavorItems) -> None:
        for key, amount in amounts:
            self._change(queue, key, amount)

    def remove(self, queue: ResourceNode, amounts: FlavorItems) -> None:
        for key, amount in amounts:
            self._change(queue, key, -amount)

    def _change(self, queue: ResourceNode, key: FlavorResource, change: int) -> None:
        self._balances[key].clear()
        node: ResourceNode | None = queue
        while node and change:
            self.answers.pop(node, None)
            used = self._used[node]
            before = used.get(key, 0)
            after = used[key] = before + change
            if local_quota := node.local_quota.get(key):
                change = max(0, after - local_quota) - max(0, before - local_quota)
            node = node.parent

    def available(self, node: ResourceNode, key: FlavorResource) -> int:
        balance = self._balances[key].get(node)
        if balance is None:
            balance = self._balance(node, key)
        return balance if balance > 0 else 0

    def _balance(self, node: ResourceNode, key: FlavorResource) -> int:
        """What is available, which is negative if a quota was lowered beneath its use."""
        balances = self._balances[key]
        used = self._used[node].get(key, 0)
        balance = node.subtree_quota.get(key, 0) - used
        if node.parent:
            from_parent = balances[node.parent] if node.parent in balances else self._balance(node.parent, key)
            unused_local_quota = node.local_quota.get(key, 0) - used
            within_reach = from_parent + unused_local_quota if unused_local_quota > 0 else from_parent
            balance = min(within_reach, balance + node.borrowing_limit(key))
        balances[node] = balance
        return balance

    def fits(self, queue: ResourceNode, amounts: FlavorItems) -> bool:
        return all(amount <= self.available(queue, key) for key, amount in amounts)

    def borrows(self, node: ResourceNode, key: FlavorResource, extra: int = 0) -> bool:
        return self._used[node].get(key, 0) + extra > node.subtree_quota.get(key, 0)

    def borrows_any(self, node: ResourceNode, keys: Iterable[FlavorResource]) -> bool:
        return not self._borrowed(node).isdisjoint(keys)

    def _borrowed(self, node: ResourceNode) -> set[FlavorResource]:
        answers = self.answers[node]
        if "borrowed" not in answers:
            quota = node.subtree_quota
            answers["borrowed"] = {key for key, used in self._used[node].items() if used > quota.get(key, 0)}
        borrowed: set[FlavorResource] = answers["borrowed"]
        return borrowed

    def beyond_local_quota(self, node: ResourceNode, amounts: FlavorAmounts) -> FlavorAmounts:
        """What these amounts would add to its parent's usage."""
        if not node.local_quota:
            return amounts
        unused = {key: max(0, node.local_quota.get(key, 0) - self.of(node, key)) for key in amounts}
        return {key: max(0, amount - unused[key]) for key, amount in amounts.items()}

    def exceeds_local_quota(self, node: ResourceNode, key: FlavorResource) -> bool:
        """Whether it uses any of the quota that its cohort shares."""
        return self.of(node, key) > node.local_quota.get(key, 0)

    def lender(self, queue: ResourceNode, key: FlavorResource, amount: int) -> ResourceNode | None:
        """The lowest node, from the queue upwards, whose subtree quota still has room for this amount."""
        node: ResourceNode | None = queue
        while node:
            used = self._used[node].get(key, 0)
            if used + amount <= node.subtree_quota.get(key, 0):
                return node
            amount -= max(0, node.local_quota.get(key, 0) - used)
            node = node.parent
        return None
