"""What a pod is charged, by which quotas, and what those quotas' rows show."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import priority_class
from tests.rules.resourcequota.cluster import Namespace, by_class, exceeded

ASKS = {"cpu": 2, "memory": 30, "ephemeral-storage": 50, "hugepages-2Mi": 70, "gpu": 4}
LIMITS = {"cpu": 3, "memory": 40, "ephemeral-storage": 60, "hugepages-2Mi": 70}


@pytest.mark.parametrize(
    ("key", "charge"),
    [
        ("cpu", 2),
        ("requests.cpu", 2),
        ("limits.cpu", 3),
        ("memory", 30),
        ("limits.memory", 40),
        ("ephemeral-storage", 50),
        ("limits.ephemeral-storage", 60),
        ("hugepages-2Mi", 70),
        (f"requests.{m.GPU}", 4),
        ("pods", 1),
        ("count/pods", 1),
    ],
)
def test_each_key_charges_its_own_amount(key, charge):
    world = Namespace()
    world.batch_job("waiter", ASKS, limits=LIMITS)
    world.limit({key: 0})
    assert world.outcome("waiter") == ("never", "exceeds-quota", "resourcequota")
    assert world.job("waiter")["shortfall"] == [{"resource": key, "flavor": None, "amount": charge}]
    world.limit({key: charge})
    assert world.outcome("waiter") == ("starts", "starting", "resourcequota")


def test_a_key_that_the_pod_does_not_ask_for_is_not_tested_even_when_overdrawn():
    world = Namespace()
    world.limit({"cpu": 4, f"requests.{m.GPU}": 1}, {f"requests.{m.GPU}": 2})
    world.batch_job("waiter", {"cpu": 1})
    assert world.verdict("waiter") == ("starts", "starting")


CROSSING = {
    "podAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "namespaces": ["other"]}}
        ]
    }
}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 60}, {}),
        ({"scopes": ["NotTerminating"]}, {}, {"activeDeadlineSeconds": 60}),
        ({"scopes": ["BestEffort"]}, {"asks": {"gpu": 1}}, {"asks": {"memory": 1}}),
        ({"scopes": ["NotBestEffort"]}, {"asks": {"cpu": 1}}, {"asks": {"cpu": 0}}),
        ({"scopes": ["NotBestEffort"]}, {"asks": {"cpu": 0}, "limits": {"cpu": 1}}, {}),
        ({"scopes": ["NotBestEffort"]}, {"resources": {"requests": {"cpu": 1}}}, {}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"affinity": CROSSING}, {}),
        (by_class("In", "high"), {"priorityClassName": "high"}, {"priorityClassName": "low"}),
        (by_class("NotIn", "high"), {}, {"priorityClassName": "high"}),
        (by_class("Exists"), {"priorityClassName": "low"}, {}),
        (by_class("DoesNotExist"), {}, {"priorityClassName": "low"}),
        (
            {"scopes": ["Terminating"], **by_class("Exists")},
            {"activeDeadlineSeconds": 60, "priorityClassName": "low"},
            {"activeDeadlineSeconds": 60},
        ),
    ],
)
def test_a_scoped_quota_charges_only_the_pods_that_match_all_of_its_scopes(scope, inside, outside):
    world = Namespace(priority_class("high", 100), priority_class("low", 1))
    world.limit({"pods": 0}, **scope)
    world.add(m.job("team", "inside", **inside), m.job("team", "outside", **outside))
    jobs = [(job["name"], job["verdict"], job["queue"]) for job in world.report()["jobs"]]
    assert jobs == [("inside", "never", "compute"), ("outside", "starts", None)]


def test_a_quota_scoped_to_volume_claims_charges_no_pod():
    world = Namespace()
    world.limit({"pods": 0}, scopes=["VolumeAttributesClass"])
    world.batch_job("waiter", {"cpu": 1}, affinity=CROSSING)
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_quota_binds_only_its_own_namespace():
    world = Namespace()
    world.limit({"cpu": 1})
    world.batch_job("waiter", {"cpu": 2}, namespace="other")
    assert world.outcome("waiter") == ("starts", "starting", None)


def test_admission_reads_the_hard_limit_in_the_status_and_not_the_one_in_the_spec():
    world = Namespace()
    quota = world.limit({"cpu": 1})
    quota["spec"] = {"hard": {"cpu": "8", "pods": "0"}}
    world.add(quota)
    world.batch_job("waiter", {"cpu": 2})
    assert world.shortfall("waiter") == {"cpu": 1}
    meters = [(meter["resource"], meter["used"], meter["ceiling"]) for meter in world.queue("compute")["resources"]]
    assert meters == [("cpu", 0, 1), ("pods", None, None)]


def test_a_quota_whose_use_is_not_counted_yet_gives_no_verdict():
    world = Namespace()
    world.quota("team", {"cpu": 4}, {})
    world.batch_job("waiter", {"cpu": 2})
    assert world.outcome("waiter") == ("unknown", "unreadable", "resourcequota")
    assert "depends on what the quota's use is" in world.explanation("waiter")
    assert (world.meter("compute")["used"], world.meter("compute")["available"]) == (None, None)


@pytest.mark.parametrize(("used", "available"), [(3, 1), (6, 0)])
def test_a_quotas_row_shows_its_use_and_its_jobs(used, available):
    world = Namespace()
    world.batch_job("holder", {"cpu": used}, ["big"])
    world.batch_job("waiter", {"cpu": 2})
    world.limit({"cpu": 4}, {"cpu": used})
    row, meter = world.queue("compute"), world.meter("compute")
    assert (row["system"], row["kind"], row["namespace"]) == ("resourcequota", "ResourceQuota", "team")
    assert (row["parent"], row["state"], row["running"], row["waiting"]) == (None, None, 1, 1)
    assert [meter[field] for field in ("used", "quota", "ceiling", "available", "idle")] == [used, 4, 4, available, 0]
    assert world.shortfall("waiter") == {"cpu": 2 - available}


def test_what_a_job_in_trouble_holds_is_idle():
    world = Namespace()
    world.batch_job("healthy", {"cpu": 1}, ["big"])
    world.run(m.job("team", "broken", {"cpu": 2}), waiting="ImagePullBackOff")
    world.limit({"cpu": 4, f"requests.{m.GPU}": 4}, {"cpu": 3})
    assert [meter["idle"] for meter in world.queue("compute")["resources"]] == [2, 0]


def test_every_quota_is_tested_though_a_refusal_names_only_one():
    world = Namespace()
    world.batch_job("holder", {"cpu": 3, "memory": 30}, ["big"])
    world.limit({"cpu": 4}, {"cpu": 3}, name="first")
    world.limit({"memory": 35}, {"memory": 30}, name="second")
    world.refuse(world.batch_job("waiter", {"cpu": 2, "memory": 20}), exceeded("cpu=2", "cpu=3", "cpu=4", "first"))
    assert (world.shortfall("waiter"), world.holders("waiter")) == ({"cpu": 1, "memory": 15}, ["holder"])


@pytest.mark.parametrize("tight", ["a", "b", "c"])
def test_of_several_quotas_on_one_key_the_tightest_is_the_jobs_queue(tight):
    world = Namespace()
    world.batch_job("holder", {"cpu": 3}, ["big"])
    for name in "abc":
        world.limit({"cpu": 4 if name == tight else 5}, {"cpu": 3}, name=name)
    world.batch_job("waiter", {"cpu": 3})
    assert (world.job("waiter")["queue"], world.shortfall("waiter")) == (tight, {"cpu": 2})
    assert f"Needs 3 CPU; 1 is available in {tight}. Held by holder (3 CPU" in world.explanation("waiter")
    assert world.job("holder")["queue"] == "a"


def test_a_job_that_never_fits_is_in_the_quota_that_is_too_small():
    world = Namespace()
    world.limit({"cpu": 40}, name="ample")
    world.limit({"cpu": 4}, name="small")
    world.batch_job("huge", {"cpu": 5})
    assert world.job("huge")["queue"] == "small"
    assert world.explanation("huge") == "Asks 5 CPU; small can reach at most 4, even when empty."


@pytest.mark.parametrize(
    ("hard", "pod", "missing"),
    [
        ({"cpu": 4, "requests.memory": 4}, {}, "cpu, requests.memory"),
        ({"limits.cpu": 4}, {"asks": {"cpu": 1}}, "limits.cpu"),
        ({"cpu": 4}, {"asks": {"cpu": 1}, "initContainers": [m.container(name="setup")]}, "cpu"),
        ({"cpu": 4, "limits.cpu": 4}, {"limits": {"cpu": 1}}, None),
        ({"cpu": 4}, {"resources": {"requests": {"cpu": 1}}}, None),
        ({"ephemeral-storage": 4, f"requests.{m.GPU}": 4, "pods": 4}, {}, None),
    ],
)
def test_a_quota_on_cpu_or_memory_makes_every_container_state_it(hard, pod, missing):
    world = Namespace(m.job("team", "waiter", **pod))
    world.limit(hard)
    if missing:
        assert world.outcome("waiter") == ("never", "invalid-request", "resourcequota")
        assert f"Quota compute rejects its pods: every container must state {missing}." in world.explanation("waiter")
    else:
        assert world.verdict("waiter") == ("starts", "starting")


def test_a_quota_demands_nothing_of_a_pod_outside_its_scope():
    world = Namespace(m.job("team", "waiter"))
    world.limit({"cpu": 4}, scopes=["Terminating"])
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_limit_ranges_default_states_it_for_them():
    world = Namespace(m.job("team", "waiter"))
    world.limit({"cpu": 4})
    assert world.verdict("waiter") == ("never", "invalid-request")
    world.add(m.limit_range("team", defaultRequest={"cpu": 5}))
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("never", "exceeds-quota"), {"cpu": 1})


def test_a_limit_range_rejects_a_pod_without_any_quota_until_it_is_removed():
    world = Namespace(bounds := m.limit_range("team", max={"cpu": 2}))
    world.batch_job("waiter", {"cpu": 3}, limits={"cpu": 3})
    assert world.outcome("waiter") == ("never", "invalid-request", "resourcequota")
    assert "allows at most 2 CPU per container, and it asks 3" in world.explanation("waiter")
    world.remove(bounds)
    assert world.verdict("waiter") == ("starts", "starting")


@pytest.mark.parametrize("rule", [m.limit_range("team", max={"cpu": 2}), None], ids=["LimitRange", "ResourceQuota"])
def test_a_job_that_still_waits_in_a_queue_is_told_that_its_pods_will_be_rejected(rule):
    world = Namespace(m.volcano_queue("q"))
    if rule:
        world.add(rule)
    else:
        world.limit({"cpu": 2})
    world.gang(m.volcano_job("team", "large", "q", {"cpu": 3}))
    world.gang(m.volcano_job("team", "small", "q", {"cpu": 1}))
    assert (world.job("large")["verdict"], world.job("large")["decided_by"]) == ("never", "resourcequota")
    assert world.outcome("small") == ("starts", "starting", "volcano")
