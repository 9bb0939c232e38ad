"""Limits, quotas, and the queues and pools that take no job."""

import pytest

from tests.lab import manifests as m
from tests.rules.kai.cluster import GPU, NAMESPACE, Kai, node, queue

NEVER = ("never", "exceeds-quota", "kai")
WAITS = ("starts", "quota", "kai")
CLEAR = ("starts", "starting", "kai")


def test_a_resource_that_is_left_out_is_zero_but_only_for_those_who_ask_for_it():
    world = Kai(queue("q", gpu=(4, 4), cpu=None, memory=None))
    world.train("with-cpu", "q", {"gpu": 1, "cpu": 1})
    world.train("without", "q", 1)
    assert (world.outcome("with-cpu"), world.outcome("without")) == (NEVER, CLEAR)
    assert "a limit that is left out is 0" in world.explanation("with-cpu")


def test_memory_is_in_millions_of_bytes():
    world = Kai(queue("q", memory=(16000, 16000)))
    world.train("binary", "q", {"memory": "16Gi"})
    world.train("decimal", "q", {"memory": "16G"})
    assert (world.outcome("binary"), world.outcome("decimal")) == (NEVER, CLEAR)
    assert "millions of bytes" in world.explanation("binary")


@pytest.mark.parametrize(("resource", "outcome"), [("amd.com/gpu", CLEAR), ("nvidia.com/mig-3g.20gb", NEVER)])
def test_one_number_counts_all_gpus_and_a_slice_by_its_size(resource, outcome):
    world = Kai(queue("q", gpu=(2, 2)), nodes=[m.node("big", {resource: 8})])
    world.train("job", "q", {resource: 1})
    assert world.outcome("job") == outcome


def test_a_parents_limit_binds_and_names_the_holders_in_a_sibling():
    world = Kai(queue("org", gpu=(4, 4)), queue("a", parent="org"), queue("b", parent="org"))
    world.train("holder", "a", 3, on=["big"])
    world.train("job", "b", 2)
    assert (world.outcome("job"), world.shortfall("job"), world.holders("job")) == (WAITS, {GPU: 1}, ["holder"])
    meter = world.meter("b", GPU)
    assert (meter["used"], meter["quota"], meter["ceiling"], meter["available"]) == (0, None, 4, 1)


@pytest.mark.parametrize(
    ("group", "outcome"),
    [
        ({"priority": "build-preemptible"}, CLEAR),
        ({"priority": "build"}, NEVER),
        ({"priority": "build", "preemptibility": "preemptible"}, CLEAR),
        ({"preemptibility": "non-preemptible"}, NEVER),
    ],
)
def test_only_a_preemptible_job_goes_over_quota(group, outcome):
    world = Kai(queue("q", gpu=(1, 8)))
    world.train("job", "q", 2, **group)
    assert world.outcome("job") == outcome


def test_only_non_preemptible_jobs_count_against_the_quota():
    world = Kai(queue("q", gpu=(2, 8)))
    world.train("borrower", "q", 4, on=["big"])
    world.serve("chat", "q", 1, on=["big"])
    world.train("large", "q", 2, priority="build")
    world.train("small", "q", 1, priority="build")
    assert (world.outcome("large"), world.outcome("small")) == (("stuck", "quota", "kai"), CLEAR)
    assert world.holders("large") == ["chat"]
    assert "a priority of 100 or more" in world.explanation("large")


def test_a_priority_that_cannot_be_read_proves_no_never():
    world = Kai(queue("q", gpu=(1, 8)), hidden=["priorityclasses.scheduling.k8s.io"])
    world.train("job", "q", 2, priority="build")
    assert world.outcome("job") == ("unknown", "exceeds-quota", "kai")


def test_only_the_minimum_must_fit():
    world = Kai(queue("q", gpu=(2, 2)))
    world.train("gang", "q", 1, on=[None] * 3)
    world.train("elastic", "q", 1, on=[None] * 3, gang=2)
    subgroups = [{"name": "x", "minMember": 2}, {"name": "y", "minMember": 1}]
    world.train("both", "q", 1, on=[None] * 3, subGroups=subgroups, minMember=None)
    world.train("either", "q", 1, on=[None] * 3, subGroups=subgroups, minMember=None, minSubGroup=1)
    verdicts = [world.verdict(name)[0] for name in ("gang", "elastic", "both", "either")]
    assert verdicts == ["never", "starts", "never", "starts"]


def test_a_gang_larger_than_its_job_never_starts():
    world = Kai(queue("q"))
    world.train("job", "q", 1, on=[None] * 2, gang=3)
    assert world.outcome("job") == ("never", "invalid-request", "kai")


@pytest.mark.parametrize(
    ("name", "cause", "words"),
    [
        ("taem", "queue-missing", "did you mean `team`"),
        ("org", "queue-inactive", "it has child queues"),
        ("orphan", "queue-missing", "`gone` does not exist, though orphan leads to it"),
        ("loop", "queue-inactive", "circle"),
        ("far", "queue-missing", "is in node pool east"),
    ],
)
def test_a_queue_that_takes_no_job(name, cause, words):
    world = Kai(queue("org"), queue("team", parent="org"), queue("orphan", parent="gone"), queue("far", pool="east"))
    world.add(queue("loop", parent="loop"))
    world.train("job", name, 1)
    assert world.outcome("job") == ("blocked", cause, "kai")
    assert words in world.explanation("job")


def test_a_job_gets_only_the_nodes_of_its_pool():
    world = Kai(queue("q"), queue("far", pool="east"), nodes=[node("big", 8), node("small", 2, "east")])
    world.train("too-big", "far", 4, pool="east")
    world.train("holder", "far", 2, on=["small"], pool="east")
    world.train("next", "far", 2, pool="east")
    world.train("here", "q", 8)
    assert world.outcome("too-big") == ("never", "nodes", "nodes")
    assert (world.outcome("next"), world.holders("next")) == (("starts", "nodes", "nodes"), ["holder"])
    assert world.outcome("here") == CLEAR
    assert world.fair_shares() == {"q": 8, "far": 2}


def test_a_changed_limit_is_judged_again():
    world = Kai(queue("q", gpu=(1, 1)))
    world.train("job", "q", 2)
    assert world.outcome("job") == NEVER
    world.add(queue("q", gpu=(1, 2)))
    assert world.outcome("job") == CLEAR


def test_a_required_topology_is_unknown():
    world = Kai(queue("q"))
    world.train("job", "q", 1, topologyConstraint={"requiredTopologyLevel": "rack"})
    assert world.outcome("job") == ("unknown", "unmodelled", "kai")


def test_bare_pods_that_name_a_group_are_one_job():
    world = Kai(queue("q", gpu=(1, 1)))
    world.add(m.obj("scheduling.run.ai/v2alpha2", "PodGroup", "pair", NAMESPACE, spec={"queue": "q", "minMember": 2}))
    for name, outcome in (("one", ("unknown", "behind", "kai")), ("two", NEVER)):
        pod = m.obj("v1", "Pod", name, NAMESPACE, spec=m.template(name, {"gpu": 1})["spec"])
        pod["metadata"]["annotations"] = {"pod-group-name": "pair"}
        world.add(pod)
        assert world.outcome("pair") == outcome


def test_a_waiting_job_holds_nothing():
    world = Kai(queue("q"))
    world.train("job", "q", 9)
    assert (world.job("job")["idle"], world.meter("q", GPU)["used"]) == (False, 0)


def test_the_group_of_a_deleted_pod_is_no_job():
    world = Kai(queue("q"))
    world.serve("chat", "q", 1, on=["big"] * 2)
    world.remove(world.find("Pod", "chat-1"))
    assert [job["name"] for job in world.report()["jobs"]] == ["chat"]
