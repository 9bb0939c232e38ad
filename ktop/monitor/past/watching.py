"""When jobs were watched, and so when they were not."""

import math
from collections import deque
from collections.abc import Iterable, Sequence

from ktop.kube.event import EVENTS
from ktop.kube.pod import PODS
from ktop.model.store import Store
from ktop.sources.history.entries import Span

_SPANS_KEPT = 1000
Period = tuple[float, float]


class Watching:
    def __init__(self, store: Store) -> None:
        self.current: Span | None = None
        self.earlier: deque[Span] = deque(maxlen=_SPANS_KEPT)
        self.sees_queues = True
        self.is_one_look = False
        """A command that reads the cluster once watches for no time at all."""
        self.longest_silence = math.inf
        """If `advance` is not called for this long, the process was stopped or the machine slept."""
        self._store = store
        self._kinds = [kind for kind in store.kinds if kind.role == "part" and kind is not EVENTS]
        self._may_begin = False

    @property
    def spans(self) -> list[Span]:
        return [*self.earlier, self.current] if self.current else list(self.earlier)

    def on_state(self) -> None:
        """The state of some kind has changed."""
        self._may_begin = False
        if self.current and self._scope(self.current.start, self.current.end) != self.current:
            stale_since = [since for kind in self._kinds if (since := self._store.states[kind].since)]
            self.stop(min(stale_since, default=self.current.end))

    def on_settled(self) -> None:
        """A span begins only once all that was missed before it has been taken in."""
        self._may_begin = True

    def advance(self, now: float) -> None:
        if self.current and now - self.current.end > self.longest_silence:
            self.stop(self.current.end)
        elif self.current and now > self.current.end and not self.is_one_look:
            self.current = self.current._replace(end=now)
        elif not self.current and self._may_begin:
            self.current = self._scope(now, now)
            self._may_begin = False

    def stop(self, end: float) -> None:
        if self.current and end > self.current.start:
            self.earlier.append(self.current._replace(end=end))
        self.current = None
        self._may_begin = False

    def _scope(self, start: float, end: float) -> Span | None:
        """None while any kind that jobs are made of is out of date."""
        states = {kind: self._store.states[kind] for kind in self._kinds}
        if any(state.phase in ("loading", "stale") for state in states.values()):
            return None
        if states[PODS].phase == "synced":
            return Span(start, end, states[PODS].namespaces, saw_pods=True, saw_queues=self.sees_queues)
        read = [state.namespaces for state in states.values() if state.phase == "synced"]
        if not read:
            return None
        namespaces = None if None in read else tuple(sorted({name for names in read for name in names or ()}))
        return Span(start, end, namespaces, saw_pods=False, saw_queues=self.sees_queues)

    def periods_since(self, time: float) -> list[Period]:
        periods = [(self.current.start, self.current.end)] if self.current else []
        for span in reversed(self.earlier):
            if span.end <= time:
                break
            periods.insert(0, (span.start, span.end))
        return periods


def watched(spans: Iterable[Span], namespace: str = "") -> list[Period]:
    """The times in which any ktop watched that namespace, or with none given, any namespace."""
    periods: list[Period] = []
    for span in sorted(spans, key=lambda span: span.start):
        if namespace and span.namespaces is not None and namespace not in span.namespaces:
            continue
        if periods and span.start <= periods[-1][1]:
            periods[-1] = periods[-1][0], max(span.end, periods[-1][1])
        else:
            periods.append((span.start, span.end))
    return periods


def gaps_in(periods: Sequence[Period], start: float, end: float) -> list[Period]:
    gaps = []
    for began, ended in [*periods, (end, end)]:
        if start < min(began, end):
            gaps.append((start, min(began, end)))
        start = max(start, ended)
    return gaps
