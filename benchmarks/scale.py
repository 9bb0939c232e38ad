"""ktop on a 30,000-pod cluster, beside a bare download, kubectl and k9s in the same run.

usage: python -m benchmarks.scale [FOLDER]     (a folder keeps the filled cluster for the next run)
"""

import asyncio
import compileall
import contextlib
import itertools
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from benchmarks import big_cluster, shapes
from benchmarks.probes import (
    CURSOR,
    SIZE,
    cursor_delays,
    demo_key_delay,
    key_delay,
    memory_mib,
    percentile_95,
    print_table,
    seconds_to_run,
    start_ktop,
    watch_cost,
)
from tests.lab.plane import Plane
from tests.lab.terminal import KTOP, Terminal

HEADER = ["Measure", "ktop", "Reference", "Ratio", "Target", ""]
CHURN_RATE = 200
WINDOW = 20


@contextlib.contextmanager
def churning(plane, figures):
    stop, done = threading.Event(), []
    thread = threading.Thread(target=lambda: asyncio.run(big_cluster.churn(plane, CHURN_RATE, stop, done)))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    figures["rate"] = len(done) / (done[-1] - done[0])


def change_delays(plane, terminal):
    """Both programs show a container's waiting reason, so that is what changes."""
    delays = []
    for letter in itertools.islice(itertools.cycle("QWYVX"), 10):
        terminal.drain(random.uniform(0.2, 0.7))
        start, reason = len(terminal.output), letter * 6
        status = big_cluster.container_status(state={"waiting": {"reason": reason}})
        plane.call("PATCH", "/api/v1/namespaces/team-000/pods/train-00-0/status", {"status": status})
        began = time.monotonic()
        delays.append(1000 * (terminal.expect_bytes(reason.encode(), start) - began))
    plane.call(
        "PATCH", "/api/v1/namespaces/team-000/pods/train-00-0/status", {"status": big_cluster.container_status()}
    )
    return delays


def compile_ktop():
    """As an installer does. Where Python may not write bytecode, a checkout is otherwise compiled at every start."""
    compileall.compile_dir(Path(__file__).parents[1] / "ktop", quiet=1)


def load_ktop(kubeconfig, home, press_keys):
    """Starts it, and presses keys from when the bars appear until the verdicts do."""
    terminal = start_ktop("--kubeconfig", kubeconfig, config_home=home)
    terminal.expect_bytes("■".encode())
    start = len(terminal.output)
    terminal.send("j")
    figures, keys = {"bars": terminal.expect_bytes(CURSOR, start) - terminal.began}, []
    terminal.send("k")
    while press_keys and b"OUTLOOK" not in terminal.output:
        keys += cursor_delays(terminal, 2)
    figures["whole"] = terminal.expect_bytes(b"OUTLOOK", seconds=120) - terminal.began
    return terminal, figures | {"memory": memory_mib(terminal), "keys": keys}


def measure_loading(plane):
    """Turn about, so that both meet the same server."""
    bare, loads = [], []
    for _ in range(3):
        bare.append(seconds_to_run(sys.executable, "-m", "benchmarks.download", plane.kubeconfig(), runs=1))
        terminal, figures = load_ktop(plane.kubeconfig("watcher"), plane.folder, press_keys=False)
        with terminal:
            loads.append(figures)
    return {"bare": median(bare)} | {name: median(load[name] for load in loads) for name in ("bars", "whole", "memory")}


def purpose_of(request):
    address = urlsplit(request["requestURI"])
    if request["verb"] == "watch":
        return "watches"
    if address.path == "/apis":
        return "discovery"
    return "lists" if request["verb"] == "list" else "others"


def measure_ktop(plane):
    earlier = len(plane.audited("watcher"))
    terminal, figures = load_ktop(plane.kubeconfig("watcher"), plane.folder, press_keys=True)
    with terminal:
        figures = {"keys_loading": percentile_95(figures["keys"])}
        terminal.send("1gjj")
        terminal.drain(5)
        before = len(plane.audited("watcher"))
        opening = plane.audited("watcher")[earlier:before]
        figures["opening"] = Counter(map(purpose_of, opening))
        figures["idle_cpu"], figures["idle_bytes"] = watch_cost(terminal, 2 * WINDOW)
        idle = Counter(map(purpose_of, plane.audited("watcher")[before:]))
        figures["requests"], figures["polls"] = idle["lists"] + idle["others"], idle["watches"] + idle["discovery"]
        with churning(plane, figures):
            terminal.drain(2)
            figures["churn_cpu"], _ = watch_cost(terminal, WINDOW)
            figures["keys_churn"] = percentile_95(cursor_delays(terminal, 60))
        terminal.send("gjj2")
        figures["change"] = percentile_95(change_delays(plane, terminal))
        figures["session"] = Counter(map(purpose_of, plane.audited("watcher")[earlier:]))
        figures["minutes"] = (time.monotonic() - terminal.began) / 60
        return figures | {"peak": memory_mib(terminal)}


def measure_k9s(plane):
    home = plane.folder / "k9s"
    home.mkdir(exist_ok=True)
    (home / "config.yaml").write_text("k9s:\n  skipLatestRevCheck: true\n  ui:\n    splashless: true\n")
    command = "k9s", "--kubeconfig", plane.kubeconfig(), "-A", "-c", "pods", "--readonly", "--logFile", home / "log"

    def echo_delay(terminal):
        """A letter typed at its prompt: the cheapest key it has."""
        delay = key_delay(terminal, "Z", b"Z")
        terminal.send("\x7f")
        return delay

    environment = {"K9S_CONFIG_DIR": str(home), "HOME": str(home)}
    with Terminal(*command, size=SIZE, env=environment) as terminal:
        terminal.expect_bytes(b"Context", seconds=60)
        terminal.send(":")
        keys = [echo_delay(terminal)]
        while b"train-00-0" not in terminal.output:
            keys.append(echo_delay(terminal))
        figures = {"whole": time.monotonic() - terminal.began, "keys_loading": percentile_95(keys)}
        terminal.drain(8)
        figures["idle_cpu"], figures["idle_bytes"] = watch_cost(terminal, WINDOW)
        with churning(plane, figures):
            terminal.drain(2)
            figures["churn_cpu"], _ = watch_cost(terminal, WINDOW)
            figures["keys_churn"] = percentile_95([echo_delay(terminal) for _ in range(30)])
        figures["change"] = percentile_95(change_delays(plane, terminal))
        return figures | {"peak": memory_mib(terminal)}


def row(measure, figure, unit, peer, reference, target):
    verdict = "met" if figure <= target * reference else "**missed**"
    return [
        measure,
        f"{figure:,.1f} {unit}",
        f"{peer} {reference:,.1f} {unit}",
        f"{figure / reference:.2f}×",
        f"{target}×",
        verdict,
    ]


def rows(plane, tenth):
    load, ktop, k9s = measure_loading(plane), measure_ktop(plane), measure_k9s(plane)
    bare, config = load["bare"], ("--kubeconfig", plane.kubeconfig())
    kubectl = seconds_to_run("kubectl", *config, f"--cache-dir={plane.folder}/cache", "get", "pods", "-A", runs=1)
    why = seconds_to_run(*KTOP, "why", "-n", "team-007", "job/train-40", *config)
    wait = seconds_to_run(*KTOP, "wait", "-n", "team-007", "job/train-40", "--timeout=0", *config, statuses=(5,))
    demo = demo_key_delay(plane.folder)

    yield row("Bars on screen, keys answering", load["bars"], "s", "bare download", bare, 0.25)
    for peer, reference, target in (("bare download", bare, 1.25), ("k9s", k9s["whole"], 1), ("kubectl", kubectl, 1)):
        yield row("Whole picture", load["whole"], "s", peer, reference, target)
    yield row("Peak memory", ktop["peak"], "MiB", "k9s", k9s["peak"], 0.5)
    yield row("Peak memory", ktop["peak"], "MiB", "limit", 220, 1)
    yield row("CPU while nothing changes", ktop["idle_cpu"], "%", "k9s", k9s["idle_cpu"], 0.5)
    yield row("CPU while nothing changes", ktop["idle_cpu"], "%", "limit", 1, 1)
    yield row(
        f"CPU at {ktop['rate']:.0f} pod changes a second",
        ktop["churn_cpu"],
        "%",
        f"k9s (at {k9s['rate']:.0f})",
        k9s["churn_cpu"],
        1,
    )
    for phase, name in (("keys_loading", "during load"), ("keys_churn", "under churn")):
        yield row(f"Key to repaint {name}, p95", ktop[phase], "ms", "k9s", k9s[phase], 1)
        yield row(f"Key to repaint {name}, p95", ktop[phase], "ms", "the demo", demo, 2)
    yield row("Change to screen, p95", ktop["change"], "ms", "k9s", k9s["change"], 0.25)
    yield row("Output while nothing changes", ktop["idle_bytes"], "B/s", "limit", 200, 1)
    allowed = f"{ktop['polls']} renewals and discovery polls"
    yield [
        f"Other API requests in {2 * WINDOW} s",
        str(ktop["requests"]),
        allowed,
        "",
        "0",
        "**missed**" if ktop["requests"] else "met",
    ]
    for name, counts in (("to open", ktop["opening"]), (f"in all of {ktop['minutes']:.1f} minutes", ktop["session"])):
        by_purpose = ", ".join(f"{purpose} {count}" for purpose, count in counts.most_common())
        yield [f"API requests {name}, with the search for GPU metrics", str(counts.total()), by_purpose, "", "", ""]
    yield row("`ktop why`", why, "s", "bare download", bare, 0.25)
    yield row("`ktop wait`, to its first answer", wait, "s", "bare download", bare, 0.25)
    yield row("Ten times the cluster: time", load["whole"], "s", "a tenth", tenth["whole"], 11)
    yield row("Ten times the cluster: memory", load["memory"], "MiB", "a tenth", tenth["memory"], 11)


def main(folder):
    compile_ktop()
    with tempfile.TemporaryDirectory() as scratch, Plane(scratch, controllers=False) as plane:
        asyncio.run(big_cluster.fill(plane, big_cluster.QUEUES // 10))
        tenth = measure_loading(plane)
    is_filled = (folder / "etcd").exists()
    with Plane(folder, controllers=False) as plane:
        if not is_filled:
            asyncio.run(big_cluster.fill(plane, big_cluster.QUEUES))
        time.sleep(20)  # the server is still digesting
        print_table(HEADER, rows(plane, tenth))
    print()
    shapes.main()


if __name__ == "__main__":
    if not shutil.which("k9s"):
        sys.exit("k9s is not on PATH. See docs/performance.md.")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
