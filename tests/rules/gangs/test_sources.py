"""Kinds that share a name never mix, wherever they are read from."""

import json

import msgspec
import pytest

from ktop.cli import exit_status
from ktop.kube.kind import SYNCED
from ktop.sources.recording import Recorder
from ktop.sources.stream import SetState
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.world import SETUP
from tests.rules.gangs.cluster import FORMS, GangCluster, group, job, template
from tests.rules.kueue import test_finding_the_configuration as served
from tests.rules.nodes.cluster import NAMESPACE, priority_class

server = served.server
STATUSES = {"never": exit_status.NEVER_FITS, "now": exit_status.SUCCESS}


def namesakes(form):
    """All called `gang`. Only the one of this form needs two pods."""
    return [
        *(group(each, "gang", 2 if each == form else 1) for each in FORMS),
        m.obj(m.VOLCANO, "PodGroup", "gang", NAMESPACE, spec={"minMember": 1}),
        m.obj("scheduling.run.ai/v2alpha2", "PodGroup", "gang", NAMESPACE, spec={"minMember": 1}),
        m.obj(m.KUEUE, "Workload", "gang", NAMESPACE, spec={}),
    ]


def verdicts(*source):
    result = ktop("status", "-A", "-o", "json", *source)
    return {each["name"]: each["verdict"] for each in result.json["jobs"] if each["kind"] == "Job"}


def fit(tmp_path, cluster, *manifests):
    path = tmp_path / "manifest.yaml"
    path.write_text("\n---\n".join(map(json.dumps, manifests)))
    # The models that manifests are checked against no longer have the workloadRef of Kubernetes 1.35.
    return ktop("fit", path, "--validate=false", "-f", cluster.dump(tmp_path / "cluster.json"))


@pytest.mark.parametrize("form", FORMS)
def test_in_a_dump_each_job_follows_the_kind_that_it_names(tmp_path, form):
    cluster = GangCluster(1, *namesakes(form))
    for each in FORMS:
        cluster.member(each, template(each, "gang"), [None, None])
    found = verdicts("-f", cluster.dump(tmp_path / "cluster.json"))
    assert found == dict.fromkeys(FORMS, "starts") | {form: "never"}


def test_a_dump_without_any_group_says_nothing_of_them(tmp_path):
    cluster = GangCluster(1)
    cluster.member("own", template("pod-group", "gang"), [None, None])
    cluster.member("labelled", template("coscheduling", "gang", schedulerName=""), [None, None])
    assert verdicts("-f", cluster.dump(tmp_path / "cluster.json")) == {"own": "unknown", "labelled": "starts"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("nodes", "answer"), [(1, "never"), (2, "now")])
def test_fit_takes_the_group_from_the_same_manifest(tmp_path, form, nodes, answer):
    groups = [group(each, "gang", 2 if each == form else 1) for each in FORMS]
    result = fit(tmp_path, GangCluster(nodes), job("train", template(form, "gang"), 2), *groups)
    assert result.status == STATUSES[answer], result.out


@pytest.mark.parametrize("form", ["pod-group", "coscheduling"])
@pytest.mark.parametrize(("nodes", "answer"), [(1, "never"), (2, "now")])
def test_fit_judges_the_bare_pods_of_a_group_together(tmp_path, form, nodes, answer):
    member = template(form, "gang")
    pods = [m.obj("v1", "Pod", name, NAMESPACE, member["metadata"]["labels"], spec=member["spec"]) for name in "ab"]
    result = fit(tmp_path, GangCluster(nodes), group(form, "gang", 2), *pods)
    assert result.status == STATUSES[answer], result.out


def test_only_the_kind_that_is_served_is_asked_for(server, monkeypatch):
    asked = []
    get = served.Lists.do_GET
    monkeypatch.setattr(served.Lists, "do_GET", lambda handler: (asked.append(handler.path), get(handler)))
    # Every cluster serves this group, for its PriorityClasses.
    cluster = GangCluster(1, group("coscheduling", "gang", 2), priority_class("low", 1))
    cluster.member("train", template("coscheduling", "gang"), [None, None])
    server.objects, server.may_search = list(cluster.objects.values()), True
    assert verdicts("--kubeconfig", server.kubeconfig) == {"train": "never"}
    paths = {path.partition("?")[0] for path in asked if "podgroups" in path or "workloads" in path}
    assert paths == {"/apis/scheduling.x-k8s.io/v1alpha1/podgroups"}
    shown = ktop("status", "-A", "--kubeconfig", server.kubeconfig)
    assert "train" in shown.out
    assert not any(word in shown.out + shown.err for word in ("podgroups", "workloads"))


def test_the_remedy_for_bare_pods_makes_room_for_all_of_them(tmp_path):
    cluster = GangCluster(1, group("pod-group", "gang", 3))
    for name in "abc":
        cluster.bare_member(name, template("pod-group", "gang"))
    result = ktop("why", f"{NAMESPACE}/gang", "-f", cluster.dump(tmp_path / "cluster.json"))
    assert "add 2 nodes" in result.out


@pytest.mark.parametrize("form", FORMS)
def test_in_a_recording_each_job_follows_the_kind_that_it_names(tmp_path, form):
    cluster = GangCluster(1, *namesakes(form))
    for each in FORMS:
        cluster.member(each, template(each, "gang"), [None, None])
    path, kinds = tmp_path / "recording.jsonl", cluster.monitor.store.kinds
    recorder = Recorder(str(path), SETUP.decoder)
    recorder.begin(cluster.now, "east", NAMESPACE, [kind.key for kind in kinds])
    for (api_group, kind_name, _, _), each in cluster.objects.items():
        for kind in SETUP.decoder.kinds_named(api_group, kind_name):
            recorder.add(cluster.now, SETUP.decoder.change(kind, msgspec.Raw(json.dumps(each))), is_new=True)
    for kind in kinds:
        recorder.add(cluster.now, SetState(kind, SYNCED), is_new=True)
    recorder.close(cluster.now)
    assert verdicts("-f", path) == dict.fromkeys(FORMS, "starts") | {form: "never"}
