"""Turns the GPU use that pictures show into stretches of time for each job."""

import math
from collections.abc import Mapping

from ktop.model.gpu_use import GpuUse
from ktop.sources.history.stretches import Figures, Stretch, Stretches, followed_by


def _figures(use: GpuUse | None) -> Figures:
    if not use or use.busy is None:
        return {}
    return {"measured": use.measured, "busy": round(use.busy * use.measured, 2)}


class GpuStretches:
    def __init__(self) -> None:
        self._uses: Mapping[str, GpuUse] = {}
        self._open: dict[str, Stretch] = {}
        self._closed: dict[str, Stretches] = {}

    def update(self, uses: Mapping[str, GpuUse], now: float) -> None:
        if uses is self._uses:
            return
        self._uses = uses
        for uid in self._open.keys() | uses.keys():
            figures = _figures(uses.get(uid))
            if uid not in self._open or self._open[uid].figures != figures:
                self._begin(uid, figures, now)

    def _begin(self, uid: str, figures: Figures, now: float) -> None:
        if (last := self._open.pop(uid, None)) and now > last.start:
            self._closed[uid] = followed_by(self._closed.get(uid, ()), [last._replace(end=now)])
        if figures:
            self._open[uid] = Stretch(now, math.inf, figures)

    def take(self, uid: str, now: float) -> Stretches:
        """All since it was last asked."""
        if uid in self._open:
            self._begin(uid, self._open[uid].figures, now)
        return self._closed.pop(uid, ())

    def forget(self, uid: str) -> None:
        self._open.pop(uid, None)
        self._closed.pop(uid, None)
