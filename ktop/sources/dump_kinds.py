"""Which kinds a dump holds. It does not say, so a kind with no objects may be empty or may have been left out."""

from collections.abc import Sequence
from typing import Any

from ktop.kube.kind import Kind, KindState
from ktop.sources.stream import Change, Put, SetState

_IN_FILE = KindState("synced", assumed=True)
_NOT_IN_FILE = KindState("forbidden", "not in the file")
# `kubectl get all` leaves out all four. A dump that has one of them is taken to have been asked for quotas too.
_BEYOND_GET_ALL = {"namespaces", "nodes", "resourcequotas", "limitranges"}
_QUOTA_KINDS = {"resourcequotas", "limitranges"}


class DumpKinds:
    """A kind with no objects counts as empty, unless the rest of the dump is a sign that it was left out."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self._kinds = kinds
        self._seen: set[str] = set()
        self._referred_to: set[str] = set()
        self._left_out: set[str] | None = None

    def states(self, changes: Sequence[Change]) -> list[Change]:
        """Takes note of these objects, and returns the state of every kind if any has changed."""
        for change in changes:
            if isinstance(change, Put):
                self._seen.add(change.kind.key)
                self._referred_to.update(change.kind.refers_to(change.record))
        left_out = self._referred_to - self._seen
        if self._seen.isdisjoint(_BEYOND_GET_ALL):
            left_out |= _QUOTA_KINDS
        if left_out == self._left_out:
            return []
        self._left_out = left_out
        return [SetState(kind, _NOT_IN_FILE if kind.key in left_out else _IN_FILE) for kind in self._kinds]
