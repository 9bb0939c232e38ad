import pytest

from tests.lab import manifests as m
from tests.lab.world import World

REFUSED = 'pods "x" is forbidden: exceeded quota: compute, requested: cpu=2, used: cpu=3, limited: cpu=4'


def full(holder=m.job, hidden=(), **pod):
    world = World(m.node("big", {"cpu": 64}), hidden=hidden)
    world.run(holder("ci", "holder", {"cpu": 3}), **pod)
    world.quota("ci", {"cpu": 4}, {"cpu": 3})
    world.event(world.add(m.job("ci", "waiter", {"cpu": 2})), REFUSED)
    return world


@pytest.mark.parametrize(
    ("holder", "pod", "verdict"),
    [(m.job, {}, "starts"), (m.service, {}, "stuck"), (m.job, {"waiting": "ImagePullBackOff"}, "stuck")],
)
def test_it_depends_on_whether_the_holder_ends(holder, pod, verdict):
    assert full(holder, **pod).verdict("waiter") == (verdict, "quota")


def test_a_notebook_may_end_and_the_explanation_says_so():
    world = full()
    world.remove(*world.children(holder := world.find("Job", "holder")), holder)
    world.add(
        m.obj(
            "v1",
            "Pod",
            "notebook",
            "ci",
            spec=m.template("n", {"cpu": 3})["spec"] | {"nodeName": "big"},
            status={"phase": "Running"},
        )
    )
    job = world.job("waiter")
    assert (job["verdict"], job["holders"][0]["ends"]) == ("starts", None)
    assert "rest on notebook" in job["explanation"]


def test_without_the_quota_the_refusal_is_reported():
    job = full(hidden=["resourcequotas"]).job("waiter")
    assert (job["verdict"], job["cause"], job["evidence"], job["shortfall"][0]["amount"]) == (
        "unknown",
        "quota",
        "reported",
        1,
    )


@pytest.mark.parametrize(
    ("spec", "pod", "applies"),
    [
        ({"scopes": ["Terminating"]}, {}, False),
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 5}, True),
        ({"scopes": ["NotBestEffort"]}, {}, True),
        (
            {
                "scopeSelector": {
                    "matchExpressions": [{"scopeName": "PriorityClass", "operator": "NotIn", "values": ["a"]}]
                }
            },
            {},
            True,
        ),
        (
            {
                "scopeSelector": {
                    "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["a"]}]
                }
            },
            {},
            False,
        ),
    ],
)
def test_scopes(spec, pod, applies):
    world = World(m.job("ci", "waiter", {"cpu": 2}, **pod))
    world.quota("ci", {"cpu": 1}, {"cpu": 0}, **spec)
    assert world.job("waiter")["verdict"] == ("never" if applies else "starts")


def test_a_bare_gpu_key_is_never_enforced():
    world = World(m.job("ci", "waiter", {"gpu": 2}))
    world.quota("ci", {m.GPU: 1, f"limits.{m.GPU}": 1}, {m.GPU: 0, f"limits.{m.GPU}": 0})
    assert world.verdict("waiter") == ("starts", "starting")


def test_an_unknown_owner_has_a_row_from_its_refusal_until_a_later_pod_or_until_it_is_old():
    world = full()
    spark, flink = (
        {**m.obj("example.com/v1", "App", name, "ci"), "metadata": {"name": name, "namespace": "ci", "uid": name}}
        for name in ("spark", "flink")
    )
    world.event(spark, REFUSED, reason="SubmissionFailed")
    world.event(flink, REFUSED)
    assert world.verdict("spark") == ("starts", "quota")
    world.now += 5
    world.pod(spark, "driver", m.template("s", {"cpu": 1}), "big")
    assert world.job("spark")["state"] == "running"
    world.now += 1200
    assert "flink" not in [job["name"] for job in world.report()["jobs"]]


def test_a_refusal_outlives_neither_its_job_nor_passes_to_a_namesake():
    world = full()
    world.remove(world.find("Job", "waiter"))
    assert [job["name"] for job in world.report()["jobs"]] == ["holder"]
    world.add(m.job("ci", "waiter", {"cpu": 1}))
    assert world.job("waiter")["message"] is None


def test_a_replica_failure_needs_no_event_and_a_webhooks_denial_is_unknown():
    world = World()
    deployment = world.add(m.service("ci", "api", {"cpu": 1}, kind="Deployment"))
    failure = {
        "type": "ReplicaFailure",
        "status": "True",
        "message": 'admission webhook "policy" denied the request: no',
    }
    world.add(
        m.obj(
            "apps/v1",
            "ReplicaSet",
            "api-1",
            "ci",
            owner=deployment,
            spec=deployment["spec"],
            status={"conditions": [failure]},
        )
    )
    [job] = world.report()["jobs"]
    assert (job["name"], job["verdict"], job["cause"], job["message"]) == (
        "api",
        "unknown",
        "unmodelled",
        failure["message"],
    )


def test_a_job_that_waits_only_for_its_own_pods_runs_in_waves():
    world = World(m.node("big", {"cpu": 64}))
    job = world.add(m.job("ci", "waves", {"cpu": 3}, 4))
    world.pod(job, "first", job["spec"]["template"], "big")
    world.quota("ci", {"cpu": 4}, {"cpu": 3})
    assert (world.job("waves")["state"], *world.verdict("waves")) == ("partial", "starts", "behind")


def gpu_nodes(**hidden):
    world = World(*(m.node(f"n{n}", {"cpu": 64, "gpu": 8}) for n in range(4)), **hidden)
    for n in range(4):
        world.run(m.job("x", f"holder{n}x", {"gpu": 5}), f"n{n}")
    return world


@pytest.mark.parametrize(
    ("asks", "where", "verdict", "words"),
    [
        ({"gpu": 8}, {}, "starts", "12 GPU free, but at most 3 on one node; each pod needs 8"),
        ({"gpu": 9}, {}, "never", "the largest node it may use has 8"),
        ({"gpu": 1}, {"nodeSelector": {"gpu": "h200"}}, "never", "node selector gpu=h200 (4 nodes)"),
    ],
)
def test_nodes(asks, where, verdict, words):
    world = gpu_nodes()
    world.run(m.job("x", "waiter", asks, **where), None)
    assert world.verdict("waiter") == (verdict, "nodes")
    assert words in world.job("waiter")["explanation"]


@pytest.mark.parametrize(
    ("in_template", "gpus", "has_pod", "verdict"),
    [(False, 8, False, "unknown"), (True, 8, False, "never"), (False, 9, False, "never"), (False, 8, True, "never")],
    ids=["added by a webhook", "written by its owner", "too big anyway", "its own pod got none"],
)
def test_a_toleration_that_a_neighbour_has(in_template, gpus, has_pod, verdict):
    world = World(m.node("big", {"gpu": 8}, taints=[{"key": "dedicated", "effect": "NoSchedule"}]))
    tolerant = {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}
    holder = world.add(m.job("x", "holder", {"gpu": 1}, **(tolerant if in_template else {})))
    world.pod(holder, "holder-0", m.template("holder", {"gpu": 1}, **tolerant), "big")
    waiter = m.job("x", "waiter", {"gpu": gpus})
    world.run(waiter, None) if has_pod else world.add(waiter)
    assert world.verdict("waiter") == (verdict, "nodes")


def test_a_cordon_or_sick_devices_prove_no_never():
    sick = m.node("sick", {"gpu": 16})
    sick["status"]["allocatable"] = {m.GPU: "0"}
    for node in (m.node("cordoned", {"gpu": 16}, unschedulable=True), sick):
        world = gpu_nodes()
        world.add(node)
        world.run(m.job("x", "waiter", {"gpu": 16}), None)
        assert world.verdict("waiter") == ("stuck", "nodes")


def test_an_autoscaler_turns_never_into_unknown_and_then_into_scaling():
    world = gpu_nodes()
    [pod] = world.children(world.run(m.job("x", "waiter", {"gpu": 16}), None))
    world.event(pod, "no group fits", "Normal", "NotTriggerScaleUp")
    assert world.verdict("waiter") == ("unknown", "nodes")
    world.now += 1
    world.event(pod, "pod triggered scale-up", "Normal", "TriggeredScaleUp")
    assert world.verdict("waiter") == ("starts", "scaling")


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("0/4 nodes are available: pod has unbound immediate PersistentVolumeClaims.", "unknown"),
        (
            (
                "0/4 nodes are available: 4 Insufficient nvidia.com/gpu. no "
                "new claims to deallocate, preemption: 0/4 nodes"
            ),
            "starts",
        ),
    ],
)
def test_only_a_rule_that_the_scheduler_names_makes_it_unknown(said, verdict):
    world = gpu_nodes()
    [pod] = world.children(world.run(m.job("x", "waiter", {"gpu": 8}), None))
    world.add(pod | {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": said}]}})
    assert world.job("waiter")["verdict"] == verdict
