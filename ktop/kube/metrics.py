"""What pods really use, from metrics.k8s.io."""

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire
from ktop.kube.quantity import Amounts, Written, parse_amounts, total


class ContainerUsage(Wire):
    usage: dict[str, Written] = {}


class PodMetricsObject(Object):
    containers: tuple[ContainerUsage, ...] = ()


class PodMetrics(Record):
    meta: Meta
    using: Amounts


POD_METRICS = Kind(
    group="metrics.k8s.io",
    name="PodMetrics",
    plural="pods",
    wire=PodMetricsObject,
    read=lambda wire, meta: PodMetrics(meta, total((parse_amounts(c.usage), 1) for c in wire.containers)),
    gives="CPU and memory in use beside what is requested",
    access="poll",
)
