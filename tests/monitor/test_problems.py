from ktop.report.lens import Lens, Selection
from ktop.report.problems import problems_json
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.jobs.test_operators import Jobs, ray_job
from tests.rules.kueue.racks import RACK, Racks, gpu_queue, node
from tests.rules.pages import details
from tests.rules.test_kueue import kueue


def summaries(world):
    picture = world.picture()
    return [problem["summary"] for problem in problems_json(picture, Selection(picture, Lens()))["problems"]]


def test_ordinary_waiting_is_healthy(tmp_path):
    world = kueue(m.cluster_queue("x", {"a": {"gpu": 8}}))
    world.admit(m.job("x", "holder", {"gpu": 8}), "x", "a")
    world.submit(m.job("x", "waiter", {"gpu": 8}))
    assert ktop("problems", "-f", world.dump(tmp_path / "f")) == (0, "No problems: nothing needs a person.\n", "")


def test_each_kind_is_named_and_what_hurts_others_comes_first():
    world = kueue(
        m.cluster_queue("x", {"a": {"gpu": 8}}, queueingStrategy="StrictFIFO"), m.cluster_queue("y", {"b": {"gpu": 90}})
    )
    world.submit(m.job("x", "grasp-9", {"gpu": 9}), priority=1)
    for number in range(12):
        world.submit(m.job("x", f"small-{number}", {"gpu": 1}))
    world.submit(m.job("y", "alone", {"gpu": 50}, 2))
    world.run(m.job("ci", "build-4", {"gpu": 8}), waiting="ImagePullBackOff")
    world.add(m.node("down", {"gpu": 16}, unschedulable=True))
    world.now += 3 * 3600
    assert summaries(world) == [
        "x/grasp-9 never fits and blocks 12 jobs in x",
        "16 GPU are on cordoned, NotReady or unhealthy nodes",
        "the b quotas promise 90 GPU; the nodes have 80",
        "ci/build-4 has held 8 GPU for 3h in ImagePullBackOff",
        "y/alone never fits",
    ]


def test_only_a_suspended_job_is_called_suspended():
    world = World(m.node("big", {"cpu": 8}), m.volcano_queue("science", {"cpu": 8}))
    world.add(m.job("x", "paused", {"cpu": 1}, spec={"suspend": True}))
    world.event(
        world.add(m.job("x", "privileged", {"cpu": 1})),
        'Error creating: pods "p" is forbidden: violates PodSecurity "restricted:latest": privileged',
    )
    short = m.volcano_job("x", "short", "science", {"cpu": 1}, pods=2)
    short["spec"]["minAvailable"] = 3
    world.gang(short, "Inqueue")
    assert sorted(summaries(world)) == [
        "x/paused is suspended",
        "x/privileged cannot start as it is",
        "x/short has too few pods for its gang",
    ]


def test_a_job_with_no_pods_is_not_said_to_be_in_its_own_way():
    cluster = Racks(gpu_queue(gpus=16), node("a1-1", unschedulable=True), nodes="a1-0 a2-0")
    cluster.gang("x/waiter", 2, request={"required": RACK})
    assert "1 job in x stuck: no job that ends will free the room" in summaries(cluster)


def test_a_holder_that_outlives_its_work_says_so():
    world = Jobs()
    ray_job(world, ["big", "big"], "Running")
    world.bare_pod("waiter", {"gpu": 1})
    assert "keeps its pods when it ends" in details(world, "waiter")


def test_a_scheduler_that_is_down():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 64}}))
    for number in range(31):
        world.submit(m.job("x", f"run-{number}", {"cpu": 1}))
    world.now += 14 * 60
    assert summaries(world) == ["nothing has been admitted for 14m although 31 jobs fit"]


def test_a_service_that_starves_several_queues_is_one_problem():
    world = kueue(
        *(m.cluster_queue(name, {"a": {"gpu": 4}}, "c") for name in "xy"), m.cluster_queue("z", {"b": {"gpu": 4}})
    )
    world.admit(m.service("x", "inference", {"gpu": 8}), "x", "a")
    world.admit(m.service("z", "notebook", {"gpu": 4}), "z", "b")
    for queue in "xyyz":
        world.submit(m.job(queue, f"train-{len(world.objects)}", {"gpu": 1}))
    assert summaries(world) == [
        "3 jobs in 2 queues stuck: x/inference will never free the room",
        "1 job in z stuck: z/notebook will never free the room",
    ]


def test_jobs_that_name_the_same_missing_object_are_one_problem():
    world = kueue()
    world.add(m.job("x", "export", serviceAccountName="reader"), m.job("x", "import", serviceAccountName="reader"))
    assert summaries(world) == ["x/export, like 1 other job, names the missing service account reader"]
