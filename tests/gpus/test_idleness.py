"""Who is called idle, from an exporter that is read as the world's clock goes on."""

import random

import pytest

from ktop.kube.gpu_metrics import POD_GPUS
from ktop.kube.meta import rfc3339
from ktop.monitor.gpus.statements import MOST_DRIFTING_DEVICES
from ktop.monitor.subscriber import Subscriber
from ktop.sources.gpu_metrics.setting import Url
from tests.lab import manifests as m
from tests.lab.exporter import Card, Exporter
from tests.lab.plane import free_port
from tests.lab.scripted import connection_to, poll, reader_for
from tests.lab.world import START, World

HOUR = 3600


class Lab(Subscriber):
    def __init__(self, exporter, connection):
        self.cards = exporter.cards
        self.world = World()
        self.reader = reader_for(self.world, connection, Url(exporter.url))
        self.world.add(m.node("n", {"gpu": 8}))
        self.world.monitor.subscribers.append(self)
        self.restated = []

    def on_change(self, change, old):
        if change.kind is POD_GPUS and old:
            self.restated.append(old.meta.name)

    def run(self, name, asks=None, ran_for=HOUR, ready=True, **spec):
        running = {"running": {"startedAt": rfc3339(self.world.now - ran_for)}}
        initialised = {"terminated": {"exitCode": 0, "startedAt": rfc3339(START - 9 * HOUR)}}
        status = {
            "phase": "Running",
            "initContainerStatuses": [{"name": "download", "state": initialised}],
            "containerStatuses": [{"name": "main", "ready": ready, "state": running}],
        }
        spec = {"nodeName": "n", "containers": [m.container(asks or {"gpu": 1})], **spec}
        return self.world.add(m.obj("v1", "Pod", name, "ml", spec=spec, status=status))

    async def watch(self, seconds=0):
        """The use of each job, after a poll each minute."""
        for _ in range(seconds // 60):
            await poll(self.reader)
            self.world.now += 60
        await poll(self.reader)
        picture = self.world.picture(estimates=False)
        return {picture.jobs[uid].job.name: use for uid, use in picture.gpu_use.items()}


@pytest.fixture
def lab(certificate, tmp_path):
    with Exporter("n") as exporter:
        yield Lab(exporter, connection_to(f"https://127.0.0.1:{free_port()}", certificate, tmp_path))


def idleness(use):
    return use.idle_gpus, use.idle_since, use.idle_since_is_lower_bound


async def test_a_gpu_is_idle_after_five_minutes_at_about_zero(lab):
    lab.run("forgotten"), lab.run("hangs"), lab.run("light")
    hangs = Card(1, "ml/hangs", 90)
    lab.cards += [Card(0, "ml/forgotten", 1), hangs, Card(2, "ml/light", 2)]
    await lab.watch()
    hangs.busy = 0
    lab.world.now += 60
    assert idleness((await lab.watch(180))["forgotten"]) == (None, None, False)
    uses = await lab.watch(60)
    assert idleness(uses["forgotten"]) == (1, START, True) and uses["hangs"].idle_gpus == 0
    uses = await lab.watch(60)
    assert idleness(uses["hangs"]) == (1, START + 60, False) and uses["light"].idle_gpus == 0
    hangs.busy = 5
    assert (await lab.watch())["hangs"].idle_gpus == 0


async def test_a_gap_is_not_idle_time(lab):
    lab.run("notebook")
    lab.cards.append(Card(0, "ml/notebook"))
    assert (await lab.watch(300))["notebook"].idle_gpus == 1
    lab.cards[0].busy = float("nan")
    assert (await lab.watch(180))["notebook"].idle_gpus is None
    lab.cards[0].busy = 0
    assert idleness((await lab.watch(300))["notebook"]) == (1, START + 480, True)


async def test_nobody_is_blamed_while_starting(lab):
    lab.run("restarts"), lab.run("loads", ran_for=600, ready=False), lab.run("never-ready", ready=False)
    lab.cards += [Card(0, "ml/restarts"), Card(1, "ml/loads"), Card(2, "ml/never-ready")]
    assert {name: use.idle_gpus for name, use in (await lab.watch(300)).items()} == {
        "restarts": 1,
        "loads": 0,
        "never-ready": 1,
    }
    pod = lab.world.find("Pod", "restarts")
    pod["status"]["containerStatuses"][0] |= {
        "restartCount": 1,
        "state": {"running": {"startedAt": rfc3339(START + 300)}},
    }
    lab.world.add(pod)
    assert "restarts" not in await lab.watch()
    assert (await lab.watch(300))["restarts"].idle_gpus == 0


async def test_a_sample_of_another_pod_of_that_name_is_not_its(lab):
    lab.world.add(m.node("other", {"gpu": 8}))
    lab.run("by-uid"), lab.run("by-node", nodeName="other"), lab.run("no-gpu", {"cpu": 1})
    lab.cards += [Card(0, "ml/by-uid", labels={"pod_uid": "earlier"}), Card(1, "ml/by-node"), Card(2, "ml/no-gpu")]
    assert not await lab.watch() and lab.world.picture().gpu_source.lacks_pod_labels


async def test_a_pod_with_a_claim_holds_what_is_measured(lab):
    lab.run("claims", {"cpu": 1}, resourceClaims=[{"name": "gpus", "resourceClaimTemplateName": "two"}])
    lab.cards += [Card(0, "ml/claims", 100), Card(1, "ml/claims", 50)]
    use = (await lab.watch())["claims"]
    assert (use.busy, use.measured) == (0.75, 2)


@pytest.mark.parametrize(
    ("node_labels", "resource", "is_shared"),
    [
        ({"nvidia.com/gpu.sharing-strategy": "none", "nvidia.com/gpu.replicas": "1"}, "gpu", False),
        ({"nvidia.com/gpu.sharing-strategy": "mps"}, "gpu", True),
        ({"nvidia.com/gpu.replicas": "4"}, "gpu", True),
        ({"nvidia.com/gpu.product": "Tesla-T4-SHARED"}, "gpu", True),
        ({"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"}, "gpu", True),
        ({}, "nvidia.com/gpu.shared", True),
    ],
)
async def test_nobody_is_blamed_for_a_shared_card(lab, node_labels, resource, is_shared):
    lab.world.add(m.node("n", {resource: 8}, node_labels))
    lab.run("notebook", {resource: 1})
    lab.cards.append(Card(0, "ml/notebook"))
    use = (await lab.watch(300))["notebook"]
    assert (use.pods["notebook"][0].shared, use.idle_gpus) == ((True, None) if is_shared else (False, 1))


async def test_jitter_changes_nothing(lab):
    lab.run("train")
    lab.cards.append(Card(0, "ml/train", 90))
    await lab.watch()
    first, dice = lab.world.picture(), random.Random(1)
    for _ in range(6):
        lab.cards[0].busy = dice.randint(86, 94)
        await lab.watch()
    assert lab.world.picture().gpu_use is first.gpu_use and not lab.restated


async def test_one_poll_restates_only_so_many_drifts_and_the_largest_first(lab):
    for number in range(MOST_DRIFTING_DEVICES + 10):
        lab.run(f"pod-{number}")
        lab.cards.append(Card(number, f"ml/pod-{number}", 90))
    await lab.watch()
    for card in lab.cards:
        card.busy = 70
    lab.cards[-1].busy = 0
    await lab.watch()
    assert len(lab.restated) == MOST_DRIFTING_DEVICES and f"ml/{lab.restated[0]}" == lab.cards[-1].pod
