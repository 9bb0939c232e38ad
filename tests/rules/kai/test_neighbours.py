"""KAI beside the other systems, whose kinds have the same names, and a cluster without it."""

import json

import pytest

from tests.conftest import DATA, ktop
from tests.lab import manifests as m
from tests.lab import tapes
from tests.lab.world import SETUP, World
from tests.rules.kai.cluster import GPU, NAMESPACE, Kai, manifest, queue
from tests.rules.kai.test_commands import fit

ONE_GPU = {"gpu": 1}
# Each system has a queue named q, which holds a different number of GPUs.
EXPECTED = {
    "in-kueue": ("never", "kueue", "can reach at most 1"),
    "in-volcano": ("never", "volcano", "can reach at most 2"),
    "in-kai": ("never", "kai", "can reach at most 3"),
}


def together():
    world = Kai(queue("q", gpu=(3, 3)), m.volcano_queue("q", {"gpu": 2}), m.flavor("a"), m.namespace(NAMESPACE))
    world.add(m.cluster_queue("q", {"a": ONE_GPU}), m.local_queue(NAMESPACE, "q"))
    world.submit(m.job(NAMESPACE, "in-kueue", {"gpu": 4}))
    world.gang(m.volcano_job(NAMESPACE, "in-volcano", "q", {"gpu": 4}))
    ours = world.group_of(world.train("in-kai", "q", 4))
    name = ours["metadata"]["name"]
    # Namesakes of KAI's PodGroup, which would each let the job through if they were taken for it.
    for api_version, kind in [
        ("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
        ("scheduling.k8s.io/v1alpha2", "PodGroup"),
        ("scheduling.k8s.io/v1alpha2", "Workload"),
    ]:
        world.add(m.obj(api_version, kind, name, NAMESPACE, spec={"queue": "other", "minMember": 1}))
    volcanos = next(o for o in world.objects.values() if (o["apiVersion"], o["kind"]) == (m.VOLCANO, "PodGroup"))
    world.remove(volcanos)
    world.add(volcanos | {"metadata": volcanos["metadata"] | {"name": name}})
    return world


def from_a_dump(world, tmp_path):
    return ["-f", world.dump(tmp_path / "dump.json")]


def from_a_recording(world, tmp_path):
    kinds = [kind.key for kind in SETUP.kinds if kind.access == "watch"]
    added = [(0, "ADDED", o) for o in world.objects.values()]
    return tapes.saved(tmp_path, tapes.tape(0, 10, *added, kinds=kinds))


@pytest.mark.parametrize("source", [from_a_dump, from_a_recording])
def test_kinds_of_one_name_never_mix(source, tmp_path):
    report = ktop("status", "-A", *source(together(), tmp_path), "-o", "json").json
    jobs = {job["name"]: job for job in report["jobs"]}
    for name, (verdict, system, words) in EXPECTED.items():
        assert (jobs[name]["verdict"], jobs[name]["decided_by"]) == (verdict, system)
        assert words in jobs[name]["explanation"]
    named_q = [row for row in report["queues"] if (row["kind"], row["name"]) == ("Queue", "q")]
    ceilings = {
        row["system"]: each["ceiling"] for row in named_q for each in row["resources"] if each["resource"] == GPU
    }
    assert ceilings == {"volcano": 2, "kai": 3}


@pytest.mark.parametrize(
    ("raised", "verdicts"),
    [(queue("q", gpu=(8, 8)), ["starts", "never"]), (m.volcano_queue("q", {"gpu": 8}), ["never", "starts"])],
)
def test_a_manifest_changes_only_its_own_systems_queue(raised, verdicts, tmp_path):
    drafts = manifest("for-kai", "q", {"gpu": 4}), m.volcano_job(NAMESPACE, "for-volcano", "q", {"gpu": 4})
    assert [job["verdict"] for job in fit(together(), tmp_path, raised, *drafts)] == verdicts


def test_a_patch_to_a_queue_must_say_whose(tmp_path):
    patch = json.dumps({"spec": {"priority": 5}})
    result = ktop("what-if", "--patch", f"queue/q={patch}", *from_a_dump(together(), tmp_path))
    assert "queues.scheduling.run.ai" in result.err and "queues.scheduling.volcano.sh" in result.err


def test_without_kai_its_scheduler_is_one_that_ktop_does_not_know(tmp_path):
    world = World(m.node("big", {"gpu": 8}), m.namespace(NAMESPACE))
    [job] = fit(world, tmp_path, manifest("new", "q", ONE_GPU))
    assert (job["verdict"], job["decided_by"]) == ("unknown", "nodes")


def test_an_older_recording_says_nothing_of_kai():
    recording = DATA / "recording-v1.jsonl.gz"
    assert "run.ai" not in ktop("status", "-A", "-f", recording, "-o", "json").out
    assert "cannot see" not in ktop("status", "-A", "-f", recording).out
