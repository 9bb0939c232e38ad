"""Stores to test with, and a keeper that watches a cluster on paper."""

import contextlib
import json
import socket

from ktop.monitor.past.archive import Archive
from ktop.monitor.past.keeper import Keeper
from ktop.monitor.picture import Origin
from ktop.report.lens import Lens, Selection
from ktop.report.pages.index import page
from ktop.report.sheet import Link, Scene
from ktop.report.text import as_text
from ktop.sources.connection import Connection, Timing
from ktop.sources.fingerprint import fingerprint
from ktop.sources.history import reading
from ktop.sources.history.database import Database, path_for
from ktop.sources.history.entries import Batch, JobQuery
from ktop.sources.history.job_record import Ending, JobRecord, QueueName, Request
from ktop.sources.history.stretches import Stretch
from ktop.sources.history.writing import write
from ktop.sources.kubeconfig import Target
from tests.lab.world import START

GPU = "nvidia.com/gpu"


def record(name, ended=START, namespace="ml", **fields):
    """A job that waited for a minute and then held two GPUs for an hour."""
    defaults = {
        "user": "ana",
        "request": Request(ended, QueueName("kueue", "ClusterQueue", "", "research"), {"sweep": "lr"}, {GPU: 2}, 1),
        "submitted": ended - 3660,
        "first_ran": ended - 3600,
        "ending": Ending(ended, "succeeded"),
        "waits": (Stretch(ended - 3660, ended - 3600, {"starts/quota": 1}),),
        "held": (Stretch(ended - 3600, ended, {GPU: 2}),),
    }
    return JobRecord(f"uid-{name}", namespace, "batch", "Job", name, **defaults | fields)


def store(path, *records, spans=(), now=START, **options):
    batch = Batch(jobs={each.uid: each for each in records}, spans={span.start: span for span in spans})
    write(Database(path), batch, now, **options)


def stored(path, **query):
    return {each.name: each for each in reading.jobs(Database(path), JobQuery(**query))}


def kubeconfig_for(server, folder, context="lab"):
    config = {
        "current-context": context,
        "clusters": [{"name": "lab", "cluster": {"server": server}}],
        "users": [{"name": "me", "user": {}}],
        "contexts": [{"name": context, "context": {"cluster": "lab", "user": "me", "namespace": "ml"}}],
    }
    path = folder / f"{context}-{server.rpartition(':')[2]}.kubeconfig"
    path.write_text(json.dumps(config))
    return path


def store_behind(kubeconfig):
    return path_for(fingerprint(Connection(Target(str(kubeconfig)), Timing())))


@contextlib.contextmanager
def unreachable_server():
    """The port is held and never listened on, so every connection is refused."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class Watcher:
    """A keeper on a paper cluster, driven as a live session drives it."""

    def __init__(self, world, path=None):
        self.world = world
        world.monitor.origin = Origin("live", "paper")
        self.keeper = Keeper(world.monitor, lambda: world.now, Archive(path) if path else None)
        self.keeper.begin_watching(is_narrowed=False)

    def wait(self, seconds=0):
        self.world.picture(estimates=False)
        for _ in range(seconds // 10):
            self.world.now += 10
            self.keeper.tick()
        return self.world.picture(estimates=False)

    def ended(self):
        return {each.name: each for each in self.wait().past.ended.values()}

    def page(self, view, id=None):
        picture = self.wait()
        sheet = page(Scene(picture, Selection(picture, Lens()), picture.time, 1000), Link(view, id))
        return "\n".join([*map(as_text, sheet.lines()), sheet.note])
