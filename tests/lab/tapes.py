"""Small recordings, written line by line. Times are seconds after the world's START."""

import json

from ktop.kube.meta import rfc3339
from tests.lab.world import START


def at(seconds):
    return rfc3339(START + seconds, "milliseconds")


def pod(name, namespace="ml", gpus=1, phase="Running", **labels):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "uid": name, "creationTimestamp": at(0), "labels": labels},
        "spec": {
            "nodeName": "n",
            "restartPolicy": "Never",
            "containers": [{"name": "m", "resources": {"requests": {"nvidia.com/gpu": str(gpus)}}}],
        },
        "status": {"phase": phase, "startTime": at(0)},
    }


def pods_are(phase, **details):
    return {"kind": "pods", "state": {"phase": phase, **details}}


def tape(start, end, *events, kinds=("pods",), context="east", **header):
    """Lines as a recorder writes them. Each event is (seconds, type, object), or (seconds, "STATE", fields)."""
    lines = [(start, "HEADER", {"format": "ktop-recording", "version": 1, "context": context, "kinds": kinds} | header)]
    lines += [(start, "STATE", {"kind": kind, "state": {"phase": "synced"}}) for kind in kinds]
    lines += [(time, type, body if type == "STATE" else {"object": body}) for time, type, body in events]
    lines += [(time, "TICK", {}) for time in (*range(start + 30, end, 30), end)]
    lines.sort(key=lambda line: line[0])
    return [{"time": at(time), "type": type, **fields} for time, type, fields in lines]


def text_of(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def saved(folder, *tapes):
    """The arguments that name each as a file of its own."""
    arguments = []
    for number, lines in enumerate(tapes):
        path = folder / f"{number}.jsonl"
        path.write_text(text_of(lines), encoding="utf-8")
        arguments += ["-f", path]
    return arguments
