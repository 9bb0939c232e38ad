"""What each user holds, leaves idle and waits for."""

from ktop.kube.quantity import ONE
from ktop.monitor.people import Accelerator, Who, find_people
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.world import START, World
from tests.rules.devices import test_kueue as claims
from tests.screen import scenes


def people_in(world):
    picture = world.picture()
    return {person.who: person for person in find_people(picture, picture.jobs.values())}


def held(person):
    return {accelerator.model: amount / ONE for accelerator, amount in person.held.items()}


def test_accelerators_go_by_the_model_of_their_node_or_else_by_their_flavor():
    people = people_in(scenes.measured())
    assert {who: held(person) for who, person in people.items()} == {
        Who("bo"): {"A100-80GB": 16},
        Who("wei"): {"A100-80GB": 8, "t4": 1},
        Who("cy"): {"t4": 6},
        Who("", "scratch"): {"A100-80GB": 6},
        Who("dee"): {"a100": 4},
        Who("ana"): {},
    }
    ana = people[Who("ana")]
    assert (ana.running, ana.waiting, ana.awaited, ana.waiting_since, ana.failed) == (0, 1, 8 * ONE, START - 1500, 1)


def test_nobody_is_said_to_have_no_idle_gpus_while_some_are_unmeasured():
    idle = {who.user or who.namespace: person.idle for who, person in people_in(scenes.measured()).items()}
    assert idle == {"bo": 1, "wei": 8, "cy": None, "scratch": 0, "dee": None, "ana": 0}


def test_without_pods_it_is_what_the_queue_has_reserved():
    world = World(
        m.flavor("a100"), m.cluster_queue("q", {"a100": {"gpu": 8}}), m.local_queue("a", "q"), hidden=["pods"]
    )
    world.admit(m.job("a", "train", {"gpu": 2}, pods=3), "q", "a100")
    assert held(people_in(world)[Who("", "a")]) == {"a100": 6}


def test_a_pod_that_has_no_node_holds_nothing():
    world = World(m.node("big", {"gpu": 2}))
    job = world.add(m.job("a", "train", {"gpu": 2}, pods=2))
    for name, node in (("placed", "big"), ("pending", None)):
        world.pod(job, name, job["spec"]["template"], node)
    assert people_in(world)[Who("", "a")].held == {Accelerator(m.GPU, None): 2 * ONE}


def test_claimed_devices_are_unknown_until_they_are_measured():
    world = World(m.node("big", {"cpu": 8}), gpu_source())
    world.run(m.job("a", "train", {"cpu": 1}, resourceClaims=[{"name": "gpu", "resourceClaimName": "mine"}]))
    person = people_in(world)[Who("", "a")]
    assert (person.has_uncounted_claims, person.idle) == (True, None)
    world.add(pod_gpus(world.find("Pod", "train-0"), *[{"busy": 1, "model": "H100"}] * 2))
    person = people_in(world)[Who("", "a")]
    assert (person.has_uncounted_claims, person.idle, held(person)) == (False, 0, {"H100": 2})


def test_claimed_devices_count_once_although_their_queue_has_another_name_for_them():
    world = claims.cluster()
    claims.admitted(world, "holder", pods=2, count=3)
    [person] = people_in(world).values()
    assert held(person) == {"a": 6}
