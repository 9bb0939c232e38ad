"""What reading GPU use costs ktop, by either route. Each GPU has a job of its own, and its use jumps about.

Prometheus is real, and must be on PATH. A stand-in for the API server, in another process, proxies both routes.

usage: python -m benchmarks.gpu_metrics [GPUS]
"""

import asyncio
import gc
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import mean

import aiohttp
from aiohttp import web

from benchmarks.probes import print_table
from ktop.monitor.subscriber import Subscriber
from ktop.sources.gpu_metrics.exporters import period_for
from ktop.sources.gpu_metrics.setting import Pace, ServicePort
from ktop.sources.recording import Recorder
from tests.lab import manifests as m
from tests.lab.exporter import Card, Exporter, page_of
from tests.lab.plane import free_port, until
from tests.lab.prometheus import Prometheus, scrape_job
from tests.lab.scripted import ScriptedServer, connection_to, listed, make_certificate, poll, reader_for, refusal
from tests.lab.world import SETUP, World

HEADER = ["Measure", "ktop", "Reference", "Ratio"]
GPUS_PER_NODE = 8
POLLS = 4
BUDGET = 0.02
WEEK = 7 * 24 * 3600
FRAME_SECONDS = 1 / 60


def cards_of(node):
    identity = {"Hostname": node}
    return [
        Card(
            number, f"ml/{node}-{number}-0", random.randint(20, 100), labels=identity | {"UUID": f"GPU-{node}-{number}"}
        )
        for number in range(GPUS_PER_NODE)
    ]


async def serve(certificate, port, nodes, folder, is_ready, is_over):
    exporter = Exporter("all", *(card for node in nodes for card in cards_of(node)))

    async def answer(request):
        if "/services/prometheus:9090/" in request.path:
            async with upstream.get(f"{prometheus.url}/api/v1/query", params=request.query) as reply:
                return web.Response(body=await reply.read())
        if request.path == "/api/v1/namespaces/gpu-operator/pods":
            # A real exporter's pod is about this long.
            return listed(*(m.obj("v1", "Pod", node, spec={"nodeName": node}, rest="x" * 8000) for node in nodes))
        if request.path.endswith(":9400/proxy/metrics"):
            node = request.path.split("/")[-3].removesuffix(":9400")
            return web.Response(body=page_of(node, cards_of(node)))
        return refusal(403, "forbidden")

    with exporter, Prometheus(folder / "prometheus", scrape_job(exporter), scrape_seconds=10) as prometheus:
        prometheus.wait_for_scrapes()
        async with aiohttp.ClientSession() as upstream, ScriptedServer(certificate, answer, port):
            is_ready.set()
            await asyncio.to_thread(is_over.wait)


def run_servers(*arguments):
    asyncio.run(serve(*arguments))


class Keys(threading.Thread):
    """Stands for the screen's thread, and notes how long it has to wait for the interpreter."""

    def __init__(self):
        super().__init__(daemon=True)
        self.longest_wait = 0
        self.is_over = False

    def run(self):
        while not self.is_over:
            began = time.monotonic()
            time.sleep(0.002)
            self.longest_wait = max(self.longest_wait, time.monotonic() - began - 0.002)


async def longest_stretch(stretches):
    """The CPU time for which the monitor's own loop runs nothing else, such as a request for a log."""
    while True:
        before = time.thread_time()
        await asyncio.sleep(0.001)
        stretches.append(time.thread_time() - before)


class Recording(Subscriber):
    def __init__(self, world, path):
        self._world = world
        self.recorder = Recorder(str(path), SETUP.decoder, overwrite=True)

    def on_change(self, change, old):
        self.recorder.add(self._world.now, change, is_new=old is None)


async def measure(route, setting, period, nodes, connection, folder):
    gpus = len(nodes) * GPUS_PER_NODE
    world = World()
    reader = reader_for(world, connection, setting)
    for node in nodes:
        world.add(m.node(node, {"gpu": GPUS_PER_NODE}))
        for number in range(GPUS_PER_NODE):
            world.run(m.job("ml", f"{node}-{number}", {"gpu": 1}), node)
    world.now += 3600
    revision = world.picture(estimates=False).revision
    # A real session keeps no JSON, and has long since collected what loading left behind.
    world.objects.clear()
    gc.collect()
    path = folder / "recording.gz"
    recording = Recording(world, path)
    world.monitor.subscribers.append(recording)

    async def cpu_of_a_poll():
        before = time.thread_time()
        await poll(reader)
        picture = world.picture(estimates=False)
        recording.recorder.flush(world.now)
        assert sum(use.measured for use in picture.gpu_use.values()) == gpus, picture.gpu_source
        assert picture.revision == revision
        world.now += period
        return time.thread_time() - before

    first = await cpu_of_a_poll()
    size = path.stat().st_size
    later = mean([await cpu_of_a_poll() for _ in range(POLLS)])
    weekly = (path.stat().st_size - size) / POLLS * WEEK / period

    keys, stretches = Keys(), []
    keys.start()
    watching = asyncio.create_task(longest_stretch(stretches))
    for _ in range(POLLS):
        await poll(reader)
    keys.is_over = True
    watching.cancel()
    await connection.reset()
    recording.recorder.close(world.now)

    share, frame = later / period, f"a frame, {FRAME_SECONDS * 1000:.0f} ms"
    title = f"{gpus:,} GPUs, {route}"
    rows = [
        [
            f"{title}: a poll every {period:.0f} s, CPU",
            f"{later:.2f} s, {share:.2%} of a core (the first: {first:.2f} s)",
            f"{BUDGET:.0%} of a core",
            f"{share / BUDGET:.2f}×",
        ]
    ]
    for what, seconds in (("the screen's thread", keys.longest_wait), ("the monitor's loop", max(stretches))):
        rows.append(
            [f"{title}: longest wait of {what}", f"{seconds * 1000:.0f} ms", frame, f"{seconds / FRAME_SECONDS:.1f}×"]
        )
    if route == "exporters":  # Prometheus's figures stand still here.
        rows.append([f"{title}: a week's recording, gzipped", f"{weekly / (1 << 20):.0f} MiB", "", ""])
    return rows, share <= BUDGET


def main(gpus=8000):
    # As the live screen sets them.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(5_000, 5, 10)
    nodes = [f"node-{number}" for number in range(gpus // GPUS_PER_NODE)]
    routes = (
        ("Prometheus", ServicePort("monitoring", "prometheus", "9090"), Pace().prometheus_period),
        ("exporters", "auto", period_for(len(nodes), Pace())),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        certificate = make_certificate(folder)
        is_ready, is_over = multiprocessing.Event(), multiprocessing.Event()
        servers = multiprocessing.Process(
            target=run_servers, args=(certificate, port, nodes, folder, is_ready, is_over)
        )
        servers.start()
        try:
            until(is_ready.is_set, 120)
            results = [
                asyncio.run(
                    measure(*route, nodes, connection_to(f"https://127.0.0.1:{port}", certificate, folder), folder)
                )
                for route in routes
            ]
        finally:
            is_over.set()
            servers.join()
    print_table(HEADER, [row for rows, _ in results for row in rows])
    return 0 if all(is_within_budget for _, is_within_budget in results) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
