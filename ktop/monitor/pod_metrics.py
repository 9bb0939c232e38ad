"""Adds what pods really use to each picture."""

from collections.abc import Mapping
from dataclasses import replace

from ktop.kube.meta import Stored
from ktop.kube.metrics import POD_METRICS, PodMetrics
from ktop.kube.quantity import Amounts
from ktop.monitor.picture import Picture
from ktop.monitor.subscriber import Subscriber
from ktop.sources.stream import Change, Delete, Put, key_of


class PodUsage(Subscriber):
    def __init__(self) -> None:
        self._using: dict[tuple[str, str], Amounts] = {}
        self._published: Mapping[tuple[str, str], Amounts] | None = None

    def on_change(self, change: Change, old: Stored | None) -> None:
        if change.kind is not POD_METRICS:
            return
        if isinstance(change, Put) and isinstance(change.record, PodMetrics):
            self._using[key_of(change)] = change.record.using
        elif isinstance(change, Delete):
            del self._using[key_of(change)]
        self._published = None

    def added_to(self, picture: Picture) -> Picture:
        # Pictures share one copy until the figures change, which is how the screen knows that they have not.
        if self._published is None:
            self._published = dict(self._using)
        return replace(picture, using=self._published)
