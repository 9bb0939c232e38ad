"""Which kinds a dump holds. It does not say, so a kind with no objects may be empty or may have been left out."""

from collections.abc import Sequence
from typing import Any

from ktop.kube.kind import Kind, KindState
from ktop.sources.stream import Change, Put, SetState

_IN_FILE = KindState("synced", assumed=True)
_NONE_IN_FILE = KindState("synced", assumed=True, none_in_file=True)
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
        self._states: dict[Kind[Any], KindState] = {}

    def states(self, changes: Sequence[Change]) -> list[Change]:
        """Takes note of these objects, and returns the states that have changed."""
        known_before = len(self._seen) + len(self._referred_to)
        for change in changes:
            if isinstance(change, Put):
                self._seen.add(change.kind.key)
                self._referred_to.update(change.kind.refers_to(change.record))
        if self._states and len(self._seen) + len(self._referred_to) == known_before:
            return []
        before, self._states = self._states, {kind: self._state_of(kind) for kind in self._kinds}
        return [SetState(kind, state) for kind, state in self._states.items() if state != before.get(kind)]

    def _state_of(self, kind: Kind[Any]) -> KindState:
        if kind.key in self._seen:
            return _IN_FILE
        is_left_out_by_get_all = kind.key in _QUOTA_KINDS and self._seen.isdisjoint(_BEYOND_GET_ALL)
        if kind.key in self._referred_to or is_left_out_by_get_all:
            return _NOT_IN_FILE
        return _NONE_IN_FILE
