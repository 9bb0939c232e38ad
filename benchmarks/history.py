"""The screen's start-up with a million jobs in the history, beside that with none.

usage: python -m benchmarks.history [JOBS]

The cluster is one pod on a scripted server, so that little but ktop's own start-up is in the time.
"""

import contextlib
import json
import os
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

from benchmarks.probes import print_table, start_ktop
from ktop.monitor.learning.records import PastRun
from ktop.monitor.past.lessons import lesson_of
from ktop.sources.history.database import Database
from ktop.sources.history.entries import Span
from tests.lab.history import kubeconfig_for, record, store, store_behind
from tests.lab.tapes import pod

HEADER = ["Measure", "ktop", "Reference", "Ratio"]
RUNS = 5
RUN = PastRun("uid", "ana", "ml", "main", "train", {"cpu": 1}, 0, 0, 0, "succeeded")
SECONDS_BETWEEN_JOBS = 5


class OnePod(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.send_response(200)
        self.end_headers()
        if "watch=" in query:
            self.rfile.read(1)  # Until ktop hangs up.
        elif path == "/apis":
            self.wfile.write(b'{"kind": "APIGroupDiscoveryList", "items": []}')
        else:
            items = [pod("still-running")] if path.endswith("/pods") else []
            self.wfile.write(
                json.dumps({"kind": "List", "metadata": {"resourceVersion": "1"}, "items": items}).encode()
            )

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(404)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), OnePod) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def fill(path, jobs):
    """Far past the limit on size, by copying one row in SQL."""
    now = time.time()
    store(path, record("kept-job", now), spans=[Span(now - jobs * SECONDS_BETWEEN_JOBS, now)], now=now)
    with Database(path).writing() as connection:
        connection.execute(
            """WITH RECURSIVE numbers(n) AS (SELECT ? UNION ALL SELECT n - 1 FROM numbers WHERE n > 1)
            INSERT INTO jobs SELECT uid || n, namespace, name || n, user, time - n * ?, 0,
                replace(body, 'kept-job', 'kept-job' || n) FROM numbers, jobs""",
            (jobs - 1, SECONDS_BETWEEN_JOBS),
        )
        connection.execute(
            """INSERT INTO lessons SELECT 'run', uid, time, json_set(?, '$.uid', uid, '$.family', 'f' || (rowid % 50),
                '$.submitted', time - 90, '$.started', time - 60, '$.finished', time) FROM jobs""",
            [lesson_of(RUN).body],
        )


def seconds_to_start(kubeconfig, home):
    """Until the jobs are on screen, and until the history view has what it has."""
    with start_ktop("--kubeconfig", kubeconfig, config_home=home) as terminal:
        started = terminal.expect_bytes(b"still-running") - terminal.began
        terminal.send("H")
        expected = b"kept-job" if home.name == "full" else b"No job is known"
        return started, terminal.expect_bytes(expected) - terminal.began


def history_rows(jobs=1_000_000):
    with tempfile.TemporaryDirectory() as scratch, serving() as server:
        kubeconfig = kubeconfig_for(server, Path(scratch))
        full, empty = Path(scratch) / "full", Path(scratch) / "empty"
        os.environ["XDG_STATE_HOME"] = str(full)
        fill(store_behind(kubeconfig), jobs)
        # Turn about, so that both meet the same load on the machine.
        runs = [(seconds_to_start(kubeconfig, full), seconds_to_start(kubeconfig, empty)) for _ in range(RUNS)]
    for index, measure in enumerate(("Start-up", "Start-up and `H`")):
        with_jobs = median(full_run[index] for full_run, _ in runs)
        without = median(empty_run[index] for _, empty_run in runs)
        yield [
            f"{measure} with {jobs:,} jobs in the history",
            f"{with_jobs:.2f} s",
            f"with none {without:.2f} s",
            f"{with_jobs / without:.2f}×",
        ]


if __name__ == "__main__":
    print_table(HEADER, list(history_rows(*map(int, sys.argv[1:]))))
