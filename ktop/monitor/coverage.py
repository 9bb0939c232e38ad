"""In which part of a period, and in which namespaces, a recording showed the pods."""

from dataclasses import dataclass, field

from ktop.kube.kind import KindState
from ktop.sources.stream import NOT_RECORDED


@dataclass
class Gap:
    start: float
    end: float
    reasons: list[str]


@dataclass
class PartialView:
    start: float
    end: float
    namespaces: tuple[str, ...]
    """The only ones whose pods could be read."""


@dataclass
class Coverage:
    start: float = 0
    end: float = 0
    """Both are 0 if no part of the period lies between the first line and the last."""
    seconds: float = 0
    gaps: list[Gap] = field(default_factory=list)
    partial_views: list[PartialView] = field(default_factory=list)
    _saw_everywhere: bool = False
    _namespaces_seen: set[str] = field(default_factory=set)

    def add(self, start: float, end: float, pods: KindState, was_recorded: bool) -> None:
        """Each stretch of time begins where the one before ended."""
        self.start = self.start or start
        self.end = end
        if not was_recorded:
            self.add_gap(start, end, NOT_RECORDED)
        elif pods.phase == "loading":
            self.add_gap(start, end, "pods were loading")
        elif pods.phase == "stale":
            self.add_gap(start, end, "pods were stale")
        elif pods.phase != "synced":
            self.add_gap(start, end, "pods could not be read")
        else:
            self.seconds += end - start
            self._add_view(start, end, pods.namespaces)

    def add_gap(self, start: float, end: float, reason: str) -> None:
        if not self.gaps or self.gaps[-1].end != start:
            self.gaps.append(Gap(start, end, reasons=[]))
        gap = self.gaps[-1]
        gap.end = end
        if reason not in gap.reasons:
            gap.reasons.append(reason)

    def _add_view(self, start: float, end: float, namespaces: tuple[str, ...] | None) -> None:
        last = self.partial_views[-1] if self.partial_views else None
        if namespaces is None:
            self._saw_everywhere = True
        elif last and last.end == start and last.namespaces == namespaces:
            last.end = end
        else:
            self.partial_views.append(PartialView(start, end, namespaces))
            self._namespaces_seen.update(namespaces)

    def saw_pods_in(self, namespace: str) -> bool:
        return self._saw_everywhere or namespace in self._namespaces_seen
