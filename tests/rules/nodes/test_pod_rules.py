"""Affinity, spread and host ports. The right values are those of kube-scheduler's filters."""

import pytest

from ktop.model.placement import Placement
from ktop.model.tied_jobs import TiedJobs
from tests.lab import manifests as m
from tests.rules.nodes.zones import CPU, FULL, STARTS_NOW, Zones

DB = {"app": "db"}
OWN = {"app": "waiter"}
ANTI = "pod-anti-affinity"


@pytest.mark.parametrize(("holder", "verdict"), [("service", "stuck"), ("batch_job", "starts")])
def test_anti_affinity_lasts_as_long_as_the_pod_in_the_way(holder, verdict):
    world = Zones()
    getattr(world, holder)("db", CPU, ["a1", "b1"])
    world.batch_job("by-node", CPU, [None], **m.apart_from(DB))
    world.batch_job("waiter", CPU, [None], **m.apart_from(DB, "zone"))
    assert (world.answer("by-node"), world.answer()) == (STARTS_NOW, (verdict, "nodes", ANTI))
    assert world.holders("waiter") == ["db"]
    assert "may not share a zone with db, which rules out all 3 nodes that suit it" in world.explanation("waiter")


def test_a_running_pods_anti_affinity_keeps_newcomers_out_until_it_goes():
    world = Zones("a1", "a2")
    db = world.service("db", CPU, ["a1"], **m.apart_from(OWN, "zone"))
    world.batch_job("waiter", CPU, [None])
    world.batch_job("other", CPU, [None])
    assert (world.answer(), world.answer("other")) == (("stuck", "nodes", ANTI), STARTS_NOW)
    world.delete(db)
    assert world.answer() == STARTS_NOW


def test_a_node_without_the_label_is_out_for_affinity_and_in_for_anti_affinity():
    world = Zones("a1")
    world.service("db", CPU, ["a1"])
    world.batch_job("apart", CPU, [None], **m.apart_from(DB, "rack"))
    world.batch_job("beside", CPU, [None], **m.beside(DB, "rack"))
    assert (world.answer("apart"), world.verdict("beside")) == (STARTS_NOW, ("never", "nodes"))


@pytest.mark.parametrize(
    ("term", "verdict"),
    [
        ({}, "starts"),
        ({"namespaces": ["other"]}, "stuck"),
        ({"namespaceSelector": {}}, "stuck"),
        ({"namespaceSelector": {"matchLabels": {"tier": "prod"}}}, "stuck"),
        ({"namespaceSelector": {"matchLabels": {"tier": "test"}}}, "starts"),
    ],
)
def test_a_term_sees_only_its_namespaces(term, verdict):
    world = Zones("a1")
    world.add(m.namespace("other", {"tier": "prod"}))
    world.service("db", CPU, ["a1"], namespace="other")
    world.batch_job("waiter", CPU, [None], **m.apart_from(DB, **term))
    assert world.answer()[0] == verdict


@pytest.mark.parametrize(("field", "verdict"), [("matchLabelKeys", "starts"), ("mismatchLabelKeys", "stuck")])
def test_label_keys_take_their_values_from_the_pod(field, verdict):
    world = Zones("a1")
    world.service("db", CPU, ["a1"])
    world.batch_job("waiter", CPU, [None], **m.apart_from({}, **{field: ["app"]}))
    assert world.answer()[0] == verdict


@pytest.mark.parametrize("own", [OWN, {"training.kubeflow.org/job-name": "waiter"}])
def test_a_gang_whose_pods_exclude_one_another_needs_that_many_nodes(own):
    world = Zones()
    gang = world.pytorch_job("waiter", CPU, pods=4, **m.apart_from(own))
    assert world.answer() == ("never", "nodes", ANTI)
    assert "Each of its pods needs a node of its own, and only 3 suit it" in world.explanation("waiter")
    world.delete(gang)
    world.pytorch_job("waiter", CPU, pods=3, **m.apart_from(own))
    assert world.answer() == STARTS_NOW


def test_roles_of_different_sizes_count_together():
    world = Zones()
    world.pytorch_job("waiter", CPU, pods=3, master={"cpu": 2}, **m.apart_from(OWN))
    assert world.answer() == ("never", "nodes", ANTI)


@pytest.mark.parametrize(("kind", "verdict"), [("service", "stuck"), ("batch_job", "starts")])
def test_a_pod_too_many_waits_for_its_own_siblings(kind, verdict):
    world = Zones()
    getattr(world, kind)("waiter", CPU, ["a1", "a2", "b1", None], **m.apart_from(OWN))
    assert world.answer() == (verdict, "nodes", ANTI)
    assert "needs a node of its own, and only 3 suit it" in world.explanation("waiter")


@pytest.mark.parametrize(("key", "verdict"), [(m.HOSTNAME, "starts"), ("zone", "stuck")])
def test_preemption_evicts_only_from_the_node_that_the_pod_goes_to(key, verdict):
    world = Zones("a1", "a2")
    world.service("db", CPU, ["a1", "a2"])
    world.batch_job("waiter", CPU, [None], priority=10, **m.apart_from(DB, key))
    assert world.answer()[0] == verdict


@pytest.mark.parametrize(("holder", "verdict"), [("service", "stuck"), ("batch_job", "starts")])
def test_affinity_ties_a_pod_to_a_full_node(holder, verdict):
    world = Zones()
    world.service("db", CPU, ["a1"])
    getattr(world, holder)("web", {"cpu": 6}, ["a1"])
    world.batch_job("waiter", {"cpu": 2}, [None], **m.beside(DB))
    assert (world.answer(), world.holders("waiter")) == ((verdict, "nodes", "pod-affinity"), ["web", "db"])
    assert "tied to node a1, which has 1 CPU free of the 2 that it needs" in world.explanation("waiter")


def test_affinity_to_a_pod_that_is_missing_or_will_end_is_unknown():
    world = Zones()
    world.batch_job("waiter", {"cpu": 2}, [None], **m.beside(DB))
    assert world.answer() == ("unknown", "nodes", "pod-affinity")
    assert "with a pod labelled app=db, and none is running" in world.explanation("waiter")
    world.batch_job("db", CPU, ["a1"])
    assert world.answer() == STARTS_NOW
    world.batch_job("web", {"cpu": 6}, ["a1"])
    assert world.answer() == ("unknown", "nodes", "pod-affinity")


@pytest.mark.parametrize(("pods", "answer"), [(2, STARTS_NOW), (3, ("never", "nodes", "pod-affinity"))])
def test_the_first_pod_of_a_group_goes_anywhere_and_the_rest_must_follow(pods, answer):
    world = Zones()
    world.pytorch_job("waiter", FULL, [None] * pods, **m.beside(OWN, "zone"))
    assert world.answer() == answer


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [({}, "stuck"), ({"maxSkew": 2}, "starts"), ({"whenUnsatisfiable": "ScheduleAnyway"}, "starts")],
)
def test_spread_waits_for_room_in_the_emptiest_zone(fields, verdict):
    world = Zones()
    world.service("db", FULL, ["b1"])
    world.service("waiter", CPU, ["a1", None], **m.spread(OWN, **fields))
    assert world.answer()[0] == verdict
    if verdict == "stuck":
        assert (world.answer()[2], world.holders("waiter")) == ("topology-spread", ["db"])


@pytest.mark.parametrize(
    ("fields", "spec", "verdict"),
    [
        ({}, {}, "stuck"),
        ({"nodeTaintsPolicy": "Honor"}, {}, "starts"),
        ({"nodeTaintsPolicy": "Honor", "minDomains": 2}, {}, "stuck"),
        ({}, {"nodeSelector": {"zone": "a"}}, "starts"),
        ({"nodeAffinityPolicy": "Ignore"}, {"nodeSelector": {"zone": "a"}}, "stuck"),
    ],
)
def test_which_zones_spread_counts(fields, spec, verdict):
    world = Zones("a1")
    world.add(m.node("b1", FULL, {"zone": "b"}, taints=[{"key": "reserved", "effect": "NoSchedule"}]))
    world.service("waiter", CPU, ["a1", None], **m.spread(OWN, **fields), **spec)
    assert world.answer()[0] == verdict


@pytest.mark.parametrize(("pods", "verdict"), [(3, "starts"), (4, "never")])
def test_the_smallest_zone_limits_a_gang_that_must_spread(pods, verdict):
    world = Zones("a1", "a2", "a3", "b1")
    world.pytorch_job("waiter", FULL, [None] * pods, **m.spread(OWN))
    assert world.answer()[0] == verdict


@pytest.mark.parametrize(
    ("theirs", "ours", "verdict"),
    [
        ({}, {}, "stuck"),
        ({}, {"protocol": "UDP"}, "starts"),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, "starts"),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.1"}, "stuck"),
        ({"hostIP": "10.0.0.1"}, {}, "stuck"),
        ({}, {"hostIP": "10.0.0.1"}, "stuck"),
    ],
)
def test_a_host_port_is_taken_for_its_protocol_and_address(theirs, ours, verdict):
    world = Zones()
    world.service("ingress", CPU, ["a1", "a2", "b1"], **m.listening(8080, **theirs))
    world.batch_job("waiter", CPU, [None], **m.listening(8080, **ours))
    assert world.answer()[0] == verdict
    if verdict == "stuck":
        assert "Port 8080 is in use on all 3 nodes that suit it, by ingress." in world.explanation("waiter")


PORT = [{"containerPort": 8080, "hostPort": 8080}]


@pytest.mark.parametrize(
    ("spec", "verdict"),
    [
        ({"hostNetwork": True, "containers": [m.container(CPU, ports=[{"containerPort": 8080}])]}, "stuck"),
        ({"containers": [m.container(CPU, ports=[{"containerPort": 8080}])]}, "starts"),
        ({"initContainers": [m.container(name="side", ports=PORT, restartPolicy="Always")]}, "stuck"),
        ({"initContainers": [m.container(name="init", ports=PORT)]}, "starts"),
    ],
)
def test_which_ports_of_a_template_are_host_ports(spec, verdict):
    world = Zones("a1")
    world.service("ingress", CPU, ["a1"], **m.listening(8080))
    world.batch_job("waiter", CPU, **spec)
    assert world.answer()[0] == verdict


def test_estimates_let_jobs_that_share_a_port_run_in_turn():
    world = Zones("a1")
    world.bare_pod("holder", CPU, "a1", minutes=10, **m.listening(80))
    world.bare_pod("first", CPU, minutes=20, **m.listening(80))
    world.bare_pod("second", CPU, minutes=20, **m.listening(80))
    assert world.start_minutes() == {"first": 10, "second": 30}


@pytest.mark.parametrize(
    "spec",
    [
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}},
        {"containers": [m.container(CPU, ports=[{"hostPort": 80}])]},
    ],
)
def test_a_rule_that_an_earlier_recording_trimmed_stays_unknown(spec):
    world = Zones("a1")
    world.batch_job("holder", FULL, ["a1"])
    world.batch_job("waiter", CPU, [None], **spec)
    assert world.verdict("waiter") == ("unknown", "nodes")


def test_a_refusal_counts_as_explained_only_if_ktop_finds_that_rule_in_the_way():
    world = Zones("a1")
    world.batch_job("holder", FULL, ["a1"], **m.listening(80))
    [pod] = world.children(world.batch_job("waiter", CPU, [None], **m.listening(80)))
    world.unschedulable(pod, "0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.")
    assert world.answer() == ("starts", "nodes", "host-port")
    world.unschedulable(pod, "0/1 nodes are available: 1 node(s) didn't satisfy existing pods anti-affinity rules.")
    assert world.answer()[0] == "unknown"


def test_a_sweep_in_which_each_job_selects_itself_has_one_shape():
    world = Zones()
    for name in ("run-1", "run-2", "run-3"):
        world.batch_job(name, CPU, [None, None], **m.apart_from({"app": name}))
    world.picture(estimates=False)
    store, jobs = world.monitor.store, world.monitor.jobs
    tied = TiedJobs(store, Placement(store), jobs, list(jobs.values())).changed
    assert len(tied) == 3
    assert len({job.replicas for job in jobs.values()}) == len({job.replicas for job in tied.values()}) == 1
