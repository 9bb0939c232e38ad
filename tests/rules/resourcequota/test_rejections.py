"""Pods that a LimitRange or a quota turns away, whatever is free. The right values are those of LimitRanger."""

import pytest

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE
from tests.rules.resourcequota.cluster import Namespace, exceeded

STARTS, NEVER = ("starts", "starting"), ("never", "invalid-request")


def bounded(*items):
    return m.obj("v1", "LimitRange", "limits", NAMESPACE, spec={"limits": list(items)})


def test_a_bound_on_a_pod_takes_a_limit_of_zero_as_stated():
    world = Namespace(bounded({"type": "Container", "default": {m.GPU: "0"}}, {"type": "Pod", "max": {m.GPU: "4"}}))
    world.batch_job("waiter", {"cpu": 1})
    assert world.verdict("waiter") == STARTS
    world.add(bounded({"type": "Pod", "max": {m.GPU: "4"}}))
    assert world.verdict("waiter") == NEVER


def test_a_bound_on_a_pod_leaves_out_its_overhead():
    kata = m.obj("node.k8s.io/v1", "RuntimeClass", "kata", overhead={"podFixed": {"cpu": "1"}})
    world = Namespace(kata, bounded({"type": "Pod", "max": {"cpu": "4"}}))
    world.batch_job("waiter", {"cpu": 4}, limits={"cpu": 4}, runtimeClassName="kata")
    assert world.verdict("waiter") == STARTS


def test_the_next_pod_gets_defaults_that_its_sibling_lacks():
    world = Namespace()
    world.batch_job("waiter", {"cpu": 1}, ["big"], pods=2)
    world.limit({"limits.cpu": 8})
    assert world.verdict("waiter") == NEVER
    world.add(m.limit_range(NAMESPACE, max={"cpu": "2"}))
    assert world.verdict("waiter") == STARTS


def test_an_added_container_must_state_its_size_too():
    world = Namespace()
    world.limit({"limits.cpu": 8})
    job = world.batch_job("waiter", {"cpu": 1}, limits={"cpu": 1})
    world.refuse(job, "failed quota: compute: must specify limits.cpu for: proxy")
    assert world.verdict("waiter") == NEVER
    assert "That includes proxy, which is added" in world.explanation("waiter")
    world.add(m.limit_range(NAMESPACE, default={"cpu": "1"}))
    assert world.verdict("waiter") == STARTS


@pytest.mark.parametrize(
    ("rule", "bound", "refusal"),
    [
        ("max", "1500m", "maximum cpu usage per Container is 1500m, but limit is 2"),
        ("min", "500m", "minimum cpu usage per Container is 500m, but request is 100m"),
        ("maxLimitRequestRatio", "4", "cpu max limit to request ratio per Container is 4, but provided ratio is 20.0"),
    ],
)
def test_a_refusal_that_the_template_does_not_explain_stands_while_its_bound_does(rule, bound, refusal):
    world = Namespace(m.limit_range(NAMESPACE, **{rule: {"cpu": bound}}))
    world.refuse(world.batch_job("waiter", {"cpu": 1}, limits={"cpu": 1}), refusal)
    assert world.verdict("waiter") == NEVER
    world.add(m.limit_range(NAMESPACE, **{rule: {"cpu": "1"}}))
    assert world.verdict("waiter") == STARTS
    world.remove(world.find("LimitRange", "limits"))
    assert world.verdict("waiter") == STARTS


@pytest.mark.parametrize(("request_refused", "verdict"), [(4, STARTS), (3, NEVER)])
def test_a_default_limit_that_was_raised_lets_the_template_in(request_refused, verdict):
    world = Namespace(m.limit_range(NAMESPACE, default={"cpu": "8"}))
    refusal = f'Invalid value: "{request_refused}": must be less than or equal to cpu limit of 2'
    world.refuse(world.batch_job("waiter", {"cpu": 4}), refusal)
    assert world.verdict("waiter") == verdict


def test_the_refusal_of_a_quota_that_was_replaced_is_over():
    world = Namespace()
    world.refuse(world.batch_job("waiter", {"cpu": 4}), exceeded("cpu=4", "cpu=0", "cpu=2", quota="small"))
    assert world.verdict("waiter") == ("never", "exceeds-quota")
    world.now += 1
    world.limit({"cpu": 8})
    assert world.verdict("waiter") == STARTS
