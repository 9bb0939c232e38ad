"""A real Prometheus on loopback that scrapes test exporters."""

import json
import subprocess
from pathlib import Path

import requests

from tests.lab.plane import free_port, until


def scrape_job(exporter, name="", honor_labels=False, **target_labels):
    """As a ServiceMonitor does, it labels each sample with the exporter's own pod."""
    labels = {"namespace": "gpu-operator", "pod": f"exporter-{exporter.node}", **target_labels}
    target = {"targets": [f"127.0.0.1:{exporter.port}"], "labels": labels}
    return {"job_name": name or exporter.node, "honor_labels": honor_labels, "static_configs": [target]}


class Prometheus:
    def __init__(self, folder, *jobs, scrape_seconds=1):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._config = {"global": {"scrape_interval": f"{scrape_seconds}s"}, "scrape_configs": jobs}
        self._process = None

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "config.yaml").write_text(json.dumps(self._config))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [
            "prometheus",
            f"--config.file={self.folder}/config.yaml",
            f"--storage.tsdb.path={self.folder}/data",
            f"--web.listen-address=127.0.0.1:{self.port}",
            # It takes samples that are up to half a block old, which is how an exporter gives it a past.
            "--storage.tsdb.min-block-duration=96h",
            "--storage.tsdb.max-block-duration=96h",
        ]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def query(self, text):
        with requests.Session() as http:
            http.trust_env = False
            reply = http.get(f"{self.url}/api/v1/query", params={"query": text}, timeout=60)
        reply.raise_for_status()
        return reply.json()["data"]["result"]

    def wait_for_scrapes(self, *exporters):
        """Until it has the past and the present of each."""
        jobs = len(self._config["scrape_configs"])
        until(lambda: len(self.query("up == 1")) == jobs)
        for exporter in exporters:
            exporter.serves_the_past = False
