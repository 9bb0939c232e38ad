"""A problem keeps its id for as long as its root cause lasts."""

from ktop.monitor.problems import find_problems
from tests.lab import manifests as m
from tests.lab.world import World


def ids(world):
    picture = world.picture(estimates=False)
    found = [problem.id for problem in find_problems(picture, picture.jobs.values())]
    assert len(found) == len(set(found))
    return sorted(found)


def cohort():
    world = World(m.node("big", {"cpu": 64, "gpu": 64}), m.flavor("a100"))
    for team in ("ml", "bio"):
        queue = m.cluster_queue(team, {"a100": {"gpu": 4}}, cohort="all")
        world.add(m.namespace(team), queue, m.local_queue(team, team))
    return world


def withdraw(world, job):
    world.remove(*world.children(job), job)


def test_a_service_in_the_way_is_one_problem_whoever_waits_and_in_whichever_queue():
    world = cohort()
    chat = world.admit(m.service("ml", "chat", {"gpu": 8}), "ml", "a100")
    first = world.submit(m.job("ml", "train", {"gpu": 2}))
    [only] = ids(world)
    assert only.startswith("stuck-")
    world.now += 60
    world.submit(m.job("bio", "fold", {"gpu": 2}))
    assert ids(world) == [only]
    withdraw(world, first)
    assert ids(world) == [only]
    withdraw(world, chat)
    world.admit(m.service("ml", "search", {"gpu": 8}), "ml", "a100")
    [another] = ids(world)
    assert another != only


def test_a_sweep_that_never_fits_keeps_its_id_as_its_jobs_come_and_go_and_in_every_run():
    world = cohort()
    first = world.submit(m.job("ml", "sweep-1", {"gpu": 9}))
    # Alerts are silenced by id, so it must not differ between processes, nor change in a release without need.
    assert ids(world) == ["never-835a03e1f2fa"]
    world.submit(m.job("ml", "sweep-2", {"gpu": 9}))
    withdraw(world, first)
    assert ids(world) == ["never-835a03e1f2fa"]
    world.submit(m.job("bio", "sweep-1", {"gpu": 9}))
    assert len(ids(world)) == 2


def test_an_image_that_cannot_be_pulled_is_one_problem_between_the_attempts_too():
    world = cohort()
    job = world.run(m.job("ml", "train", {"gpu": 1}), waiting="ErrImagePull")
    [only] = ids(world)
    pod = world.find("Pod", "train-0")
    pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] = "ImagePullBackOff"
    world.add(pod)
    assert ids(world) == [only]
    withdraw(world, job)
    assert ids(world) == []


def test_a_missing_object_is_one_problem_whatever_is_suggested_in_its_place():
    world = cohort()
    world.add(m.obj("scheduling.k8s.io/v1", "PriorityClass", "system-node-critical", value=9))
    world.add(m.job("ml", "train", {"gpu": 1}, priorityClassName="hihg"))
    [only] = ids(world)
    world.add(m.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=1))
    assert ids(world) == [only] and "high" in world.job("train")["explanation"]
