"""A queueing system that exists only in this file. Adding it to SYSTEMS is the one thing done elsewhere.

Turnstile gives each Lane a number of GPUs, and lets the smallest job through first. A job joins a lane by a label, and
gets a PodGroup, which shares its name with Volcano's and has another API group.
"""

import json
from typing import ClassVar, NamedTuple

import pytest

from ktop.cli import common
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, Record, Wire, rfc3339
from ktop.kube.quantity import ONE
from ktop.model.findings import Finding
from ktop.model.holders import Holding, rank_holders
from ktop.model.job import AdmissionStatus
from ktop.model.play import Play, positions_in
from ktop.model.queues import Meter, Queue, QueueKey, QueuePosition, count_jobs
from ktop.model.reasons import ExceedsQuota, QuotaInUse, Shortage, Starting, SystemReason
from ktop.model.scheduler import Progress, Scheduler
from ktop.model.system import Judgement, System
from ktop.model.wording import Wording
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.world import START, World

GROUP = "turnstile.example.com"
LANE_LABEL = f"{GROUP}/lane"


class LaneSpec(Wire):
    gpus: int = 0
    sweeping: bool = False


class LaneObject(Object):
    spec: LaneSpec


class Lane(Record):
    meta: Meta
    gpus: int
    sweeping: bool


class PodGroupSpec(Wire):
    lane: str = ""
    passed: bool = False


class PodGroupObject(Object):
    spec: PodGroupSpec


class PodGroup(Record):
    meta: Meta
    lane: str
    passed: bool


LANES = Kind(
    group=GROUP,
    name="Lane",
    plural="lanes",
    wire=LaneObject,
    read=lambda wire, meta: Lane(meta, wire.spec.gpus * ONE, wire.spec.sweeping),
    gives="Turnstile's lanes",
    namespaced=False,
)
POD_GROUPS = Kind(
    group=GROUP,
    name="PodGroup",
    plural="podgroups",
    wire=PodGroupObject,
    read=lambda wire, meta: PodGroup(meta, wire.spec.lane, wire.spec.passed),
    gives="who has passed the turnstile",
    role="part",
)


class BeingSwept(SystemReason):
    cause: ClassVar[str] = "queue-stopped"

    def brief(self, queue):
        return "lane is being swept"

    def explanation(self, queue):
        return f"Nobody passes while {queue} is being swept."


class Entrant(NamedTuple):
    gpus: int
    job: str

    @property
    def key(self):
        return self.job


class SmallestFirst(Scheduler):
    def __init__(self, lane, jobs):
        self.held = {job.uid: job.requests[m.GPU] for job in jobs if not job.queued}
        self.line = sorted(Entrant(job.requests[m.GPU], job.uid) for job in jobs if job.queued)
        self.size = lane.gpus

    @property
    def free(self):
        return self.size - sum(self.held.values())

    def lines(self):
        return [self.line]

    def order(self, now):
        return iter(list(self.line))

    def fits(self, waiter):
        return waiter.gpus <= self.free

    def admit(self, waiter, now):
        self.line.remove(waiter)
        self.held[waiter.job] = waiter.gpus
        return Progress.STARTED

    def holders(self):
        return list(self.held)

    def release(self, job):
        del self.held[job]


class Turnstile(System):
    """A scope is the name of a lane."""

    name = "turnstile"
    wording = Wording(title="Turnstile", actor="the gatekeeper")
    kinds = (LANES, POD_GROUPS)

    def admission(self, store, objects):
        for group in objects.system_objects:
            if isinstance(group, PodGroup):
                admitted = group.meta.created if group.passed else 0
                return AdmissionStatus(self.name, group.lane, queued=not group.passed, admitted=admitted)
        return None

    def scopes_of(self, store, job):
        admission = job.admission(self.name)
        return [admission.queue] if admission and job.state != "finished" else []

    def touched_by(self, store, edit):
        return [edit.record.meta.name] if edit.kind is LANES else []

    def all_scopes(self, store):
        return [lane.meta.name for lane in store.all(LANES)]

    def judge(self, scope, jobs, context):
        lane = context.store.get(LANES, scope)
        now = SmallestFirst(lane, jobs)
        play = Play(SmallestFirst(lane, jobs), lambda uid: context.stays(context.all_jobs[uid]), context.now)
        key = QueueKey(self.name, "Lane", "", scope)
        meter = Meter(m.GPU, None, used=lane.gpus - now.free, quota=lane.gpus, ceiling=lane.gpus, available=now.free)
        positions = positions_in(now)
        return Judgement(
            queues=[Queue(key, parent=None, meters=(meter,), jobs=count_jobs(jobs))],
            findings={waiter.job: self._finding(lane, waiter, now, play, context) for waiter in now.line},
            positions={job.uid: QueuePosition(key, positions.get(job.uid)) for job in jobs},
            new_scheduler=lambda random: SmallestFirst(lane, jobs),
        )

    def _finding(self, lane, waiter, now, play, context):
        where = {"system": self.name, "queue": lane.meta.name}
        if lane.sweeping:
            return Finding("blocked", BeingSwept(), **where)
        if waiter.gpus > lane.gpus:
            excess = Shortage(m.GPU, None, waiter.gpus - lane.gpus, need=waiter.gpus)
            return Finding("never", ExceedsQuota((excess,)), **where)
        if play.starts_now(waiter):
            return Finding("starts", Starting(), **where)
        shortage = Shortage(m.GPU, None, waiter.gpus - now.free, need=waiter.gpus)
        holdings = [Holding(uid, m.GPU, gpus, context.stays(context.all_jobs[uid])) for uid, gpus in now.held.items()]
        return Finding(
            play.verdict(waiter), QuotaInUse(), shortfall=(shortage,), holders=rank_holders(holdings), **where
        )

    def submitted(self, store, job, queue):
        if LANE_LABEL in job.labels:
            meta = Meta(job.namespace, job.name, f"{job.uid}/group", job.created, owner=job.ref)
            yield POD_GROUPS, PodGroup(meta, queue or job.labels[LANE_LABEL], passed=False)

    def other_queues(self, store, job):
        return [lane.meta.name for lane in store.all(LANES) if lane.meta.name != job.labels.get(LANE_LABEL)]


@pytest.fixture
def dump(monkeypatch, tmp_path):
    """Of the 8 GPUs in `fast`, a service holds 2, and a job holds 5 until its deadline in an hour."""
    monkeypatch.setattr(common, "SYSTEMS", (Turnstile(), *common.SYSTEMS))
    world = World(m.namespace("ml"), m.node("big", {"cpu": 100, "gpu": 64}))
    for name, spec in {"fast": {"gpus": 8}, "wide": {"gpus": 16}, "dusty": {"gpus": 8, "sweeping": True}}.items():
        world.add(m.obj(f"{GROUP}/v1", "Lane", name, spec=spec))

    def join(owner, lane, passed):
        spec = {"lane": lane, "passed": passed}
        world.add(m.obj(f"{GROUP}/v1", "PodGroup", owner["metadata"]["name"], "ml", owner=owner, spec=spec))

    holder = m.job("ml", "holder", {"gpu": 5}, spec={"activeDeadlineSeconds": 3600})
    join(world.run(holder | {"status": {"startTime": rfc3339(START)}}), "fast", passed=True)
    join(world.run(m.service("ml", "chatbot", {"gpu": 2})), "fast", passed=True)
    for name, gpus, lane in [("giant", 9, "fast"), ("large", 7, "fast"), ("medium", 4, "fast"), ("any", 1, "dusty")]:
        join(world.add(m.job("ml", name, {"gpu": gpus}, spec={"suspend": True})), lane, passed=False)
    return world.dump(tmp_path / "dump.json")


def jobs_in(dump):
    return {job["name"]: job for job in ktop("status", "-f", dump, "-o", "json").json["jobs"]}


def test_its_jobs_get_rows_verdicts_and_positions(dump):
    fields = ("system", "queue", "verdict", "cause", "position")
    assert {name: tuple(job[field] for field in fields) for name, job in jobs_in(dump).items()} == {
        "holder": ("turnstile", "fast", None, None, None),
        "chatbot": ("turnstile", "fast", None, None, None),
        "medium": ("turnstile", "fast", "starts", "quota", 1),
        "large": ("turnstile", "fast", "stuck", "quota", 2),
        "giant": ("turnstile", "fast", "never", "exceeds-quota", 3),
        "any": ("turnstile", "dusty", "blocked", "queue-stopped", 1),
    }


def test_a_waiter_gets_an_estimate_from_the_holders_deadline(dump):
    latest = jobs_in(dump)["medium"]["start_estimate"]["latest"]
    assert rfc3339(START + 3600) <= latest <= rfc3339(START + 4500)


def test_problems_blame_the_service_that_it_is_stuck_behind(dump):
    [stuck] = [each for each in ktop("problems", "-f", dump, "-o", "json").json["problems"] if each["kind"] == "stuck"]
    assert [job["name"] for job in stuck["culprits"]] == ["chatbot"]


def test_it_has_its_own_words(dump):
    assert "lane is being swept" in ktop("status", "-f", dump).out
    assert "Nobody passes while dusty is being swept." in ktop("why", "any", "-f", dump).out


@pytest.mark.parametrize(
    ("gpus", "answer", "status"), [(1, "now", 0), (3, "waits", 5), (7, "stuck", 4), (12, "never", 3)]
)
def test_fit_judges_a_manifest_and_finds_another_lane(dump, tmp_path, gpus, answer, status):
    manifest = tmp_path / "job.json"
    manifest.write_text(json.dumps(m.job("ml", "draft", {"gpu": gpus}, labels={LANE_LABEL: "fast"})))
    result = ktop("fit", manifest, "-f", dump, "-o", "json")
    [entry] = result.json["manifests"]
    assert (entry["answer"], entry["starts_now_in"], result.status) == (answer, ["wide"], status)


async def test_the_screen_draws_its_bars_and_rows(dump):
    async with screen("-f", dump) as ui:
        await ui.see("7/8")
        await ui.see("lane is being swept")
