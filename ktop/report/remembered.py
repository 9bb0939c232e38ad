"""A cache for what rests on GPU figures, which change while a selection stays the same."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from ktop.model.gpu_use import GpuUse
from ktop.monitor.picture import Picture
from ktop.report.lens import Selection

T = TypeVar("T")


def until_figures_change(compute: Callable[[Picture, Selection], T]) -> Callable[[Picture, Selection], T]:
    """The answer goes with its selection, which it must therefore not refer to."""
    answers: WeakKeyDictionary[Selection, tuple[Mapping[str, GpuUse], T]] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(picture: Picture, selection: Selection) -> T:
        if selection not in answers or answers[selection][0] is not picture.gpu_use:
            answers[selection] = picture.gpu_use, compute(picture, selection)
        return answers[selection][1]

    return remembered
