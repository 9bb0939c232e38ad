"""A name that refers to nothing blocks its job. The messages are those of Kubernetes 1.34 and Kueue 0.19."""

import pytest

from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.test_kueue import kueue

MISSING = ("blocked", "invalid-request", "missing-reference")
CLAIM = {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "dta"}}]}
TEMPLATE = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "dta"}]}
# How a pod spec names each, and the API version, kind and namespace of the object.
KINDS = {
    "priority class": ({"priorityClassName": "dta"}, "scheduling.k8s.io/v1", "PriorityClass", None),
    "runtime class": ({"runtimeClassName": "dta"}, "node.k8s.io/v1", "RuntimeClass", None),
    "service account": ({"serviceAccountName": "dta"}, "v1", "ServiceAccount", "x"),
    "volume claim": (CLAIM, "v1", "PersistentVolumeClaim", "x"),
    "claim template": (TEMPLATE, "resource.k8s.io/v1", "ResourceClaimTemplate", "x"),
}
UNREADABLE = [
    "priorityclasses.scheduling.k8s.io",
    "runtimeclasses.node.k8s.io",
    "serviceaccounts",
    "persistentvolumeclaims",
    "resourceclaimtemplates.resource.k8s.io",
]


def answer(world, name="j"):
    job = world.job(name)
    return job["verdict"], job["cause"], job["cause_detail"]


@pytest.mark.parametrize("noun", KINDS)
def test_it_is_blocked_until_the_object_exists(noun):
    spec, api_version, kind, namespace = KINDS[noun]
    world = World(m.node("big", {"cpu": 8}), m.obj(api_version, kind, "data", namespace), m.job("x", "j", **spec))
    assert answer(world) == MISSING
    job = world.job("j")
    assert (job["evidence"], job["decided_by"]) == ("computed", "references")
    assert job["explanation"] == f"It names {noun} `dta`, which does not exist; did you mean `data`?"
    named = world.add(m.obj(api_version, kind, "dta", namespace))
    assert answer(world) == ("starts", "starting", None)
    world.remove(named)
    assert answer(world) == MISSING


@pytest.mark.parametrize("noun", KINDS)
def test_what_cannot_be_read_is_not_missing(noun):
    world = World(m.node("big", {"cpu": 8}), m.job("x", "j", **KINDS[noun][0]), hidden=UNREADABLE)
    assert answer(world) == ("starts", "starting", None)


def test_one_in_another_namespace_neither_serves_nor_is_suggested():
    world = World(m.node("big", {"cpu": 8}), m.obj("v1", "PersistentVolumeClaim", "dta", "y"), m.job("x", "j", **CLAIM))
    assert world.job("j")["explanation"] == "It names volume claim `dta`, which does not exist."


@pytest.mark.parametrize(
    ("noun", "said"),
    [
        ("priority class", "no PriorityClass with name dta was found"),
        ("runtime class", 'pod rejected: RuntimeClass "dta" not found'),
        ("service account", 'error looking up service account x/dta: serviceaccount "dta" not found'),
    ],
)
def test_a_refusal_serves_a_user_who_may_not_read_the_kind(noun, said):
    world = World(m.node("big", {"cpu": 8}), hidden=UNREADABLE)
    world.event(world.add(m.job("x", "j")), f'Error creating: pods "j-" is forbidden: {said}')
    assert (answer(world), world.job("j")["evidence"]) == (MISSING, "reported")
    assert f"{noun} `dta`" in world.job("j")["explanation"]


def test_the_scheduler_reports_a_claim_and_an_event_reports_a_template():
    world = World(m.node("big", {"cpu": 8}), hidden=UNREADABLE)
    [pod] = world.children(world.run(m.job("x", "j", **CLAIM), node=None))
    said = '0/1 nodes are available: persistentvolumeclaim "dta" not found. not found'
    world.add(pod | {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": said}]}})
    assert answer(world) == MISSING

    [pod] = world.children(world.run(m.job("x", "k", **TEMPLATE), node=None))
    said = 'resource claim template "dta": resourceclaimtemplate.resource.k8s.io "dta" not found'
    world.event(pod, said, reason="FailedResourceClaimCreation")
    assert answer(world, "k") == MISSING
    world.add(pod | {"status": {"resourceClaimStatuses": [{"name": "gpu"}]}})
    assert answer(world, "k") != MISSING


def test_a_refusal_from_before_the_object_was_created_blocks_nothing():
    world = World(m.node("big", {"cpu": 8}), m.obj("v1", "ServiceAccount", "dta", "x"))
    job = world.add(m.job("x", "j", serviceAccountName="dta"))
    world.event(job, 'pods "j-" is forbidden: error looking up service account x/dta: serviceaccount "dta" not found')
    assert world.job("j")["verdict"] != "blocked"


def test_a_pod_that_exists_no_longer_needs_its_class_or_account():
    world = World(m.node("big", {"cpu": 8}))
    world.run(m.job("x", "j", priorityClassName="gone", serviceAccountName="gone"), node=None)
    assert answer(world) == ("starts", "starting", None)


def test_names_that_kubernetes_itself_provides():
    world = World(
        m.node("big", {"cpu": 8}), m.job("x", "j", serviceAccountName="default"), m.service("x", "s", **CLAIM)
    )
    assert [answer(world, name)[0] for name in "js"] == ["starts", "starts"]


def test_a_holder_that_cannot_be_scheduled_keeps_its_quota():
    world = World(m.node("big", {"cpu": 8}))
    world.quota("x", {"cpu": 4}, {"cpu": 4})
    world.run(m.job("x", "holder", {"cpu": 4}, **CLAIM), node=None)
    world.add(m.job("x", "j", {"cpu": 1}))
    assert (answer(world, "holder"), world.verdict("j")) == (MISSING, ("stuck", "quota"))


def test_a_volcano_jobs_priority_class_goes_to_its_pods():
    job = m.volcano_job("x", "j", "default", {"cpu": 1})
    job["spec"]["priorityClassName"] = "dta"
    world = World(m.node("big", {"cpu": 8}), m.volcano_queue("default"))
    world.gang(job)
    assert answer(world) == MISSING


def test_a_typo_in_kueues_priority_class_is_not_kueue_being_down():
    def without_workload(**hidden):
        world = kueue(m.cluster_queue("x", {"a": {"cpu": 8}}), **hidden)
        labels = {m.QUEUE_LABEL: "main", "kueue.x-k8s.io/priority-class": "hgih"}
        world.add(m.job("x", "j", {"cpu": 1}, labels=labels, spec={"suspend": True}))
        world.now += 600
        return world

    assert answer(without_workload()) == MISSING
    tenant = without_workload(hidden=["workloadpriorityclasses.kueue.x-k8s.io"])
    assert "as when priority class hgih does not exist" in tenant.job("j")["explanation"]


def test_kueue_does_not_look_at_the_class_again_once_there_is_a_workload():
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 8}}))
    world.submit(m.job("x", "j", {"cpu": 1}, labels={m.QUEUE_LABEL: "main", "kueue.x-k8s.io/priority-class": "gone"}))
    assert answer(world) == ("starts", "starting", None)
