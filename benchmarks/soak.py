"""The real ktop in a pty, with history, GPU use and a recording, while jobs come and go and things break.

usage: python -m benchmarks.soak [MINUTES [FOLDER]]     (at least 6; the default is 60)

FOLDER must be new or empty. It is kept, and has a `kubeconfig` with which to watch the same cluster.
"""

import asyncio
import contextlib
import itertools
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import linear_regression
from typing import NamedTuple

import msgspec
import psutil
from aiohttp import web

from benchmarks.probes import memory_mib, print_table, start_ktop
from benchmarks.soak_jobs import NAMESPACE, NODE, Jobs, SteadyPlane
from ktop.kube.gpu_metrics import GPU_SOURCE, POD_GPUS
from ktop.monitor.past.lessons import read_lessons
from ktop.monitor.replay import FileSession
from ktop.sources.connection import Timing
from ktop.sources.documents import InputFile
from ktop.sources.files import Files
from ktop.sources.history.database import Database
from ktop.sources.recording import lines
from tests.lab import manifests as m
from tests.lab.exporter import Exporter
from tests.lab.history import stored
from tests.lab.proxy import EXPIRED, HALF_A_LINE, FaultyProxy
from tests.lab.screen import contents, live_session
from tests.lab.world import SETUP

HEADER = ["Measure", "Figure", "Target", ""]
USER = "user0"
SHORTEST_MINUTES = 6
FAULT_EVERY = 30
# An outage is long enough for the figures to go stale, and ktop then backs off for two more minutes.
FIRST_OUTAGE, OUTAGE_EVERY, OUTAGE_SECONDS, SECONDS_TO_RECOVER = 45, 900, 180, 130
KEYS_EVERY = 4
ESCAPE = "\x1b"
# Each group leaves the screen on the overview's jobs. The first is a look at the job that never fits.
TOURS = [
    ["2/huge\r", "g", "d", ESCAPE, ESCAPE],
    ["2gj", "jj", "G", "g"],
    *(["2gj", key, "jj", ESCAPE] for key in "paHoudiye?t"),
]
# In MiB a minute over the last third. One step of the allocator's, of 1 MiB, reads as up to 0.075 in an hour's run.
MOST_SLOPE = 0.1
MOST_OF_THE_FIRST_SLOPE = 0.2
# Loading and first use of each page are left out, since they would flatter the comparison.
WARM_UP_MINUTES = 4
REMEDY = re.compile(rb"(then|:) starts (now|in its turn)")


class Check(NamedTuple):
    measure: str
    figure: object
    target: str
    is_met: bool


def none_of(measure, found):
    examples = f" {sorted(map(str, found))[:3]}" if found else ""
    return Check(measure, f"{len(found)}{examples}", "0", not found)


def some_of(measure, count):
    return Check(measure, count, "some", count > 0)


async def break_things(plane, proxy, seconds, done):
    async def refuse(status):
        proxy.interfere = lambda request: web.Response(status=status, headers={"Retry-After": "2"})
        await proxy.end_watches()
        await asyncio.sleep(6)
        proxy.interfere = lambda request: None

    async def restart():
        for _ in range(3):
            await asyncio.to_thread(plane.kill, "kube-apiserver")
            plane.spawn("kube-apiserver")
            with contextlib.suppress(AssertionError):  # On a busy machine it may give up on etcd, and exit.
                return await asyncio.to_thread(plane.wait_until_ready)
        sys.exit(f"The API server does not come back. See {plane.folder}/kube-apiserver.log.")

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
        done["faults"] += 1
        proxy.requests.clear()


async def break_the_exporter(exporter, seconds, done):
    began = time.monotonic()
    for start in range(FIRST_OUTAGE, int(seconds) - OUTAGE_SECONDS - SECONDS_TO_RECOVER, OUTAGE_EVERY):
        await asyncio.sleep(began + start - time.monotonic())
        exporter.status = 503
        await asyncio.sleep(OUTAGE_SECONDS)
        exporter.status = 200
        done["outages"] += 1


async def press_keys(terminal, done):
    await asyncio.sleep(20)
    for keys in itertools.cycle(itertools.chain.from_iterable(TOURS)):
        terminal.send(keys)
        done["keys"] += len(keys)
        await asyncio.sleep(KEYS_EVERY)


async def read_the_screen(terminal, seconds, done):
    await asyncio.to_thread(terminal.drain, seconds)
    if terminal.process.poll() is not None:
        sys.exit(f"ktop exited with {terminal.process.returncode}:\n{terminal.output[-3000:].decode(errors='replace')}")
    done["remedies"] += bool(REMEDY.search(terminal.output))
    terminal.output.clear()


async def watch_memory(terminal, minutes, jobs, done):
    """Returns the minute and the MiB of each second."""
    process, began, samples = psutil.Process(terminal.process.pid), time.monotonic(), []
    for minute in range(1, minutes + 1):
        cpu_before = sum(process.cpu_times()[:2])
        while time.monotonic() < began + 60 * minute:
            await read_the_screen(terminal, 1, done)
            samples.append(((time.monotonic() - began) / 60, memory_mib(terminal, "VmRSS")))
        print(
            f"minute {minute}: {samples[-1][1]:.2f} MiB, {(sum(process.cpu_times()[:2]) - cpu_before) / 60:.0%} of a "
            f"core, {process.num_fds()} files, {process.num_threads()} threads; {jobs.submitted} jobs, "
            f"{len(jobs.told_to_finish)} finished, {done['faults']} faults, {done['keys']} keys",
            flush=True,
        )
    return samples


def memory_checks(samples):
    def slope(start, end):
        return linear_regression(*zip(*(each for each in samples if start <= each[0] <= end), strict=True)).slope

    end, at_the_end = samples[-1]
    first, last = slope(min(WARM_UP_MINUTES, end / 6), end / 3), slope(end * 2 / 3, end)
    # If the first third was level already, there is nothing to fall from.
    has_fallen = last <= MOST_OF_THE_FIRST_SLOPE * first or first <= MOST_SLOPE
    return [
        Check(
            f"Growth in the last third, to {at_the_end:.1f} MiB",
            f"{last:.3f} MiB a minute",
            f"at most {MOST_SLOPE}",
            last <= MOST_SLOPE,
        ),
        Check(
            f"The same, against {first:.3f} MiB a minute in the first third",
            f"{last / first:.2f}×" if first > 0 else "",
            f"at most {MOST_OF_THE_FIRST_SLOPE}×",
            has_fallen,
        ),
    ]


async def fresh_list(plane):
    session = live_session(plane.kubeconfig(), Timing())
    await session.connect()
    await session.once()
    return contents(session)


async def list_at_rest(plane, terminal, recording, copy, done):
    """Events go on expiring, so the recording is copied between two lists that agree."""
    before = await fresh_list(plane)
    while True:
        await read_the_screen(terminal, 5, done)
        shutil.copy(recording, copy)
        after = await fresh_list(plane)
        if after == before:
            return after
        before = after


def differences(recording, listed):
    """The recording is every change that the running ktop took in, so replaying it gives that ktop's store."""
    replayed = FileSession(SETUP, Files([str(recording)], SETUP.decoder))
    replayed.advance(float("inf"))
    replayed.publish()
    ours = contents(replayed)
    return [key for key in ours | listed if ours.get(key) != listed.get(key)] + replayed.picture.kinds_in("stale")


def recording_checks(recording, outages):
    """A fault may make a kind stale, but never forbidden, absent or loading."""
    read, dropped, samples, phases = set(), set(), 0, []
    for line in lines(InputFile(str(recording))):
        if line.state and line.state.phase == "synced":
            read.add(line.kind)
        elif line.state and line.state.phase != "stale" and line.kind in read:
            dropped.add(line.kind)
        elif line.type in ("ADDED", "MODIFIED"):
            body = msgspec.json.decode(line.object)
            samples += body["kind"] == POD_GPUS.name
            if body["kind"] == GPU_SOURCE.name:
                phases.append(body["status"]["phase"])
    recoveries = sum(pair == ("stale", "reading") for pair in itertools.pairwise(phases))
    return [
        none_of("Kinds that a fault dropped from the picture", dropped),
        some_of("Samples of a pod's GPUs", samples),
        Check("Exporter outages shown as stale, then read again", recoveries, str(outages), recoveries == outages),
    ]


def history_checks(store, jobs):
    records = stored(store)
    succeeded = {name for name, record in records.items() if record.fate == "succeeded"}
    runs, estimates = read_lessons(Database(store))
    return [
        some_of("Jobs that completed", len(jobs.completed)),
        none_of("Of those, not in the history as succeeded", jobs.completed - succeeded),
        none_of("In the history as succeeded, though never finished", succeeded - jobs.told_to_finish),
        some_of("Ended jobs with their GPU use", sum(bool(record.gpu_use) for record in records.values())),
        some_of("Runs that a new ktop would learn from", len(runs)),
        some_of("Estimates kept", len(estimates)),
    ]


async def main(minutes, folder):
    recording, copy, done = folder / "soak.jsonl", folder / "at-rest.jsonl", Counter()
    with SteadyPlane(folder) as plane, Exporter(NODE) as exporter:
        jobs = Jobs(plane, exporter)
        # Not a superuser, whom a restarting server lets in sooner than anyone else.
        plane.create(*m.role(USER, [("*", "*", "get list watch")]))
        shutil.copy(plane.kubeconfig(USER, NAMESPACE), folder / "kubeconfig")
        print(f"to watch: ktop --kubeconfig {folder}/kubeconfig --gpu-metrics {exporter.url}", flush=True)
        async with FaultyProxy(plane) as proxy:
            flags = "--kubeconfig", plane.kubeconfig(USER, server=proxy.url), "--gpu-metrics", exporter.url
            with start_ktop(*flags, "--record", recording, config_home=folder) as terminal:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(asyncio.to_thread(jobs.come_and_go))
                    tasks.create_task(break_things(plane, proxy, minutes * 60, done))
                    tasks.create_task(break_the_exporter(exporter, minutes * 60, done))
                    keys = tasks.create_task(press_keys(terminal, done))
                    try:
                        samples = await watch_memory(terminal, minutes, jobs, done)
                    finally:
                        jobs.is_stopping = True
                        keys.cancel()
                    print_table(HEADER, rows_of(memory_checks(samples)))
                plane.kill("kube-controller-manager")
                await read_the_screen(terminal, min(40, minutes), done)
                listed = await list_at_rest(plane, terminal, recording, copy, done)
                jobs.note_those_left()
                terminal.send("\x03")
                status = await asyncio.to_thread(terminal.exit_status, 30)
    [store] = folder.glob("ktop/history/*.sqlite")
    checks = [
        Check("Exit status after ctrl+c", status, "0", status == 0),
        none_of("Differences from a fresh list", differences(copy, listed)),
        *recording_checks(recording, done["outages"]),
        *history_checks(store, jobs),
        some_of("Repaints with a remedy", done["remedies"]),
        *memory_checks(samples),
    ]
    print(f"\n{minutes} minutes, {jobs.submitted} jobs, {done['faults']} faults, {done['keys']} keys, no crash")
    print_table(HEADER, rows_of(checks))
    return 0 if all(check.is_met for check in checks) else 1


def rows_of(checks):
    return [[each.measure, str(each.figure), each.target, "met" if each.is_met else "MISSED"] for each in checks]


def run(minutes="60", folder=None):
    if not minutes.isdecimal() or int(minutes) < SHORTEST_MINUTES or (folder and any(Path(folder).glob("*"))):
        return __doc__
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as place:
        return asyncio.run(main(int(minutes), Path(place).absolute()))


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:3]))
