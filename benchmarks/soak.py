"""Jobs come and go, with a fault every 30 seconds, while the real ktop runs in a pty and records.

usage: python -m benchmarks.soak [MINUTES]     (more than 5; the default is 20)
"""

import asyncio
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from aiohttp import web

from benchmarks.probes import memory_mib, start_ktop
from ktop.monitor.replay import FileSession
from ktop.sources.documents import InputFile
from ktop.sources.files import Files
from ktop.sources.recording import lines
from tests.lab import manifests as m
from tests.lab.plane import Plane
from tests.lab.proxy import EXPIRED, HALF_A_LINE, FaultyProxy
from tests.lab.screen import differences_from_a_fresh_list
from tests.lab.world import SETUP

FAULT_EVERY = 30
BASELINE_MINUTE = 5
USER = "user0"


def job(number):
    """Its container is named after it, as `kubectl create job` does, so no two jobs share a pod spec."""
    name = f"sweep{number % 7}x-{number}"
    made = m.job("soak", name, labels={"user": f"user{number % 5}"})
    made["spec"]["template"]["spec"]["containers"] = [m.container({"cpu": 1}, name=name)]
    return made


def come_and_go(plane, stopping):
    jobs, number = deque(), 0
    while not stopping:
        number += 1
        try:
            jobs.append(plane.create(job(number)))
            if len(jobs) > 6:
                plane.finish(jobs[-7])
            if len(jobs) > 25:
                plane.delete(jobs.popleft())
        except (AssertionError, OSError):
            pass  # the server is being restarted
        time.sleep(1)
    return number


async def break_things(plane, proxy, seconds):
    async def refuse(status):
        proxy.interfere = lambda request: web.Response(status=status, headers={"Retry-After": "2"})
        await proxy.end_watches()
        await asyncio.sleep(6)
        proxy.interfere = lambda request: None

    async def restart():
        plane.kill("kube-apiserver")
        plane.spawn("kube-apiserver")
        await asyncio.to_thread(plane.wait_until_ready)

    async def go_silent():
        proxy.go_silent()

    faults = [
        go_silent,
        restart,
        lambda: proxy.end_watches(EXPIRED),
        lambda: refuse(429),
        lambda: proxy.end_watches(HALF_A_LINE),
        lambda: refuse(503),
    ]
    began, count = time.monotonic(), int(seconds / FAULT_EVERY)
    for number in range(1, count):
        await asyncio.sleep(began + number * FAULT_EVERY - time.monotonic())
        await faults[(number - count) % len(faults)]()
    await asyncio.sleep(began + seconds - time.monotonic())
    return count - 1


def dropped_kinds(recording):
    """A fault may make a kind stale, but never forbidden, absent or loading."""
    read, dropped = set(), set()
    for line in lines(InputFile(str(recording))):
        if line.state and line.state.phase == "synced":
            read.add(line.kind)
        elif line.state and line.state.phase != "stale" and line.kind in read:
            dropped.add(line.kind)
    return dropped


async def main(minutes, folder):
    with Plane(folder) as plane:
        plane.create(m.node("big", {"cpu": 64}), m.namespace("soak"), m.quota("soak", {"cpu": 5}))
        # Not a superuser, whom a restarting server lets in sooner than anyone else.
        plane.create(*m.role(USER, [("*", "*", "get list watch")]))
        async with FaultyProxy(plane) as proxy:
            with start_ktop(
                "--kubeconfig",
                plane.kubeconfig(USER, server=proxy.url),
                "--record",
                folder / "soak.jsonl",
                config_home=folder,
            ) as terminal:
                stopping, memory = [], {}
                churn = asyncio.create_task(asyncio.to_thread(come_and_go, plane, stopping))
                faults = asyncio.create_task(break_things(plane, proxy, minutes * 60))
                while not faults.done():
                    await asyncio.to_thread(terminal.drain, 1)
                    assert terminal.process.poll() is None, terminal.screen
                    terminal.output.clear()
                    at_the_end = memory_mib(terminal, "VmRSS")
                    memory.setdefault(int(time.monotonic() - terminal.began) // 60, at_the_end)
                stopping.append(True)
                jobs = await churn
                plane.kill("kube-controller-manager")
                await asyncio.to_thread(terminal.drain, 10)
                # The recording is every change that the running ktop took in, so replaying it gives that ktop's store.
                replayed = FileSession(SETUP, Files([str(folder / "soak.jsonl")], SETUP.decoder))
                replayed.advance(float("inf"))
                replayed.publish()
                differing = await differences_from_a_fresh_list(replayed, plane.kubeconfig(), seconds=0)
    dropped = dropped_kinds(folder / "soak.jsonl")
    growth = at_the_end / memory[BASELINE_MINUTE] - 1
    print(f"{minutes:g} minutes, {jobs} jobs, {faults.result()} faults, no crash")
    print(f"differences from a fresh list: {len(differing)} {differing[:5] or ''}")
    print(f"kinds that were dropped from the picture: {len(dropped)} {sorted(dropped)[:5] or ''}")
    print("MiB by minute:", ", ".join(f"{minute}: {mib:.1f}" for minute, mib in memory.items() if minute))
    print(f"memory at the end: {at_the_end:.1f} MiB, {growth:+.1%} on minute {BASELINE_MINUTE}")
    return bool(differing or dropped) or growth > 0.1


if __name__ == "__main__":
    if (length := float(sys.argv[1]) if sys.argv[1:] else 20) <= BASELINE_MINUTE:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(main(length, Path(scratch))))
