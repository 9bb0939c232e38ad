"""A live session on a cluster on paper, in which jobs come and go as fast as they can be taken in."""

import asyncio
from collections import deque
from functools import partial

from ktop.kube.event import EVENTS
from ktop.kube.kind import SYNCED, KindState
from ktop.kube.pod import PODS
from ktop.monitor.live import LiveSession
from ktop.sources.cluster import Cluster
from ktop.sources.connection import Timing
from ktop.sources.gpu_metrics.setting import Url
from ktop.sources.kubeconfig import Target
from ktop.sources.recording import Recorder
from ktop.sources.stream import Prune, SetState
from tests.lab import manifests as m
from tests.lab.exporter import Card
from tests.lab.history import kubeconfig_for
from tests.lab.scripted import PATIENT, poll
from tests.lab.world import SETUP, World

GPUS = 4
WAITING, FINISHED = 3, 3
SECONDS_APART = 30
CYCLE = 30
"""After this many jobs, the cluster is as it was."""


class _SilentCluster(Cluster):
    """It asks its server for nothing, and the changes come from the paper."""

    async def connect(self, may_prompt):
        pass

    async def settled(self):
        pass

    async def run(self, sink, follow):
        await asyncio.Event().wait()


class Churn:
    """Jobs take turns at four GPUs, through Kueue, Volcano and a bare quota. Each has a name and a spec of its own."""

    def __init__(self, folder, server, exporter):
        self.world = world = World()
        cluster = _SilentCluster(Target(str(kubeconfig_for(server, folder))), SETUP.decoder, Timing())
        cluster.connection.now = lambda: world.now
        recorder = partial(Recorder, str(folder / "recording.gz"), SETUP.decoder)
        self.session = LiveSession(SETUP, cluster, recorder, keeps_history=True)
        self.session.read_gpu_use(Url(exporter.url), PATIENT)
        # It is polled by the paper's clock, and not by the session.
        self.gpu_reader, self.session._gpu_reader = self.session._gpu_reader, None
        self._exporter = exporter
        self._waiting, self._running, self._finished = deque(), deque(), deque()
        self.submitted = 0
        world.monitor = self.session.monitor

    async def load(self):
        world = self.world
        world.monitor.apply(SetState(kind, SYNCED) for kind in world.monitor.store.kinds)
        world.add(m.node("big", {"cpu": 64, "memory": "1Ti", "gpu": GPUS}), m.namespace("ml"), m.flavor("a"))
        world.add(m.cluster_queue("x", {"a": {"gpu": GPUS, "memory": "1Ti"}}), m.local_queue("ml", "x"))
        world.add(m.volcano_queue("v"))
        world.quota("ml", {"pods": 100}, {"pods": GPUS})
        world.submit(m.job("ml", "huge", {"gpu": 1}, pods=2 * GPUS))
        self._publish()

    async def go_on(self, jobs):
        for _ in range(jobs):
            self._turn()
            self.world.now += SECONDS_APART
            self.session.keeper.tick()
            self._publish()
            if self.submitted % 10 == 0:
                await self._do_the_rounds()
            await asyncio.sleep(0)

    def _turn(self):
        world = self.world
        self._submit()
        if len(self._running) == GPUS:
            self._finished.append(job := self._running.popleft())
            if job["apiVersion"] == "batch/v1":  # The others are deleted while they run.
                world.finish(job, "Failed" if self.submitted % 5 == 0 else "Complete")
        if len(self._waiting) > WAITING:
            self._start(self._waiting.popleft())
        if len(self._finished) > FINISHED:
            job = self._finished.popleft()
            world.remove(job, *world.children(job), *self._events_of(job))

    def _events_of(self, job):
        return [o for o in self.world.objects.values() if o.get("involvedObject") == m.reference(job)]

    def _submit(self):
        number = self.submitted = self.submitted + 1
        name, labels, asks = f"run{number}x", {"user": f"user{number % 2}"}, {"gpu": 1, "memory": 1000 + number}
        if number % 3 == 0:
            job = self.world.submit(m.job("ml", name, asks, labels=labels), said=f"{name} has to wait")
        elif number % 3 == 1:
            job = self.world.gang(m.volcano_job("ml", name, "v", asks, labels=labels))
        else:
            job = self.world.run(m.job("ml", name, asks, labels=labels), node=None)
        self.world.event(job, f"{name} has to wait")
        self._waiting.append(job)

    def _start(self, job):
        self.world.remove(*self.world.children(job))
        if "tasks" in job["spec"]:
            self.world.gang(job, "Running")
        elif job["spec"].get("suspend"):
            self.world.admit(job, "x", "a")
        else:
            self.world.run(job)
        self._running.append(job)

    def _publish(self):
        self.session.monitor.settle(self.world.now)
        self.session.publish()

    async def _do_the_rounds(self):
        """What a session does by the clock, and the relist that follows a fault."""
        monitor, now = self.session.monitor, self.world.now
        names = (job["metadata"]["name"] for job in self._running)
        self._exporter.cards = [
            Card(n, f"ml/{name}-0", busy=50 + self.submitted % CYCLE) for n, name in enumerate(names)
        ]
        await poll(self.gpu_reader)
        monitor.snapshot(now)
        await self.session.keeper.save()
        self.session.recorder.flush(now)
        if self.submitted % CYCLE == 0:
            self._relist()
        self._publish()

    def _relist(self):
        monitor, kinds = self.session.monitor, (PODS, EVENTS)
        monitor.apply(SetState(kind, KindState("stale", "expired", since=self.world.now)) for kind in kinds)
        self._publish()
        self.world.add(*self.world.objects.values())
        for kind in kinds:
            monitor.apply([Prune(kind, None, set(monitor.store.keys(kind))), SetState(kind, SYNCED)])
