"""`ktop export`: metrics for Prometheus. Only this module imports its client, and only this command imports it."""

import asyncio
import contextlib
import errno
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ktop.cli import exit_status
from ktop.cli.common import lens_for, picture_once, session_for, warn
from ktop.cli.listen_address import ListenAddress
from ktop.cli.unattended import ReadFaults, StoreFaults, stop_on_signals
from ktop.kube.errors import KtopError
from ktop.monitor.picture import Picture
from ktop.monitor.replay import FileSession
from ktop.monitor.session import Session
from ktop.report.lens import Lens, Selection
from ktop.report.metrics import GAUGES, samples
from ktop.report.text import safe


class Gauges(Collector):
    """A scrape has a thread of its own and reads an immutable picture, so the monitor never waits for one."""

    def __init__(self, picture: Picture, lens: Lens) -> None:
        self._lens = lens
        self._latest = picture, picture.time

    def show(self, picture: Picture, now: float) -> None:
        self._latest = picture, now

    def collect(self) -> Iterable[GaugeMetricFamily]:
        picture, now = self._latest
        families = {name: GaugeMetricFamily(name, help_text) for name, help_text in GAUGES.items()}
        for gauge, labels, value in samples(Selection(picture, self._lens), now):
            families[gauge].add_sample(gauge, {name: safe(text) for name, text in labels.items()}, value)
        return [family for family in families.values() if family.samples]


def _registry_of(gauges: Gauges) -> CollectorRegistry:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(gauges)
    return registry


@contextlib.contextmanager
def _served(gauges: Gauges, address: ListenAddress) -> Iterator[ListenAddress]:
    """Gives the address that was bound, which has a free port in place of port 0."""
    try:
        server, _ = start_http_server(address.port, address.host, _registry_of(gauges))
    except UnicodeError:
        raise KtopError(f"Cannot listen on {address}: that is no host name. Give --listen another address.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise KtopError(
                f"Cannot listen on {address}: the port is in use. Stop what uses it, or give --listen another port."
            ) from None
        raise KtopError(f"Cannot listen on {address}: {error.strerror}. Give --listen another address.") from None
    # A scraper that hangs up in the middle of its request would otherwise leave a traceback on standard error.
    server.handle_error = lambda request, client_address: None  # type: ignore[method-assign]
    try:
        yield address._replace(port=server.server_port)
    finally:
        server.shutdown()
        server.server_close()


async def _keep_current(gauges: Gauges, session: Session, stop: asyncio.Event) -> None:
    read_faults, store_faults = ReadFaults(), StoreFaults()
    async with contextlib.aclosing(session.pictures()) as pictures:
        async for picture in pictures:
            gauges.show(picture, session.now())
            read_faults.update(picture, session.now())
            store_faults.update(picture)
            if stop.is_set():
                return


async def _serve(gauges: Gauges, session: Session, address: ListenAddress) -> None:
    await session.connect(may_prompt=True)
    stop = stop_on_signals()
    warn(f"Serving the metrics of {session.monitor.origin.label} at http://{address}/metrics. Ctrl-C stops.")
    if isinstance(session, FileSession):
        await stop.wait()
    else:
        await _keep_current(gauges, session, stop)


def run(args: Namespace) -> int:
    session = session_for(args)
    is_followed = args.listen and not isinstance(session, FileSession)
    gauges = Gauges(session.picture if is_followed else picture_once(session), lens_for(args))
    if args.listen:
        with _served(gauges, args.listen) as address:
            asyncio.run(_serve(gauges, session, address))
    else:
        sys.stdout.buffer.write(generate_latest(_registry_of(gauges)))
    return exit_status.SUCCESS
