"""Storage quotas. The right values are those of the API server's evaluator for volume claims."""

import pytest

from tests.lab import manifests as m
from tests.rules.resourcequota.cluster import Namespace

CPU = {"cpu": 1}
STORAGE = "requests.storage"
FAST = "fast.storageclass.storage.k8s.io/requests.storage"


def scratch(size, **spec):
    return {"volumes": [{"name": "d", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim_spec(size, **spec)}}}]}


@pytest.mark.parametrize(
    ("hard", "storage_class", "verdict"),
    [
        ({STORAGE: "10Gi"}, "fast", "never"),
        ({STORAGE: "20Gi"}, "fast", "starts"),
        ({"persistentvolumeclaims": 0}, "fast", "never"),
        ({FAST: "10Gi"}, "fast", "never"),
        ({FAST: "10Gi"}, None, "never"),
        ({FAST: "10Gi"}, "slow", "starts"),
    ],
)
def test_a_claim_that_is_yet_to_be_made_is_charged(hard, storage_class, verdict):
    default = m.storage_class("fast")
    default["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    world = Namespace(default)
    world.limit(hard)
    world.batch_job("waiter", CPU, **scratch("20Gi", storage_class=storage_class))
    assert world.verdict("waiter")[0] == verdict


def test_a_gang_needs_the_claims_of_all_its_pods():
    world = Namespace()
    world.limit({STORAGE: "10Gi"})
    world.pytorch_job("gang", CPU, pods=3, **scratch("4Gi"))
    world.batch_job("waves", CPU, pods=3, **scratch("4Gi"))
    assert (world.verdict("gang"), world.verdict("waves")) == (("never", "exceeds-quota"), ("starts", "starting"))


@pytest.mark.parametrize(("spec", "verdict"), [({}, "stuck"), ({"ttlSecondsAfterFinished": 60}, "starts")])
def test_a_pods_claim_is_held_until_its_job_is_cleaned_up(spec, verdict):
    world = Namespace()
    world.limit({STORAGE: "10Gi"}, {STORAGE: "8Gi"})
    [pod] = world.children(world.batch_job("holder", CPU, ["big"], spec=spec, **scratch("8Gi")))
    world.add(m.claim("team", "holder-0-d", owner=pod, size="8Gi"))
    [waiting] = world.children(world.batch_job("waiter", CPU, [None], **scratch("4Gi")))
    said = 'waiting for ephemeral volume controller to create the persistentvolumeclaim "waiter-0-d"'
    world.unschedulable(waiting, f"0/1 nodes are available: {said}.")
    assert (world.verdict("waiter"), world.holders("waiter")) == ((verdict, "quota"), ["holder"])
    assert world.shortfall("waiter") == {STORAGE: 2 * 2**30}


@pytest.mark.parametrize(("existing", "answer"), [("old", ("stuck", "quota")), ("data-db-0", ("starts", "starting"))])
def test_a_stateful_set_is_not_charged_for_a_claim_that_it_finds(existing, answer):
    world = Namespace(m.claim("team", existing, size="8Gi", volumeName="pv"))
    world.limit({STORAGE: "10Gi"}, {STORAGE: "8Gi"})
    owner = m.service("team", "db", CPU)
    owner["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": m.claim_spec("8Gi")}]
    world.add(owner)
    assert world.verdict("db") == answer
    assert ("stay until someone deletes them" in world.explanation("db")) == (existing == "old")


def test_claims_that_cannot_be_read_are_not_taken_to_end():
    world = Namespace(hidden=["persistentvolumeclaims"])
    world.limit({STORAGE: "10Gi"}, {STORAGE: "8Gi"})
    world.batch_job("waiter", CPU, **scratch("4Gi"))
    assert world.verdict("waiter") == ("unknown", "quota")
