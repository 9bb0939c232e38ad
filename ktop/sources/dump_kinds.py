"""Which kinds a dump holds. It does not say, so a kind with no objects may be empty or may have been left out."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ktop.kube.kind import Kind, KindState
from ktop.kube.meta import group_of
from ktop.sources.documents import TypedList
from ktop.sources.stream import Change, Put, SetState

_IN_FILE = KindState("synced", assumed=True)
_NONE_IN_FILE = KindState("synced", assumed=True, none_in_file=True)
_NOT_IN_FILE = KindState("forbidden", "not in the file")
# `kubectl get all` leaves out all four. A dump that has one of them is taken to have been asked for quotas too.
_BEYOND_GET_ALL = {"namespaces", "nodes", "resourcequotas", "limitranges"}
_QUOTA_KINDS = {"resourcequotas", "limitranges"}
# They are default, kube-system, kube-public and kube-node-lease.
_NAMESPACES_OF_EVERY_CLUSTER = 4


class DumpKinds:
    """A kind with no objects counts as empty, unless the rest of the dump is a sign that it was left out."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self._kinds = kinds
        self._seen: set[str] = set()
        self._referred_to: set[str] = set()
        self._lists: list[TypedList] = []
        self._states: dict[Kind[Any], KindState] = {}

    def note_list(self, typed_list: TypedList) -> None:
        self._lists.append(typed_list)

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
        is_listed = any((group_of(each.api_version), each.kind) == (kind.group, kind.name) for each in self._lists)
        if self._is_cluster_info_dump():
            if is_listed:
                return replace(_IN_FILE, namespaces=self._namespaces_dumped() if kind.namespaced else None)
            return _IN_FILE if kind.key in self._seen else _NOT_IN_FILE
        if kind.key in self._seen or is_listed:
            return _IN_FILE
        is_left_out_by_get_all = kind.key in _QUOTA_KINDS and self._seen.isdisjoint(_BEYOND_GET_ALL)
        if kind.key in self._referred_to or is_left_out_by_get_all:
            return _NOT_IN_FILE
        return _NONE_IN_FILE

    def _is_cluster_info_dump(self) -> bool:
        """`kubectl cluster-info dump` writes a typed list, even an empty one, for each kind that it reads."""
        return {"ReplicationController", "Pod"} <= {each.kind for each in self._lists}

    def _namespaces_dumped(self) -> tuple[str, ...] | None:
        """None for all. An empty list does not name its namespace, but with -A there are always two without pods."""
        without_pods = sum(1 for each in self._lists if each.kind == "Pod" and not each.namespaces)
        with_pods = sum(1 for each in self._lists if each.kind == "Pod" and each.namespaces)
        if without_pods >= 2 and without_pods + with_pods >= _NAMESPACES_OF_EVERY_CLUSTER:
            return None
        return tuple(sorted({name for each in self._lists for name in each.namespaces}))
