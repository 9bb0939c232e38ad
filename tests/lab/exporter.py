"""Serves on loopback what dcgm-exporter and AMD's exporter serve, for cards that do not exist."""

import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLANK = 9223372036854775794
"""DCGM's value for "not supported"."""
_MEBIBYTES = 81920
# The default set has about twenty metrics, of which ktop wants four.
_OTHER_METRICS = [f"DCGM_FI_DEV_OTHER_{number}" for number in range(16)]


@dataclass
class Card:
    number: int
    pod: str = ""
    """NAMESPACE/NAME of its holder."""
    busy: float = 0
    """In percent."""
    memory: float = 0.5
    labels: dict = field(default_factory=dict)
    """Added to the usual ones, such as GPU_I_ID."""
    maker: str = "nvidia"
    """Or `amd`, or `legacy` for NVIDIA's old names of labels."""
    past: tuple = ()
    """(seconds ago, busy) for each earlier sample, oldest first."""


def spell(from_ago, to_ago, busy):
    """A sample a minute."""
    return tuple((ago, busy) for ago in range(from_ago, to_ago, -60))


def _labels(node, card):
    namespace, _, pod = card.pod.partition("/")
    if card.maker == "amd":
        device = {"gpu_id": card.number, "card_model": "MI300X", "serial_number": f"{node}-serial", "hostname": node}
    else:
        device = {
            "gpu": card.number,
            "UUID": f"GPU-{node}-{card.number:04}-8d2f-4b6e-9c1a",
            "pci_bus_id": f"00000000:{card.number:02}:00.0",
            "device": f"nvidia{card.number}",
            "modelName": "NVIDIA A100-SXM4-80GB",
            "Hostname": node,
            "DCGM_FI_DRIVER_VERSION": "550.90.07",
        }
    if card.maker == "legacy":
        holder = {"container_name": "main", "pod_namespace": namespace, "pod_name": pod}
    else:
        holder = {"container": "main", "namespace": namespace, "pod": pod}
    labels = device | (holder if pod else {}) | card.labels
    return ",".join(f'{name}="{value}"' for name, value in labels.items())


def _activity(card, busy):
    if card.maker == "amd":
        return {"amd_gpu_gfx_activity": busy}
    # On a MIG instance, some versions report a GPU_UTIL that is always 0.
    return {
        "DCGM_FI_DEV_GPU_UTIL": 0 if "GPU_I_ID" in card.labels else busy,
        "DCGM_FI_PROF_GR_ENGINE_ACTIVE": busy / 100,
    }


def _others(card):
    used = BLANK if card.memory == BLANK else round(card.memory * _MEBIBYTES)
    if card.maker == "amd":
        return {"amd_gpu_used_vram": used, "amd_gpu_total_vram": _MEBIBYTES}
    free = BLANK if card.memory == BLANK else _MEBIBYTES - used
    return {"DCGM_FI_DEV_FB_USED": used, "DCGM_FI_DEV_FB_FREE": free} | dict.fromkeys(_OTHER_METRICS, 1410)


def page_of(node, cards, past_before=None):
    """With `past_before`, which is a time, each card's past comes first, with timestamps."""
    samples = {}
    for card in cards:
        labels = _labels(node, card)
        for ago, busy in card.past if past_before else ():
            for name, value in _activity(card, busy).items():
                samples.setdefault(name, []).append(f"{name}{{{labels}}} {value} {round((past_before - ago) * 1000)}")
        for name, value in (_activity(card, card.busy) | _others(card)).items():
            samples.setdefault(name, []).append(f"{name}{{{labels}}} {value}")
    families = ([f"# HELP {name} A figure.", f"# TYPE {name} gauge", *lines] for name, lines in samples.items())
    return "".join(f"{line}\n" for family in families for line in family).encode()


class Exporter:
    """That of one node. Change `cards` and `status` at any time."""

    def __init__(self, node, *cards):
        self.node = node
        self.cards = list(cards)
        self.status = 200
        self.began = time.time()
        self.serves_the_past = any(card.past for card in cards)
        self.headers_seen = set()
        exporter = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                exporter.headers_seen.update(name.lower() for name in self.headers)
                page = page_of(node, exporter.cards, exporter.began if exporter.serves_the_past else None)
                self.send_response(exporter.status)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.send_header("Content-Length", str(len(page)))
                self.end_headers()
                self.wfile.write(page)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/metrics"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
