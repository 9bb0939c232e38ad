"""Which rights fall into which of doctor's steps. tests/live/test_rights.py applies them."""

import asyncio
from dataclasses import replace

import pytest
import yaml

from ktop.cli.parser import GRANT_STEPS
from ktop.kube.gpu_metrics import GpuSource
from ktop.kube.kind import ABSENT, FORBIDDEN, SYNCED, KindState
from ktop.kube.pod import PODS
from ktop.monitor.picture import Origin, Picture
from ktop.monitor.rights import STEPS, examine, step_of
from ktop.report.grants import grant_lines, offer
from tests.conftest import ktop
from tests.lab.world import SETUP

BUILT_IN = ("", "apps", "batch")


class Reviews:
    """It stands in for the API server of a cluster with no metrics server and no visibility API."""

    identity = "https://lab", "ana", []

    def __init__(self, allows):
        self.allows = allows

    def serves(self, group):
        return False

    async def may(self, verb, address, subresource):
        return self.allows(verb, address)

    async def close(self):
        pass


def examined(state_of, allows=lambda verb, address: True, **fields):
    picture = Picture(Origin("live", "lab"), states={kind: state_of(kind) for kind in SETUP.kinds}, **fields)
    return asyncio.run(examine(Reviews(allows), picture, "ml"))


def roles(examination, step):
    return [each for each in yaml.safe_load_all("\n".join(grant_lines(examination, step))) if "rules" in each]


def test_the_flag_knows_every_step_and_needs_a_cluster():
    assert GRANT_STEPS == STEPS
    assert ktop("doctor", "--grant", "everything").status == ktop("doctor", "--grant", "all", "--demo").status == 2


@pytest.mark.parametrize(
    ("group", "namespaced", "step"),
    [("example.com", False, "settings"), ("example.com", True, "jobs"), ("resource.k8s.io", False, "devices")],
)
def test_a_kind_that_no_step_names_falls_into_one(group, namespaced, step):
    assert step_of(replace(PODS, group=group, plural="novelties", namespaced=namespaced)) == step


def test_no_early_step_shows_what_other_namespaces_run():
    early = STEPS[: STEPS.index("workloads")]
    assert not [kind.key for kind in SETUP.kinds if kind.role == "part" and step_of(kind) in early]


def test_there_is_no_step_for_what_is_not_installed_or_is_already_readable():
    def state_of(kind):
        if kind.group not in BUILT_IN or kind.only_with:
            return ABSENT
        return FORBIDDEN if kind.plural == "nodes" else SYNCED

    assert list(examined(state_of).lacking) == ["nodes"]


def test_a_step_that_lacks_only_watch_promises_only_speed():
    examination = examined(lambda kind: SYNCED, allows=lambda verb, address: address.plural != "nodes")
    assert offer("nodes", examination.lacking["nodes"]).gives.startswith("Changes at once")


def test_gpu_use_has_no_manifests_until_its_source_is_known():
    examination = examined(lambda kind: SYNCED, gpu_source=GpuSource("forbidden"))
    assert examination.lacking == {"gpu": []} and not grant_lines(examination, "gpu")
    assert "How busy" in offer("gpu", []).gives


def test_a_later_grant_of_a_step_does_not_replace_the_earlier_one():
    def name_when_lacking(plural):
        tenant = KindState("synced", namespaces=("ml",))
        [role] = roles(examined(lambda kind: tenant if kind.plural == plural else SYNCED), "jobs")
        return role["metadata"]["name"]

    assert name_when_lacking("pods") == name_when_lacking("pods") != name_when_lacking("rayjobs")


@pytest.mark.parametrize(
    ("route", "rules", "warning"),
    [
        ("service", [(["services/proxy"], ["prometheus:9090"], ["get"])], "every tenant's"),
        ("exporters", [(["pods"], None, ["list"]), (["pods/proxy"], None, ["get"])], "any of its ports"),
    ],
)
def test_gpu_use_is_as_narrow_as_rbac_allows(route, rules, warning):
    source = GpuSource("forbidden", route=route, namespace="monitoring", name="prometheus:9090")
    examination = examined(lambda kind: SYNCED, gpu_source=source)
    [role] = roles(examination, "gpu")
    assert (role["kind"], role["metadata"]["namespace"]) == ("Role", "monitoring")
    assert [(rule["resources"], rule.get("resourceNames"), rule["verbs"]) for rule in role["rules"]] == rules
    assert warning in offer("gpu", examination.lacking["gpu"]).exposes
