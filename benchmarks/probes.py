"""Measuring a program from outside: its time, memory, CPU, and how soon it answers a key."""

import os
import random
import subprocess
import time
from pathlib import Path
from statistics import median

import psutil

from tests.lab.terminal import KTOP, Terminal

SIZE = (160, 48)
CURSOR = "›".encode()


def percentile_95(values):
    return sorted(values)[min(len(values) - 1, int(0.95 * len(values)))]


def seconds_to_run(*command, runs=3, statuses=(0,)):
    times = []
    for _ in range(runs):
        began = time.monotonic()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        times.append(time.monotonic() - began)
        assert done.returncode in statuses, done.stderr
    return median(times)


def memory_mib(terminal, field="VmHWM"):
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def watch_cost(terminal, seconds):
    """Percent of a core, and bytes a second to the terminal."""
    process, written = psutil.Process(terminal.process.pid), len(terminal.output)
    before = sum(process.cpu_times()[:2])
    terminal.drain(seconds)
    return 100 * (sum(process.cpu_times()[:2]) - before) / seconds, (len(terminal.output) - written) / seconds


def key_delay(terminal, key, marker):
    """Milliseconds from a key to the repaint that only it causes."""
    terminal.drain(random.uniform(0.08, 0.15))
    start, began = len(terminal.output), time.monotonic()
    terminal.send(key)
    return 1000 * (terminal.expect_bytes(marker, start) - began)


def cursor_delays(terminal, presses):
    return [key_delay(terminal, "jk"[press % 2], CURSOR) for press in range(presses)]


def start_ktop(*arguments, config_home):
    homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), os.fspath(config_home))
    return Terminal(*KTOP, *arguments, size=SIZE, env=homes)


def demo_key_delay(config_home):
    with start_ktop("--demo", config_home=config_home) as terminal:
        terminal.expect_bytes(b"OUTLOOK")
        terminal.send("1")
        terminal.drain(1)
        return percentile_95(cursor_delays(terminal, 60))


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
