"""Finds a source with no setting, only through the API server: a Prometheus that has GPU metrics, or the exporters."""

import asyncio
import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ktop.kube.errors import KtopError
from ktop.kube.gpu_metrics import GpuSource
from ktop.kube.meta import Object, Wire
from ktop.sources.connection import ApiError, Connection
from ktop.sources.gpu_metrics.endpoints import ForbiddenError
from ktop.sources.gpu_metrics.exporters import ExporterPods, ExporterSet
from ktop.sources.gpu_metrics.listing import list_some
from ktop.sources.gpu_metrics.prometheus import prometheus_behind
from ktop.sources.gpu_metrics.readings import NoGpuMetricsError, Route
from ktop.sources.gpu_metrics.setting import Pace, ServicePort, port_uses_tls

_MOST_SERVICES = 6
_MOST_DAEMON_SETS = 4
# The likeliest come first. A query layer may span clusters, and prometheus-operated may span several servers.
_SERVICE_NAMES = (
    re.compile(r"(.+-)?(prometheus|prometheus-k8s|prometheus-server|prometheus-service|kube-prom[a-z-]*-prometheus)"),
    re.compile(r"vmsingle-.+|vmselect-.+|.+-vmselect|(.+-)?victoria-metrics-single-server"),
    re.compile(r"prometheus-operated"),
    re.compile(r"(.+-)?thanos-quer(y|ier)"),
)
_USUAL_NAMESPACE = re.compile(r"monitoring|prometheus|observability|thanos|victoria")
_QUERY_PORTS = (9090, 10902, 8428, 8429, 8481, 80)
_QUERY_PORT_NAMES = ("web", "http-web", "http", "https")
_PORT_BY_IMAGE = {"dcgm-exporter": 9400, "device-metrics-exporter": 5000}
# For a user who may not list services or daemon sets.
_USUAL_SERVICES = (
    ServicePort("monitoring", "prometheus-operated", "9090"),
    ServicePort("monitoring", "prometheus-k8s", "9090"),
    ServicePort("monitoring", "kube-prometheus-stack-prometheus", "9090"),
    ServicePort("monitoring", "prometheus-server", "80"),
    ServicePort("prometheus", "prometheus-operated", "9090"),
    ServicePort("prometheus", "prometheus-server", "80"),
)
_USUAL_EXPORTERS = (
    ExporterSet("gpu-operator", "app=nvidia-dcgm-exporter", 9400),
    ExporterSet("nvidia-gpu-operator", "app=nvidia-dcgm-exporter", 9400),
    ExporterSet("kube-amd-gpu", "app.kubernetes.io/name=metrics-exporter", 5000),
)


class _Port(Wire):
    name: str = ""
    port: int = 0
    container_port: int = 0


class _ServiceSpec(Wire):
    ports: tuple[_Port, ...] = ()


class _Service(Object):
    spec: _ServiceSpec = msgspec.field(default_factory=_ServiceSpec)


class _Container(Wire):
    image: str = ""
    ports: tuple[_Port, ...] = ()


class _PodSpec(Wire):
    containers: tuple[_Container, ...] = ()


class _Template(Wire):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)


class _Selector(Wire):
    match_labels: dict[str, str] = {}


class _DaemonSetSpec(Wire):
    selector: _Selector = msgspec.field(default_factory=_Selector)
    template: _Template = msgspec.field(default_factory=_Template)


class _DaemonSet(Object):
    spec: _DaemonSetSpec = msgspec.field(default_factory=_DaemonSetSpec)


def state_after(error: KtopError, source: GpuSource) -> GpuSource:
    """Of a source that has never been read."""
    if isinstance(error, ForbiddenError):
        return replace(source, phase="forbidden")
    if isinstance(error, NoGpuMetricsError):
        return replace(source, phase="not-found")
    return replace(source, phase="failing", reason=str(error))


class Search:
    """One search. It takes two rounds of requests for Prometheus, and up to three more for the exporters."""

    def __init__(self, connection: Connection, pace: Pace) -> None:
        self._connection = connection
        self._pace = pace
        self._obstacles: list[GpuSource] = []

    async def find(self) -> Route | None:
        return await self._find_prometheus() or await self._find_exporters()

    @property
    def outcome(self) -> GpuSource:
        """Why nothing was found. What is in the way of a source that exists says the most."""
        telling = [each for each in self._obstacles if each.phase != "not-found"]
        return min(telling, key=lambda each: not each.route, default=GpuSource("not-found"))

    def _note(self, error: KtopError, source: GpuSource | None = None) -> None:
        self._obstacles.append(state_after(error, source or GpuSource("searching")))

    async def _find_prometheus(self) -> Route | None:
        is_guess = False
        try:
            services = await list_some(self._connection, "/api/v1/services", _Service, self._pace.request)
            candidates = _likely_services(services)
        except KtopError as error:
            self._note(error)
            candidates, is_guess = list(_USUAL_SERVICES), True
        routes = [prometheus_behind(self._connection, service, self._pace) for service in candidates]
        probes = [asyncio.create_task(route.probe()) for route in routes]
        try:
            for route, probe in zip(routes, probes, strict=True):
                try:
                    await probe
                except KtopError as error:
                    if not (is_guess and _says_nothing_of_a_guess(error)):
                        self._note(error, route.source)
                else:
                    return route
        finally:
            for probe in probes:
                probe.cancel()
            await asyncio.gather(*probes, return_exceptions=True)
        return None

    async def _find_exporters(self) -> Route | None:
        is_guess = False
        try:
            daemon_sets = await list_some(self._connection, "/apis/apps/v1/daemonsets", _DaemonSet, self._pace.request)
            candidates = [each for daemon_set in daemon_sets for each in _exporters_in(daemon_set)]
        except KtopError as error:
            self._note(error)
            candidates, is_guess = list(_USUAL_EXPORTERS), True
        candidates = candidates[:_MOST_DAEMON_SETS]
        routes = await asyncio.gather(*(self._try_exporters(each, is_guess) for each in candidates))
        working = [route for route in routes if route]
        if len(working) > 1:  # The cluster has the cards of both makers.
            return ExporterPods(self._connection, [route.sets[0] for route in working], self._pace)
        return working[0] if working else None

    async def _try_exporters(self, candidate: ExporterSet, is_guess: bool) -> ExporterPods | None:
        route = ExporterPods(self._connection, [candidate], self._pace)
        try:
            if not await route.list_pods():
                return None
            is_guess = False
            await route.probe()
        except KtopError as error:
            if not is_guess:
                self._note(error, route.source)
            return None
        return route


def _says_nothing_of_a_guess(error: KtopError) -> bool:
    """The API server refuses a user before it looks whether the service exists."""
    return isinstance(error, ForbiddenError) or (isinstance(error, ApiError) and error.status == 404)


def _likely_services(services: list[_Service]) -> list[ServicePort]:
    ranked = []
    for service in services:
        namespace, name = service.metadata.namespace, service.metadata.name
        rank = next((rank for rank, pattern in enumerate(_SERVICE_NAMES) if pattern.fullmatch(name)), None)
        if rank is not None and (port := _query_port(service)):
            is_unusual = not _USUAL_NAMESPACE.search(namespace)
            uses_tls = port_uses_tls(port.name, str(port.port))
            ranked.append((is_unusual, rank, ServicePort(namespace, name, str(port.port), uses_tls)))
    return [service for *_, service in sorted(ranked)[:_MOST_SERVICES]]


def _query_port(service: _Service) -> _Port | None:
    ports = service.spec.ports
    by_name = (port for port in ports if port.name in _QUERY_PORT_NAMES)
    by_number = (port for port in ports if port.port in _QUERY_PORTS)
    return next(by_name, None) or next(by_number, None) or next(iter(ports), None)


def _exporters_in(daemon_set: _DaemonSet) -> Iterator[ExporterSet]:
    selector = ",".join(f"{key}={value}" for key, value in daemon_set.spec.selector.match_labels.items())
    for container in daemon_set.spec.template.spec.containers:
        for image, usual_port in _PORT_BY_IMAGE.items():
            if selector and image in container.image:
                port = container.ports[0].container_port if container.ports else usual_port
                yield ExporterSet(daemon_set.metadata.namespace, selector, port)
