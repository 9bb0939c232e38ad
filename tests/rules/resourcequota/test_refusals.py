"""The API server's refusals: worked out afresh where ktop can read enough, and reported where it cannot."""

import pytest

from ktop.kube.meta import rfc3339
from tests.lab import manifests as m
from tests.rules.resourcequota.cluster import Namespace, by_class, exceeded

UNSIZED = "failed quota: compute: must specify limits.cpu for: main; requests.memory for: main"
TOO_LARGE = "maximum cpu usage per Container is 2, but limit is 3"


def refused(reason, *objects, hidden=()):
    world = Namespace(*objects, hidden=hidden)
    world.refuse(world.batch_job("waiter", {"cpu": 1}), reason)
    return world


def judgement(world):
    return (*world.outcome("waiter"), world.job("waiter")["evidence"])


def test_without_the_quotas_a_refusal_gives_the_shortfall_and_no_verdict():
    world = refused(exceeded("cpu=4,memory=5", "cpu=3,memory=12", "cpu=4,memory=10"), hidden=["resourcequotas"])
    assert judgement(world) == ("unknown", "quota", "resourcequota", "reported")
    assert world.job("waiter")["shortfall"] == [
        {"resource": "cpu", "flavor": None, "amount": 3},
        {"resource": "memory", "flavor": None, "amount": 5},
    ]
    assert "Needs 4 CPU; 1 is available in compute." in world.explanation("waiter")
    assert "depends on quota compute" in world.explanation("waiter")


def test_without_the_quotas_a_request_above_the_limit_still_never_fits():
    world = refused(exceeded("cpu=5", "cpu=3", "cpu=4"), hidden=["resourcequotas"])
    assert judgement(world) == ("never", "exceeds-quota", "resourcequota", "reported")
    assert world.shortfall("waiter") == {"cpu": 4}
    assert world.explanation("waiter") == "Asks 5 CPU; compute can reach at most 4, even when empty."


@pytest.mark.parametrize(
    ("reason", "hidden", "words"),
    [
        (
            UNSIZED,
            "resourcequotas",
            "Quota compute rejects its pods: every container must state limits.cpu, requests.memory.",
        ),
        (UNSIZED, "limitranges", "every container must state limits.cpu, requests.memory."),
        (TOO_LARGE, "limitranges", f"Its pods are rejected: {TOO_LARGE}."),
    ],
)
def test_a_rejection_that_cannot_be_worked_out_afresh_stands(reason, hidden, words):
    world = refused(reason, hidden=[hidden])
    world.limit({"cpu": 4})
    assert judgement(world) == ("never", "invalid-request", "resourcequota", "reported")
    assert words in world.explanation("waiter")


@pytest.mark.parametrize(
    "reason",
    [
        UNSIZED,
        TOO_LARGE,
        "maximum cpu usage per Pod is 2, but limit is 3",
        "cpu max limit to request ratio per Container is 2, but provided ratio is 3.000000",
    ],
)
def test_a_rejection_is_over_once_the_limit_range_lets_the_pod_in(reason):
    world = refused(reason, m.limit_range("team", max={"cpu": 8, "memory": 8}))
    world.limit({"limits.cpu": 8, "requests.memory": 8})
    world.read_only_own_namespace("limitranges", "resourcequotas")
    assert judgement(world) == ("starts", "starting", "resourcequota", "computed")


def test_a_demand_to_state_requests_is_over_once_the_quota_drops_the_key():
    world = refused(UNSIZED)
    world.limit({"cpu": 4})
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_bound_on_a_volume_claim_stands_whatever_the_bounds_on_containers():
    reason = "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi"
    world = refused(reason, m.limit_range("team", max={"cpu": 8}))
    assert judgement(world) == ("never", "invalid-request", "resourcequota", "reported")


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("ValidatingAdmissionPolicy 'tags' denied request", "depends on the admission check that refuses it,"),
        ("status unknown for quota: compute, resources: cpu", "depends on what the quota's use is,"),
    ],
)
def test_any_other_refusal_is_unknown(reason, words):
    world = refused(reason, hidden=["resourcequotas"])
    assert judgement(world) == ("unknown", "unmodelled", "resourcequota", "reported")
    assert words in world.explanation("waiter")


@pytest.mark.parametrize(
    ("key", "evidence"),
    [
        ("requests.storage", "reported"),
        ("persistentvolumeclaims", "reported"),
        ("count/secrets", "reported"),
        ("count/pods", "computed"),
        ("requests.ephemeral-storage", "computed"),
    ],
)
def test_a_refusal_for_something_other_than_a_pod_is_only_reported(key, evidence):
    world = refused(exceeded(f"{key}=1", f"{key}=2", f"{key}=2"))
    world.limit({key: 2}, {key: 2})
    assert (world.job("waiter")["evidence"], world.shortfall("waiter")) == (evidence, {key: 1})
    assert ("depends on what holds that quota" in world.explanation("waiter")) == (evidence == "reported")


def test_a_refusal_is_worked_out_afresh_from_the_quotas_present_use():
    world = refused(exceeded("cpu=1", "cpu=4", "cpu=4"))
    world.limit({"cpu": 4}, {"cpu": 3})
    assert judgement(world) == ("starts", "starting", "resourcequota", "computed")


def test_what_a_refusal_says_was_requested_adds_to_a_template_that_lacks_it():
    """A webhook gave the pod a memory request, so it is neither unsized nor free of charge."""
    world = refused(exceeded("memory=5", "memory=8", "memory=10"))
    world.batch_job("twin", {"cpu": 1})
    world.limit({"memory": 10}, {"memory": 8})
    assert (world.verdict("waiter"), world.shortfall("waiter")) == (("starts", "quota"), {"memory": 3})


def test_a_key_that_the_quota_has_dropped_since_the_refusal_is_not_tested():
    world = refused(exceeded("memory=5", "memory=8", "memory=10"))
    world.operator_job("spark", exceeded("memory=5", "memory=8", "memory=10"))
    world.limit({"cpu": 4})
    assert [world.verdict(name) for name in ("waiter", "spark")] == [("starts", "starting")] * 2


def test_a_job_known_only_from_its_refusal_is_charged_what_that_names():
    world = Namespace()
    world.service("api", {"cpu": 3, "memory": 1}, ["big"])
    world.limit({"cpu": 4, "memory": 10}, {"cpu": 3, "memory": 1})
    world.operator_job("spark", exceeded("cpu=2", "cpu=3", "cpu=4"))
    world.operator_job("flink", exceeded("cpu=5", "cpu=3", "cpu=4"))
    assert (world.verdict("spark"), world.shortfall("spark")) == (("stuck", "quota"), {"cpu": 1})
    assert (world.verdict("flink"), world.job("flink")["evidence"]) == (("never", "exceeds-quota"), "computed")


def test_a_rejection_of_a_job_known_only_from_its_refusal_stands():
    world = Namespace()
    world.limit({"cpu": 4})
    world.operator_job("waiter", UNSIZED)
    assert judgement(world) == ("never", "invalid-request", "resourcequota", "reported")


def test_without_the_quotas_or_a_refusal_a_job_with_no_pod_is_unknown():
    world = Namespace(hidden=["resourcequotas"])
    world.batch_job("waiter", {"cpu": 1})
    assert world.outcome("waiter") == ("unknown", "unreadable", "resourcequota")
    assert "depends on ResourceQuotas" in world.explanation("waiter")


@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
def test_unreadable_quotas_do_not_hide_a_queue_that_the_job_waits_in(phase):
    world = Namespace(
        m.volcano_queue("q", {"cpu": 4}), m.limit_range("team", max={"cpu": 8}), hidden=["resourcequotas"]
    )
    world.gang(m.volcano_job("team", "holder", "q", {"cpu": 4}), "Running")
    job = world.add(m.volcano_job("team", "waiter", "q", {"cpu": 1}))
    world.add(m.pod_group(job, {"cpu": 1}, phase))
    assert (world.verdict("waiter"), world.job("waiter")["unchecked"]) == (("starts", "quota"), ["resourcequota"])


def test_quotas_read_in_the_jobs_own_namespace_are_enough():
    world = Namespace(m.job("team", "unsized"))
    world.limit({"cpu": 4})
    world.read_only_own_namespace("resourcequotas", "limitranges")
    assert (world.verdict("unsized"), world.job("unsized")["unchecked"]) == (("never", "invalid-request"), [])


@pytest.mark.parametrize("quota", [{"hard": {"cpu": 4}}, {"hard": {"pods": 0}, "scopes": ["BestEffort"]}])
def test_without_the_limit_ranges_a_pod_that_states_nothing_may_yet_get_defaults(quota):
    world = Namespace(m.job("team", "waiter"), hidden=["limitranges"])
    world.limit(**quota)
    assert world.job("waiter")["verdict"] == "unknown"
    assert "depends on LimitRanges" in world.explanation("waiter")


def test_a_refusal_proves_that_a_pod_got_no_defaults():
    world = Namespace(hidden=["limitranges"])
    world.limit({"pods": 0}, scopes=["BestEffort"])
    world.batch_job("untried", {})
    world.refuse(world.batch_job("waiter", {}), exceeded("pods=1", "pods=0", "pods=0"))
    assert [world.job(name)["verdict"] for name in ("untried", "waiter")] == ["unknown", "never"]


@pytest.mark.parametrize(
    ("scope", "pod", "verdict"),
    [
        (by_class("NotIn", "high"), {}, "unknown"),
        (by_class("NotIn", "high"), {"priorityClassName": "low"}, "never"),
        ({"scopes": ["NotTerminating"]}, {}, "never"),
    ],
)
def test_without_the_priority_classes_a_classless_pod_may_yet_get_the_default_class(scope, pod, verdict):
    world = Namespace(hidden=["priorityclasses.scheduling.k8s.io", "limitranges"])
    world.limit({"cpu": 1}, **scope)
    world.batch_job("waiter", {"cpu": 2}, **pod)
    assert world.verdict("waiter") == (verdict, "exceeds-quota")
    assert ("depends on PriorityClasses" in world.explanation("waiter")) == (verdict == "unknown")


def test_a_best_effort_pod_is_known_to_stay_so_if_its_own_namespace_has_no_limit_range():
    world = Namespace(m.job("team", "waiter"))
    world.limit({"pods": 0}, scopes=["BestEffort"])
    world.read_only_own_namespace("limitranges")
    assert world.verdict("waiter") == ("never", "exceeds-quota")


def test_quotas_read_in_the_jobs_own_namespace_are_not_listed_as_unchecked():
    world = Namespace()
    world.bare_pod("waiter", {"cpu": 1})
    world.read_only_own_namespace("resourcequotas")
    assert (world.job("waiter")["decided_by"], world.job("waiter")["unchecked"]) == ("nodes", [])


@pytest.mark.parametrize(
    ("used", "asked", "verdict", "lacking"), [(0, "4500m", "never", 0.5), (1, "3500m", "starts", 0.5)]
)
def test_a_refusal_tells_what_a_webhook_added_to_the_pod(used, asked, verdict, lacking):
    world = Namespace()
    world.limit({"cpu": 4}, {"cpu": used})
    world.refuse(world.batch_job("waiter", {"cpu": 3}), exceeded(f"cpu={asked}", f"cpu={used}", "cpu=4"))
    job = world.job("waiter")
    assert (job["verdict"], [each["amount"] for each in job["shortfall"]]) == (verdict, [lacking])


def test_a_webhook_adds_to_every_pod_of_a_gang():
    world = Namespace(m.volcano_queue("q"))
    world.limit({"cpu": 4}, {"cpu": 2})
    gang = world.add(m.volcano_job("team", "waiter", "q", {"cpu": 2}, pods=2))
    world.add(m.pod_group(gang, {"cpu": 4}, "Inqueue"))
    world.refuse(gang, exceeded("cpu=2500m", "cpu=2", "cpu=4"))
    assert world.verdict("waiter") == ("never", "exceeds-quota")


@pytest.mark.parametrize(("subresource", "verdict"), [("", "starts"), ("status", "never")])
def test_a_refusal_from_before_the_last_edit_proves_nothing(subresource, verdict):
    world = Namespace()
    world.limit({"cpu": 4})
    service = world.refuse(world.service("waiter", {"cpu": 2}), exceeded("cpu=8", "cpu=0", "cpu=4"))
    world.now += 10
    service["metadata"]["managedFields"] = [{"time": rfc3339(world.now), "subresource": subresource}]
    world.add(service)
    assert world.job("waiter")["verdict"] == verdict


@pytest.mark.parametrize(("cleans_up", "verdict"), [(False, "stuck"), (True, "starts")])
def test_finished_jobs_hold_a_quota_on_the_number_of_jobs(cleans_up, verdict):
    world = Namespace()
    spec = {"ttlSecondsAfterFinished": 600} if cleans_up else {}
    world.finish(world.batch_job("old", {"cpu": 1}, ["big"], spec=spec))
    world.limit({"count/jobs.batch": 1}, {"count/jobs.batch": 1})
    world.operator_job("nightly", exceeded("count/jobs.batch=1", "count/jobs.batch=1", "count/jobs.batch=1"))
    job = world.job("nightly")
    assert (job["verdict"], [holder["name"] for holder in job["holders"]]) == (verdict, ["old"])
