"""Which systems are monitored, and so which kinds are read."""

from collections.abc import Sequence
from typing import Any

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES
from ktop.kube.event import EVENTS
from ktop.kube.kind import Kind
from ktop.kube.metrics import POD_METRICS
from ktop.kube.owners import OWNER_KINDS
from ktop.kube.pod import PODS
from ktop.model.people import UserRule
from ktop.model.system import System
from ktop.sources.decode import Decoder

_CORE: tuple[Kind[Any], ...] = (
    PODS,
    *OWNER_KINDS,
    EVENTS,
    LIMIT_RANGES,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    POD_METRICS,
)


class Setup:
    def __init__(self, systems: Sequence[System], users: UserRule) -> None:
        """`systems` go from the outermost gate in."""
        self.systems = systems
        self.users = users
        self.kinds = (*(kind for system in systems for kind in system.kinds), *_CORE)
        listed = frozenset().union(*(system.annotations for system in systems))
        self.decoder = Decoder(self.kinds, lambda key: key in listed or users.reads(key))
