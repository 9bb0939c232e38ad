"""ktop on the largest cluster that Kubernetes supports, beside a fifth of it. The server is scripted.

The whole has 1,000 queues, 5,000 nodes, 150,000 pods, and 50,000 Jobs and Workloads of which half wait.

usage: python -m benchmarks.largest
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.big_cluster import QUEUES
from benchmarks.probes import cursor_delays, memory_mib, percentile_95, print_table
from benchmarks.scale import HEADER, compile_ktop, load_ktop, row
from tests.lab.plane import until

# Long enough for the first estimates and remedies.
SECONDS_OPEN = 25


@contextlib.contextmanager
def serving(queues):
    """Yields a kubeconfig."""
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = Path(folder) / "kubeconfig"
        server = subprocess.Popen([sys.executable, "-m", "benchmarks.scripted_cluster", str(queues), folder])
        try:
            until(kubeconfig.exists, 120)
            yield kubeconfig
        finally:
            server.kill()
            server.wait()


def seconds_to_load(kubeconfig):
    with tempfile.TemporaryDirectory() as home:
        terminal, figures = load_ktop(kubeconfig, home, press_keys=False)
        with terminal:
            return figures["whole"]


def measure_in_use(kubeconfig):
    with tempfile.TemporaryDirectory() as home:
        terminal, figures = load_ktop(kubeconfig, home, press_keys=True)
        with terminal:
            terminal.send("1g2g")
            terminal.drain(1)
            keys, end = [], time.monotonic() + SECONDS_OPEN
            while time.monotonic() < end:
                keys += cursor_delays(terminal, 2)
            return {
                "keys_loading": percentile_95(figures["keys"]),
                "keys_loaded": percentile_95(keys),
                "peak": memory_mib(terminal),
            }


def measure(queues, loads):
    with serving(queues) as kubeconfig:
        return {"whole": median(seconds_to_load(kubeconfig) for _ in range(loads))} | measure_in_use(kubeconfig)


def rows(fifth, whole):
    peer = "30,000 pods"
    yield row("Whole picture, 150,000 pods", whole["whole"], "s", peer, fifth["whole"], 5.5)
    yield row("Peak memory, 150,000 pods", whole["peak"], "MiB", "limit", 700, 1)
    yield row("Peak memory, 30,000 pods", fifth["peak"], "MiB", "limit", 220, 1)
    for phase, name in (("keys_loading", "during load"), ("keys_loaded", "in the list of all jobs")):
        yield row(f"Key to repaint {name}, p95", whole[phase], "ms", peer, fifth[phase], 1)


if __name__ == "__main__":
    compile_ktop()
    print_table(HEADER, rows(measure(QUEUES, loads=3), measure(5 * QUEUES, loads=1)))
