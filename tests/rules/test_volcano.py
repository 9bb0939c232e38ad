import pytest

from tests.lab import manifests as m
from tests.lab.world import World


def config(*plugins, actions="enqueue, allocate"):
    text = f"actions: {actions}\ntiers: [{{plugins: [{', '.join(f'{{name: {plugin}}}' for plugin in plugins)}]}}]"
    return m.obj(
        "v1", "ConfigMap", "volcano-scheduler-configmap", "volcano-system", data={"volcano-scheduler.conf": text}
    )


def contested(*settings):
    """B holds 24 of 100 cores and asks 6 more, while a service in A, with three times the weight, wants them all."""
    world = World(m.node("big", {"cpu": 100}), m.volcano_queue("a", weight=3), *settings)
    world.add(m.volcano_queue("b", {"cpu": 40}, guarantee={"resource": {"cpu": 10}}))
    world.gang(m.volcano_job("b", "holder", "b", {"cpu": 24}), "Running")
    world.gang(m.volcano_job("a", "hungry", "a", {"cpu": 60}, 2, gang=1), "Inqueue")
    world.gang(m.volcano_job("b", "newcomer", "b", {"cpu": 6}), "Inqueue")
    return world


def test_proportion_holds_a_queue_to_its_weighted_share():
    world = contested(config("proportion"))
    assert {
        q["name"]: (q["resources"][0]["quota"], q["resources"][0]["ceiling"]) for q in world.report()["queues"]
    } == {"a": (75, 90), "b": (25, 40)}
    assert (world.verdict("newcomer"), world.job("newcomer")["shortfall"][0]["amount"]) == (("starts", "quota"), 5)


def test_capacity_lets_it_through_at_once():
    assert contested(config("capacity")).verdict("newcomer") == ("starts", "starting")


def nested(*settings):
    world = World(m.node("big", {"cpu": 100}), m.volcano_queue("root"), m.volcano_queue("org", {"cpu": 8}), *settings)
    world.add(m.volcano_queue("team", parent="org"))
    world.gang(m.volcano_job("t", "above-parent", "team", {"cpu": 9}))
    return world


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ([config("capacity, enableHierarchy: true")], "never"),
        ([config("proportion")], "starts"),
        ([], "unknown"),
        ([config("proportion", "mystery")], "unknown"),
    ],
)
def test_a_verdict_must_hold_under_whatever_may_be_in_force(settings, verdict):
    assert nested(*settings).job("above-parent")["verdict"] == verdict


def test_a_job_in_a_parent_queue_halts_the_hierarchy():
    world = nested(config("capacity, enableHierarchy: true"))
    world.gang(m.volcano_job("t", "misplaced", "org", {"cpu": 1}))
    world.gang(m.volcano_job("t", "innocent", "team", {"cpu": 1}))
    assert world.verdict("misplaced") == world.verdict("innocent") == ("blocked", "queue-inactive")


def test_overcommit_counts_other_schedulers_pods():
    world = World(m.node("big", {"cpu": 100}), m.volcano_queue("a"), config("overcommit", "capacity"))
    world.run(m.job("x", "other", {"cpu": 90}))
    world.gang(m.volcano_job("a", "gang", "a", {"cpu": 20}, 2))
    assert world.job("gang")["shortfall"][0] == {"resource": "cpu", "flavor": None, "amount": 10}


def test_a_missing_queue_an_aborted_job_and_an_autoscaler():
    world = World(m.node("big", {"cpu": 10}), m.volcano_queue("genomics"), config("proportion"))
    world.gang(m.volcano_job("a", "typo", "genomcs", {"cpu": 1}))
    world.add(m.volcano_job("a", "aborted", "genomics", {"cpu": 1}) | {"status": {"state": {"phase": "Aborted"}}})
    world.gang(m.volcano_job("a", "wide", "genomics", {"cpu": 8}, 2))
    assert [world.verdict(name) for name in ("typo", "aborted")] == [
        ("blocked", "queue-missing"),
        ("blocked", "deactivated"),
    ]
    assert world.job("wide")["verdict"] == "never"
    world.add(m.obj("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"))
    assert world.job("wide")["verdict"] == "unknown"
