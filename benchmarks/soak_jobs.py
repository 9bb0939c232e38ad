"""The soak's cluster. What it holds stays about the same size, so that growth in ktop is ktop's own."""

import contextlib
import random
import string
import time
from collections import deque
from datetime import datetime

from tests.lab import manifests as m
from tests.lab.exporter import Card
from tests.lab.plane import Plane

NAMESPACE, NODE = "soak", "big"
GPUS = 8
UNFINISHED_GPU_JOBS = GPUS + 2
# A GPU's figures are put down to its pod only after a minute.
RUN_SECONDS = {"short": (2, 5), "gpu": (130, 170)}
# A job stays for longer than any fault blinds ktop, so the history has no excuse for missing one.
SHORT_JOBS_KEPT, FINISHED_GPU_JOBS_KEPT = 150, 10


class SteadyPlane(Plane):
    """ktop holds the warnings that the cluster does. With the usual hour, they would pile up for the whole soak."""

    def spawn(self, program, *arguments):
        if program == "kube-apiserver" and arguments:
            arguments = (*arguments, "--event-ttl=10m")
        super().spawn(program, *arguments)


def _seconds_since(stamp):
    return time.time() - datetime.fromisoformat(stamp).timestamp()


def _job(name, asks, user, **labels):
    """Its container is named after it, as `kubectl create job` does, so no two jobs share a pod spec."""
    made = m.job(NAMESPACE, name, labels={"user": user})
    made["spec"]["template"]["metadata"]["labels"] |= labels
    made["spec"]["template"]["spec"]["containers"] = [m.container(asks, name=name)]
    return made


class Jobs:
    """A short job a second under a quota, a line of GPU jobs, one that holds an idle GPU, and one that never fits."""

    def __init__(self, plane, exporter):
        self.submitted = 0
        self.told_to_finish = set()
        self.completed = set()
        """The names of the jobs that the API server showed as complete."""
        self.is_stopping = False
        self._plane = plane
        self._exporter = exporter
        self._short, self._unfinished_gpu, self._finished_gpu = deque(), set(), deque()
        self._cards = {}
        plane.create(m.node(NODE, {"cpu": 64, "gpu": GPUS}), m.namespace(NAMESPACE), m.quota(NAMESPACE, {"cpu": 18}))
        plane.create(_job("notebook", {"cpu": 1, "gpu": 1}, "user1"), _job("huge", {"cpu": 1, "gpu": 12}, "user0"))

    def come_and_go(self):
        while not self.is_stopping:
            began = time.monotonic()
            for step in (self._submit, self._tend_running_pods, self._clean_up):
                with contextlib.suppress(AssertionError, OSError):  # The server is being restarted.
                    step()
            time.sleep(max(0.1, began + 1 - time.monotonic()))

    def _submit(self):
        number = self.submitted
        user, word = f"user{number % 5}", "".join(random.choices(string.ascii_lowercase, k=8))
        if len(self._unfinished_gpu) < UNFINISHED_GPU_JOBS and number % 3 == 0:
            name = f"train-{number}"
            self._create(_job(name, {"cpu": 1, "gpu": 1}, "user0", run="gpu"))
            self._unfinished_gpu.add(name)
        else:
            # Most are in a family of their own, which costs the most to remember.
            name = f"sweep{number % 7}x-{number}" if number % 4 == 0 else f"{word}-run{number}x"
            self._create(_job(name, {"cpu": 1}, user, run="short"))
            self._short.append(name)
        self.submitted += 1

    def _create(self, job):
        """It may be there already, if the server was killed before it could answer."""
        self._plane.call("POST", self._plane.collection("batch/v1", "Job", NAMESPACE), job, tolerate=(409,))

    def _tend_running_pods(self):
        path = self._plane.collection("v1", "Pod", NAMESPACE)
        pods = self._plane.call("GET", f"{path}?fieldSelector=status.phase%3DRunning&resourceVersion=0")["items"]
        self._show_gpu_use([pod for pod in pods if m.GPU in pod["spec"]["containers"][0]["resources"]["requests"]])
        for pod in pods:
            labels, age = pod["metadata"]["labels"], _seconds_since(pod["status"]["startTime"])
            if "run" in labels and age >= random.Random(labels["app"]).uniform(*RUN_SECONDS[labels["run"]]):
                self._finish(labels["app"], pod)

    def _show_gpu_use(self, pods):
        names = {pod["metadata"]["name"] for pod in pods}
        holders = {number: name for number, name in self._cards.items() if name in names}
        free = [number for number in range(GPUS) if number not in holders]
        self._cards = holders | dict(zip(free, names - set(holders.values()), strict=False))
        self._exporter.cards = [self._card(number, self._cards.get(number)) for number in range(GPUS)]

    @staticmethod
    def _card(number, pod):
        if not pod:
            return Card(number)
        return Card(number, f"{NAMESPACE}/{pod}", busy=0 if pod.startswith("notebook") else random.randint(20, 100))

    def _finish(self, name, pod):
        self.told_to_finish.add(name)
        self._plane.set_phase(pod | {"apiVersion": "v1", "kind": "Pod"}, "Succeeded")
        if name in self._unfinished_gpu:
            self._unfinished_gpu.remove(name)
            self._finished_gpu.append(name)

    def _clean_up(self):
        for names, kept in ((self._short, SHORT_JOBS_KEPT), (self._finished_gpu, FINISHED_GPU_JOBS_KEPT)):
            while len(names) > kept:
                job = m.obj("batch/v1", "Job", names[0], NAMESPACE)
                self._note_if_complete(self._plane.get(job))
                self._plane.delete(job)
                names.popleft()

    def _note_if_complete(self, job):
        """One that has only just completed is deleted before a ktop that is cut off could know."""
        ended = job and job["status"].get("completionTime")
        if ended and _seconds_since(ended) >= SHORT_JOBS_KEPT / 2:
            self.completed.add(job["metadata"]["name"])

    def note_those_left(self):
        jobs = self._plane.items("batch/v1", "Job", NAMESPACE)
        self.completed |= {job["metadata"]["name"] for job in jobs if job["status"].get("completionTime")}
