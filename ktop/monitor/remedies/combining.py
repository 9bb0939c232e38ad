"""Adds further changes to those that were not enough."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from ktop.model.purposes import Resize, UseFlavor
from ktop.monitor.what_if.changes import AddNodes, Change, Move, Patch, SetPods, SetQuota


def combined(earlier: Sequence[Change], later: Sequence[Change]) -> tuple[Change, ...]:
    """A later change to the same setting takes the place of the earlier one."""
    by_setting = {_setting(change): change for change in earlier}
    for change in later:
        old = by_setting.pop(_setting(change), None)
        by_setting[_setting(change)] = _on_top_of(old, change)
    return tuple(by_setting.values())


def _setting(change: Change) -> Hashable:
    match change:
        case SetQuota(line):
            return line._replace(amount=None)
        case SetPods() | Move():
            return type(change)
        case AddNodes(like):
            return like.partition("-new-")[0]
        case Patch(purpose=Resize(resource)):
            return change.name, resource
    return change.arguments


def _on_top_of(old: Change | None, new: Change) -> Change:
    """So that it is stated against the cluster as it is."""
    match old, new:
        case SetQuota(was=was), SetQuota():
            return replace(new, was=was)
        case AddNodes(like, before), AddNodes(count=more):
            return AddNodes(like, before + more)
        case Patch(purpose=Resize(was=size)), Patch(purpose=Resize() as purpose):
            return replace(new, purpose=replace(purpose, was=size))
    return new


def undoes(earlier: Sequence[Change], later: Sequence[Change]) -> bool:
    """A job goes to one queue and one flavor, so a second choice of either is no addition to the first."""

    def choices(changes: Sequence[Change]) -> set[type]:
        kinds = (type(change.purpose if isinstance(change, Patch) else change) for change in changes)
        return {kind for kind in kinds if kind in (Move, UseFlavor)}

    return bool(choices(earlier) & choices(later))
