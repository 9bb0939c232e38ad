"""The two tests that a job must pass: enqueue, which admits its PodGroup, and allocate, which places its pods."""

import pytest

from tests.lab import manifests as m
from tests.rules.volcano.cluster import NO_OVERCOMMIT, Volcano, config, guarantee, one_queue, queue, siblings

EITHER_PLUGIN = pytest.mark.parametrize("plugin", ["proportion", "capacity"])
BOTH_STEPS = pytest.mark.parametrize("phase", ["Pending", "Inqueue"])


@EITHER_PLUGIN
@BOTH_STEPS
def test_a_job_that_exactly_fills_its_queue_starts(plugin, phase):
    world = one_queue(plugin=plugin)
    world.vcjob("holder", "q", {"cpu": 6}, "Running")
    world.vcjob("waiter", "q", {"cpu": 2}, phase, pods=2)
    gate = "volcano" if phase == "Pending" else "nodes"
    assert world.outcome("waiter") == ("starts", "starting", gate)


@EITHER_PLUGIN
@BOTH_STEPS
def test_a_job_that_overfills_its_queue_waits_for_the_holders(plugin, phase):
    world = one_queue(queue("other"), plugin=plugin)
    world.vcjob("small", "q", {"cpu": 2}, "Running")
    world.vcjob("large", "q", {"cpu": 4}, "Running")
    world.vcjob("waiter", "q", {"cpu": "2001m"}, phase, pods=2)
    world.vcjob("elsewhere", "other", {"cpu": 9}, "Running")
    job = world.job("waiter")
    assert (job["system"], job["queue"], job["evidence"], job["unchecked"]) == ("volcano", "q", "computed", [])
    assert world.outcome("waiter") == ("starts", "quota", "volcano")
    assert job["shortfall"] == [{"resource": "cpu", "flavor": None, "amount": 0.002}]
    assert world.holders("waiter") == ["large", "small"]
    assert "Needs 4" in job["explanation"]
    assert "available in q" in job["explanation"]


def test_an_admitted_job_reserves_its_minimum_before_it_has_a_pod_placed():
    world = one_queue()
    world.vcjob("admitted", "q", {"cpu": 3}, "Inqueue", pods=3, gang=2)
    world.vcjob("waiter", "q", {"cpu": 5})
    assert (world.shortfall("waiter"), world.holders("waiter")) == ({"cpu": 1}, ["admitted"])


def test_a_running_job_reserves_the_part_of_its_minimum_that_it_does_not_hold():
    world = one_queue()
    world.vcjob("driver", "q", {"cpu": 1}, "Running", minResources={"cpu": 8})
    world.vcjob("waiter", "q", {"cpu": 5})
    assert world.shortfall("waiter") == {"cpu": 3}


def test_a_pending_job_reserves_nothing():
    world = one_queue()
    world.vcjob("holder", "q", {"cpu": 4}, "Running")
    world.vcjob("older", "q", {"cpu": 8})
    world.vcjob("waiter", "q", {"cpu": 7})
    assert (world.shortfall("waiter"), world.holders("waiter")) == ({"cpu": 1}, ["holder"])


def test_a_job_that_fell_back_to_pending_counts_for_the_pods_that_it_still_holds():
    world = one_queue()
    group = world.group_of(world.vcjob("broken", "q", {"cpu": 3}, "Running", pods=3, placed=1))
    world.add(group | {"status": {"phase": "Pending"}})
    world.vcjob("waiter", "q", {"cpu": 1}, minResources={"cpu": 9})
    assert world.shortfall("waiter") == {"cpu": 2}


def test_enqueue_does_not_count_pods_beyond_a_jobs_minimum():
    world = one_queue()
    world.server("api", "q", {"cpu": 2}, pods=4)
    world.vcjob("waiter", "q", {"cpu": 1}, minResources={"cpu": 8})
    assert world.verdict("waiter") == ("starts", "starting")


def test_allocate_does_count_pods_beyond_a_jobs_minimum():
    world = one_queue()
    world.server("api", "q", {"cpu": 2}, pods=4)
    world.vcjob("waiter", "q", {"cpu": 3})
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("stuck", "quota"), {"cpu": 1})


def test_the_shortfall_is_that_of_the_step_which_lacks_more():
    world = one_queue()
    world.vcjob("holder", "q", {"cpu": 8}, "Running")
    world.vcjob("admitted", "q", {"cpu": 1}, "Inqueue")
    world.vcjob("by-enqueue", "q", {"cpu": 5})
    world.vcjob("by-allocate", "q", {"cpu": 5}, minResources={"cpu": 2})
    assert (world.shortfall("by-enqueue"), world.shortfall("by-allocate")) == ({"cpu": 4}, {"cpu": 3})


def test_a_job_lacks_no_more_than_it_asks_in_a_queue_that_is_overdrawn():
    world = one_queue()
    world.vcjob("holder", "q", {"cpu": 14}, "Running")
    world.vcjob("waiter", "q", {"cpu": 2})
    assert world.shortfall("waiter") == {"cpu": 2}


def test_only_the_resources_that_a_job_asks_for_are_tested():
    world = Volcano(config("capacity"), queue("q", {"cpu": 10, "gpu": 2}), node={"cpu": 100, "gpu": 8})
    world.vcjob("holder", "q", {"gpu": 4}, "Running")
    world.vcjob("plain", "q", {"cpu": 1})
    world.vcjob("accelerated", "q", {"cpu": 1, "gpu": 1})
    assert world.verdict("plain") == ("starts", "starting")
    assert world.shortfall("accelerated") == {m.GPU: 1}


def test_pod_counts_and_the_resourcequota_keys_of_a_minimum_are_not_tested():
    world = Volcano(config("capacity"), queue("q", {"cpu": 10, "pods": 1}))
    minimum = {"cpu": 2, "pods": 2, "count/pods": 2, "requests.cpu": 2, "limits.cpu": 2, m.GPU: 0}
    world.vcjob("waiter", "q", {"cpu": 1}, pods=2, minResources=minimum)
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_group_without_min_resources_is_admitted_untested_and_reserves_nothing():
    world = one_queue()
    world.vcjob("reserver", "q", {"cpu": 1}, "Running", minResources={"cpu": 10})
    world.vcjob("waiter", "q", {"cpu": 5}, minResources=None)
    assert world.verdict("waiter") == ("starts", "starting")


def test_without_the_enqueue_action_a_minimum_is_not_tested():
    world = one_queue()
    world.add(config("capacity", actions="allocate, backfill"))
    world.vcjob("waiter", "q", {"cpu": 5}, minResources={"cpu": 50})
    assert world.verdict("waiter") == ("starts", "starting")


@BOTH_STEPS
def test_in_a_hierarchy_a_job_waits_for_whoever_fills_an_ancestor(phase):
    world = siblings(queue("a"), queue("b"), queue("outside", parent="root"))
    world.vcjob("sibling", "a", {"cpu": 8}, "Running")
    world.vcjob("stranger", "outside", {"cpu": 8}, "Running")
    world.vcjob("waiter", "b", {"cpu": 5}, phase)
    assert (world.shortfall("waiter"), world.holders("waiter")) == ({"cpu": 3}, ["sibling"])
    assert "available in org" in world.explanation("waiter")


def overcommitted(plugin):
    """Of 100 cores, Volcano's pods use 30, the default scheduler's use 40, and 20 are reserved."""
    world = Volcano(config(plugin, "capacity"), queue("a"), queue("b"))
    world.vcjob("running", "a", {"cpu": 10}, "Running", pods=3, gang=1)
    world.batch_job("foreign", {"cpu": 40}, ["big"])
    world.vcjob("admitted", "a", {"cpu": 20}, "Inqueue")
    world.vcjob("waiter", "b", {"cpu": 70})
    return world


@pytest.mark.parametrize(("factor", "lacking"), [(None, 40), (1, 60), (1.5, 10), (1.125, 47.5), (0.9, 40)])
def test_overcommit_admits_up_to_the_nodes_times_its_factor_which_is_at_least_one(factor, lacking):
    plugin = {"name": "overcommit", "arguments": {"overcommit-factor": factor}} if factor else "overcommit"
    world = overcommitted(plugin)
    assert (world.job("waiter")["cause"], world.shortfall("waiter")) == ("quota", {"cpu": lacking})
    assert world.holders("waiter") == ["foreign", "running", "admitted"]


@pytest.mark.parametrize("plugin", ["binpack", {"name": "overcommit", "enableJobEnqueued": False}])
def test_overcommit_does_nothing_when_absent_or_switched_off(plugin):
    assert overcommitted(plugin).shortfall("waiter") == {}


def test_overcommit_follows_other_schedulers_pods_as_they_come_and_go():
    world = overcommitted(NO_OVERCOMMIT)
    assert world.shortfall("waiter") == {"cpu": 60}
    world.delete(world.find("Job", "foreign"))
    assert world.shortfall("waiter") == {"cpu": 20}


def contested():
    """Queue a, with three times the weight, wants all 100 cores, so b deserves 25. It holds 24."""
    world = Volcano(config("proportion"), queue("a", weight=3), queue("b"))
    world.vcjob("holder", "b", {"cpu": 24}, "Running")
    world.vcjob("hungry", "a", {"cpu": 25}, "Running", pods=5, gang=1, placed=2)
    return world


@BOTH_STEPS
def test_proportion_places_pods_up_to_the_queues_share_and_no_further(phase):
    world = contested()
    world.vcjob("waiter", "b", {"cpu": 3}, phase, pods=2)
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"cpu": 5})
    assert world.holders("waiter") == ["hungry", "holder"]


def test_a_queues_share_grows_when_its_rival_asks_for_less():
    world = contested()
    world.vcjob("waiter", "b", {"cpu": 6}, "Inqueue")
    assert world.verdict("waiter") == ("starts", "quota")
    world.delete(world.find("Job", "hungry"))
    assert world.verdict("waiter") == ("starts", "starting")


@pytest.mark.parametrize(("cpu", "cause"), [("33333m", "starting"), ("33334m", "quota")])
def test_a_share_that_does_not_divide_evenly_is_enforced_to_the_millicore(cpu, cause):
    world = Volcano(config("proportion"), queue("a", weight=2), queue("b"))
    world.vcjob("hungry", "a", {"cpu": 10}, "Running", pods=12, gang=1, placed=6)
    world.vcjob("waiter", "b", {"cpu": cpu}, "Inqueue")
    assert world.verdict("waiter") == ("starts", cause)


@EITHER_PLUGIN
@BOTH_STEPS
def test_a_gang_larger_than_its_queue_never_fits(plugin, phase):
    world = one_queue(plugin=plugin)
    world.vcjob("holder", "q", {"cpu": 3}, "Running")
    world.vcjob("huge", "q", {"cpu": 4}, phase, pods=3)
    assert (world.outcome("huge"), world.shortfall("huge")) == (("never", "exceeds-quota", "volcano"), {"cpu": 5})
    assert "Asks 12 CPU; q can reach at most 10, even when empty." in world.explanation("huge")


def test_a_job_larger_than_its_queue_starts_if_its_gang_fits():
    world = one_queue()
    world.vcjob("elastic", "q", {"cpu": 5}, pods=6, gang=2)
    assert world.verdict("elastic") == ("starts", "starting")


@pytest.mark.parametrize(("phase", "verdict"), [("Pending", "never"), ("Inqueue", "starts")])
def test_a_minimum_larger_than_the_queue_matters_only_until_the_job_is_admitted(phase, verdict):
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 1}, phase, minResources={"cpu": 11})
    assert world.job("waiter")["verdict"] == verdict


def test_a_pod_larger_than_the_queue_never_fits_whatever_the_minimum_says():
    world = one_queue()
    world.vcjob("waiter", "q", {"cpu": 11}, minResources={"cpu": 1})
    assert world.verdict("waiter") == ("never", "exceeds-quota")


def test_a_job_that_already_runs_is_not_said_never_to_fit_when_its_queue_shrinks():
    world = one_queue()
    world.server("api", "q", {"cpu": 11}, pods=2, placed=1)
    assert world.job("api")["verdict"] == "stuck"


def test_a_job_larger_than_an_ancestor_never_fits():
    world = siblings(queue("team", {"cpu": 50}))
    world.vcjob("huge", "team", {"cpu": 11})
    assert world.verdict("huge") == ("never", "exceeds-quota")
    assert "org can reach at most 10" in world.explanation("huge")


@pytest.mark.parametrize("capability", [{}, {"cpu": 50}])
def test_a_job_kept_out_by_others_guarantees_never_fits_unless_nodes_may_be_added(capability):
    world = Volcano(config("capacity"), queue("q", capability), queue("rich", guarantee=guarantee(cpu=60)))
    world.vcjob("waiter", "q", {"cpu": 50})
    assert world.verdict("waiter") == ("never", "exceeds-quota")
    assert "at most 40, even when empty (the nodes and other queues' guarantees" in world.explanation("waiter")
    world.add(m.obj("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"))
    assert world.verdict("waiter") == ("unknown", "exceeds-quota")
    assert "autoscaler" in world.explanation("waiter")


def test_more_nodes_would_not_help_a_job_that_exceeds_a_capability_in_any_resource():
    world = one_queue(m.obj("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"))
    world.vcjob("huge", "q", {"cpu": 11, "memory": "1Gi"})
    assert world.verdict("huge") == ("never", "exceeds-quota")


def test_the_verdict_follows_edits_to_the_queue_the_nodes_and_the_configuration():
    world = one_queue(queue("rich", guarantee=guarantee(cpu=85)))
    world.vcjob("waiter", "q", {"cpu": 20})
    assert "at most 10" in world.explanation("waiter")
    world.add(queue("q", {"cpu": 30}))
    assert "at most 15" in world.explanation("waiter")
    world.add(extra := m.node("extra", {"cpu": 5}))
    assert world.verdict("waiter") == ("starts", "starting")
    world.remove(extra)
    assert world.verdict("waiter") == ("never", "exceeds-quota")
    world.add(config())
    assert world.verdict("waiter") == ("starts", "starting")


def test_enqueue_takes_the_tighter_of_the_queue_and_overcommit():
    world = one_queue()
    world.add(config("overcommit", "capacity"))
    world.vcjob("admitted", "q", {"cpu": 8}, "Inqueue")
    world.vcjob("waiter", "q", {"cpu": 5})
    assert world.shortfall("waiter") == {"cpu": 3}
