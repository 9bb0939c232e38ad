"""Which systems are monitored, and so which kinds are read."""

from collections.abc import Sequence
from typing import Any

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES
from ktop.kube.autoscaling import NODE_ANNOTATIONS
from ktop.kube.event import EVENTS, KUBERNETES_EVENTS
from ktop.kube.gpu_metrics import GPU_SOURCE, POD_GPUS
from ktop.kube.karpenter import KARPENTER_POOLS
from ktop.kube.kind import Kind
from ktop.kube.metrics import POD_METRICS
from ktop.kube.node import AUTOSCALER_STATUS, NAMESPACES, NODES
from ktop.kube.owners import LAUNCHERS, OWNER_KINDS
from ktop.kube.pod import PODS
from ktop.model.owners import OwnerGraph
from ktop.model.people import UserRule
from ktop.model.store import Store
from ktop.model.system import System
from ktop.monitor.gpus.jobs import JobGpuUse
from ktop.monitor.history import History
from ktop.monitor.past.hindsight import Hindsight
from ktop.monitor.past.job_log import JobLog
from ktop.monitor.past.teardowns import Teardowns
from ktop.monitor.pod_metrics import PodUsage
from ktop.monitor.subscriber import Subscriber
from ktop.sources.decode import Decoder

# These are read whichever systems there are.
_CORE_KINDS: tuple[Kind[Any], ...] = (
    NAMESPACES,
    NODES,
    AUTOSCALER_STATUS,
    KARPENTER_POOLS,
    PODS,
    *OWNER_KINDS,
    EVENTS,
    LIMIT_RANGES,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    POD_METRICS,
    POD_GPUS,
    GPU_SOURCE,
)


class Setup:
    def __init__(self, systems: Sequence[System], users: UserRule) -> None:
        """`systems` go from the outermost in, which is the order in which a job meets them."""
        self.systems = systems
        self.users = users
        self.looks_back = False
        """Whether pictures of a file tell of ended jobs and of the time before it. Only the screen shows those."""
        self.kinds = tuple(dict.fromkeys([*(kind for system in systems for kind in system.kinds), *_CORE_KINDS]))
        self.launchers = LAUNCHERS.union(*(system.launchers for system in systems))
        annotations = NODE_ANNOTATIONS.union(*(system.annotations for system in systems))
        self.decoder = Decoder(
            self.kinds,
            keeps_annotation=lambda key: key in annotations or users.reads(key),
            events=sum((system.events for system in systems), KUBERNETES_EVENTS),
        )

    def new_subscribers(self, store: Store) -> list[Subscriber]:
        """Those that every monitor starts with."""
        teardowns = Teardowns(store)
        return [History([system.wording for system in self.systems], teardowns), teardowns, PodUsage(), JobGpuUse()]

    def new_subscribers_for_the_past(self, store: Store, graph: OwnerGraph) -> list[Subscriber]:
        """A live session has a Keeper in their place."""
        if not self.looks_back:
            return []
        return [JobLog(store, graph), Hindsight([system.wording for system in self.systems])]
