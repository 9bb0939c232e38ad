"""`ktop fit` answers for the manifests as the server would get them, all together."""

import json

import pytest

from ktop.monitor.drafts import Draft, judge_drafts
from ktop.sources.manifests.reading import read_manifests, record_of
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.invalid import ACCEPTED, REFUSED
from tests.lab.world import SETUP, World

QUEUED = {m.QUEUE_LABEL: "main"}


def cluster():
    return World(
        m.node("big", {"cpu": 64, "memory": "1Ti", "gpu": 8}),
        m.flavor("a"),
        m.cluster_queue("q", {"a": {"cpu": 8}}),
        m.local_queue("x", "q"),
    )


@pytest.fixture
def fit(tmp_path):
    def fit(*manifests, world=None, flags=("-o", "json")):
        (tmp_path / "manifest").write_text(json.dumps(manifests))
        dump = (world or cluster()).dump(tmp_path / "cluster")
        return ktop("fit", tmp_path / "manifest", "-f", dump, "-n", "x", *flags)

    return fit


def answers(result):
    return result.status, [entry["answer"] for entry in result.json["manifests"]]


@pytest.mark.parametrize("mistake", REFUSED)
def test_a_manifest_that_the_server_refuses_is_an_error_that_names_the_field(fit, mistake):
    field, manifest = REFUSED[mistake]
    result = fit(manifest)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert f": {field}" in result.err


@pytest.mark.parametrize("oddity", ACCEPTED)
def test_a_manifest_that_the_server_accepts_is_judged(fit, oddity):
    assert answers(fit(ACCEPTED[oddity])) == (0, ["now"])


def test_the_templates_inside_an_operators_object_are_checked_too(fit):
    def pytorch(replicas, **container):
        template = {"spec": {"containers": [{"name": "main", **container}]}}
        spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": replicas, "template": template}}, "itsOwnField": 1}
        return m.obj("kubeflow.org/v1", "PyTorchJob", "j", spec=spec)

    assert "[Worker].template.spec.containers[0].resource is not" in fit(pytorch(1, resource={})).err
    assert "[Worker].replicas must be 0 or more" in fit(pytorch(-1)).err
    assert answers(fit(pytorch(1))) == (0, ["now"])


def test_a_field_that_ktop_does_not_know_can_be_let_through(fit):
    newer = m.job(None, "j", {"cpu": 1}, spec={"fromTheFuture": True})
    assert "--validate=false" in fit(newer).err
    assert fit(newer, flags=["--validate=false"]).status == 0
    assert fit(REFUSED["half a GPU"][1], flags=["--validate=false"]).status == 1


def test_it_prints_the_size_that_it_understood(fit):
    job = m.job(None, "j", {"gpu": 2, "cpu": "500m"}, pods=3)
    assert "Read as 3 pods, each asking 2 GPU, 500m CPU." in fit(job, flags=[]).out
    assert fit(job).json["manifests"][0]["size"] == [{"name": "main", "pods": 3, "requests": {"cpu": 0.5, m.GPU: 2}}]
    assert "Read as 1 pod, with no requests." in fit(m.job(None, "j"), flags=[]).out


@pytest.mark.parametrize(
    ("api_version", "kind", "answer"),
    [
        ("flink.apache.org/v1beta1", "FlinkDeployment", "unsized"),
        ("example.com/v1", "Job", "unsized"),
        ("v1", "ReplicationController", "unsized"),
        ("v1", "Secret", "no-pods"),
        ("rbac.authorization.k8s.io/v1", "Role", "no-pods"),
    ],
)
def test_an_unknown_kind_is_not_known_to_run_no_pods(fit, api_version, kind, answer):
    result = fit(m.obj(api_version, kind, "other", spec={}), m.job(None, "j"))
    assert answers(result) == (0 if answer == "no-pods" else 5, [answer, "now"])


def test_a_suspended_job_starts_only_if_a_queue_resumes_it(fit):
    assert answers(fit(m.job(None, "j", spec={"suspend": True}))) == (4, ["blocked"])
    assert answers(fit(m.job(None, "j", {"cpu": 1}, labels=QUEUED, spec={"suspend": True}))) == (0, ["now"])


def test_a_queue_in_the_file_exists_wherever_it_stands(fit):
    job = m.job(None, "j", {"cpu": 1}, labels={m.QUEUE_LABEL: "new"})
    assert answers(fit(job)) == (4, ["blocked"])
    assert answers(fit(job, m.local_queue(None, "q", "new"))) == (0, ["now", "no-pods"])


def test_a_queue_that_the_file_changes_keeps_its_holders(fit):
    world = cluster()
    world.add(m.cluster_queue("q", {"a": {"cpu": 8}}) | {"status": m.reservation({"a": {"cpu": 8}})})
    job = m.job(None, "j", {"cpu": 4}, labels=QUEUED)
    assert answers(fit(job, m.cluster_queue("q", {"a": {"cpu": 11}}), world=world))[1][0] == "waits"
    assert answers(fit(job, m.cluster_queue("q", {"a": {"cpu": 12}}), world=world))[1][0] == "now"


def test_a_quota_in_the_file_is_in_force_and_counts_what_runs(fit):
    world = cluster()
    world.run(m.job("x", "holder", {"cpu": 3}))
    quota = m.quota(None, {"cpu": 4})
    found = [answers(fit(quota, m.job(None, "j", {"cpu": cpu}), world=world))[1][1] for cpu in (1, 2, 5)]
    assert found == ["now", "waits", "never"]


def test_jobs_of_one_file_share_a_quota(fit):
    world = cluster()
    world.quota("x", {"cpu": 4}, {"cpu": 0})
    jobs = [m.job(None, "a", {"cpu": 1}, pods=3), m.job(None, "b", {"cpu": 2}), m.job(None, "c", {"cpu": 1})]
    assert answers(fit(*jobs, world=world)) == (5, ["now", "waits", "now"])
    assert answers(fit(m.service(None, "a", {"cpu": 3}), jobs[1], world=world)) == (4, ["now", "stuck"])


def test_jobs_of_one_file_share_the_nodes(fit):
    jobs = [m.job(None, "a", {"gpu": 3}, pods=2), m.job(None, "b", {"gpu": 3}), m.job(None, "c", {"gpu": 2})]
    assert answers(fit(*jobs)) == (5, ["now", "waits", "now"])


def test_another_queue_is_offered_only_to_as_many_as_it_can_take(fit):
    world = cluster()
    world.add(m.cluster_queue("r", {"a": {"cpu": 8}}), m.local_queue("x", "r", "spare"))
    result = fit(*(m.job(None, name, {"cpu": 6}, labels=QUEUED) for name in "abc"), world=world)
    assert [(entry["answer"], entry["starts_now_in"]) for entry in result.json["manifests"]] == [
        ("now", ["spare"]),
        ("waits", ["spare"]),
        ("waits", []),
    ]


def test_a_dump_from_get_all_is_said_to_have_no_quotas(fit):
    world = World()
    world.run(m.job("x", "holder", {"cpu": 1}))
    result = fit(m.job(None, "j", {"cpu": 1}), world=world, flags=[])
    assert result.status == 5 and "The dump has no quotas" in result.out
    assert "kubectl get -A -o json " in result.out and ",resourcequotas," in result.out
    world.quota("x", {"cpu": 4}, {"cpu": 1})
    assert "no quotas" not in fit(m.job(None, "j", {"cpu": 1}), world=world, flags=[]).out


def test_a_name_that_refers_to_nothing(fit):
    world = cluster()
    world.add(m.obj(m.KUEUE, "WorkloadPriorityClass", "high", value=100))
    typo = m.job(None, "typo", {"cpu": 8}, labels=QUEUED | {"kueue.x-k8s.io/priority-class": "hgih"})
    result = fit(typo, m.job(None, "next", {"cpu": 8}, labels=QUEUED), world=world)
    assert answers(result) == (4, ["blocked", "now"]), "without a Workload it takes no quota"
    job = result.json["manifests"][0]["job"]
    assert job["cause_detail"] == "missing-reference" and "did you mean `high`?" in job["explanation"]


def test_a_name_is_checked_only_if_the_dump_has_its_kind(fit):
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("data", "scratch")]
    job, scratch = m.job(None, "j", volumes=volumes), m.obj("v1", "PersistentVolumeClaim", "scratch")
    result = fit(job, scratch)
    assert answers(result) == (0, ["now", "no-pods"])
    assert result.json["manifests"][0]["notes"] == ["ktop cannot see whether volume claim `data` exists."]
    world = cluster()
    world.add(m.obj("v1", "PersistentVolumeClaim", "data", "x"))
    assert answers(fit(job, world=world)) == (4, ["blocked"])
    assert answers(fit(job, scratch, world=world)) == (0, ["now", "no-pods"])


def test_a_namesake_is_mentioned(fit):
    world = cluster()
    world.run(m.job("x", "j", {"cpu": 1}))
    assert "exists already" in fit(m.job(None, "j"), world=world).json["manifests"][0]["notes"][0]


def test_the_monitor_never_sees_a_draft(tmp_path):
    world = cluster()
    before = world.report()
    (tmp_path / "f").write_text(json.dumps([m.job("x", "j", {"cpu": 1}, labels=QUEUED), m.local_queue("x", "q", "b")]))
    manifests = read_manifests([str(tmp_path / "f")], SETUP.decoder, "x")
    drafts = [Draft(manifest.kind, record_of(manifest, SETUP.decoder), manifest.is_job) for manifest in manifests]
    picture, _ = judge_drafts(world.monitor, drafts, world.now)
    assert len(picture.jobs) == 1 and world.report() == before
