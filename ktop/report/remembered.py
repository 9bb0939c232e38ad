"""Caches for what is slow to work out. An answer goes with its selection, so it may not refer to that."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from ktop.model.gpu_use import GpuUse
from ktop.monitor.picture import Picture
from ktop.report.lens import Selection

T = TypeVar("T")
Keys = TypeVarTuple("Keys")


def for_each_selection(compute: Callable[[Selection, *Keys], T]) -> Callable[[Selection, *Keys], T]:
    answers: WeakKeyDictionary[Selection, dict[tuple[*Keys], T]] = WeakKeyDictionary()

    def remembered(selection: Selection, /, *keys: *Keys) -> T:
        known = answers.setdefault(selection, {})
        if keys not in known:
            known[keys] = compute(selection, *keys)
        return known[keys]

    return remembered


def until_figures_change(compute: Callable[[Picture, Selection], T]) -> Callable[[Picture, Selection], T]:
    """For what rests on GPU figures, which change while a selection stays the same."""
    answers: WeakKeyDictionary[Selection, tuple[Mapping[str, GpuUse], T]] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(picture: Picture, selection: Selection) -> T:
        if selection not in answers or answers[selection][0] is not picture.gpu_use:
            answers[selection] = picture.gpu_use, compute(picture, selection)
        return answers[selection][1]

    return remembered
