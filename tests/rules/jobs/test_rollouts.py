"""A Deployment keeps the pods of its old template, placed or not, until those of the new one are ready."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE
from tests.rules.resourcequota.cluster import Namespace, exceeded


def replica_set(world, deployment, name, asks, **spec):
    world.now += 1
    made = m.service(NAMESPACE, "web", asks, kind="ReplicaSet", **spec)
    made["metadata"] |= {"name": name, "ownerReferences": [m.reference(deployment)]}
    return world.add(made)


def deployed(asks, **spec):
    world = Namespace(m.claim(NAMESPACE, "other"))
    return world, world.add(m.service(NAMESPACE, "web", asks, kind="Deployment", **spec))


@pytest.mark.parametrize("fault", [{"nodeSelector": {"pool": "typo"}}, m.mounting("typo")])
def test_an_old_pod_that_cannot_be_placed_does_not_count(fault):
    world, deployment = deployed({"gpu": 8})
    world.batch_job("holder", {"gpu": 64}, ["big"])
    world.run(replica_set(world, deployment, "old", {"gpu": 8}, **fault), node=None)
    assert world.verdict("web")[0] in ("never", "blocked")
    world.run(replica_set(world, deployment, "new", {"gpu": 8}), node=None)
    assert world.verdict("web") == ("starts", "nodes")


@pytest.mark.parametrize(("wanted", "state", "verdict"), [(1, "running", None), (8, "partial", "never")])
def test_only_the_refusal_of_the_present_template_counts(wanted, state, verdict):
    world, deployment = deployed({"cpu": wanted})
    world.limit({"cpu": 4}, {"cpu": 1})
    world.run(replica_set(world, deployment, "small", {"cpu": 1}))
    world.refuse(replica_set(world, deployment, "large", {"cpu": 8}), exceeded("cpu=8", "cpu=1", "cpu=4"))
    assert (world.job("web")["state"], world.job("web")["verdict"]) == (state, verdict)
