"""Remedies for ResourceQuota and the nodes, carried out with kubectl: what then starts is what ktop said."""

import pytest

from tests.lab import manifests as m
from tests.lab.remedies import Situation, Trial, in_pool, pool_node

SITUATIONS = []


def situation(make):
    SITUATIONS.append(make(f"remedy-{make.__name__.replace('_', '-')}"))
    return make


def waiter(ns, asks, **more):
    return m.job(ns, "waiter", asks, **more)


@situation
def stop_a_service(ns):
    holder = m.service(ns, "chat", {"cpu": 3}, kind="Deployment")
    return Situation(ns, "--stop", [m.quota(ns, {"requests.cpu": 4})], [holder], [waiter(ns, {"cpu": 2})])


@situation
def stop_two_of_three(ns):
    holders = [m.job(ns, name, {"cpu": cpu}) for name, cpu in (("small", 1), ("medium", 3), ("large", 4))]
    return Situation(ns, "--stop", [m.quota(ns, {"requests.cpu": 8})], holders, [waiter(ns, {"cpu": 7})])


@situation
def stop_one_for_two(ns):
    holder = m.service(ns, "chat", {"gpu": 4}, **in_pool(ns))
    waiting = [waiter(ns, {"gpu": 2}, **in_pool(ns)), m.job(ns, "other", {"gpu": 2}, **in_pool(ns))]
    return Situation(ns, "--stop", [pool_node(ns, 0, {"gpu": 4})], [holder], waiting)


@situation
def stop_a_fragment(ns):
    holders = [m.service(ns, f"chat-{n}", {"gpu": 3 + 2 * n}, nodeName=f"{ns}-{n}") for n in range(2)]
    nodes = [pool_node(ns, n, {"gpu": 8}) for n in range(2)]
    return Situation(ns, "--stop", nodes, holders, [waiter(ns, {"gpu": 8}, **in_pool(ns))])


@situation
def raise_cpu(ns):
    return Situation(ns, "--quota", [m.quota(ns, {"requests.cpu": 4})], [], [waiter(ns, {"cpu": "4500m"})])


@situation
def raise_two_keys(ns):
    quota = m.quota(ns, {"requests.cpu": 4, "requests.memory": "4Gi"})
    holder = m.service(ns, "chat", {"cpu": 3, "memory": "3Gi"})
    return Situation(ns, "--quota", [quota], [holder], [waiter(ns, {"cpu": 2, "memory": "1500Mi"})])


@situation
def raise_two_quotas(ns):
    quotas = [m.quota(ns, {"pods": 1}, name="count"), m.quota(ns, {f"requests.{m.GPU}": 1}, name="gpus")]
    return Situation(ns, "--quota", quotas, [m.service(ns, "chat", {"gpu": 1})], [waiter(ns, {"gpu": 1})])


@situation
def uncordon_the_only(ns):
    node = pool_node(ns, 0, {"cpu": 4}, unschedulable=True)
    return Situation(ns, "--uncordon", [node], [], [waiter(ns, {"cpu": 4}, **in_pool(ns))])


@situation
def uncordon_the_large(ns):
    nodes = [pool_node(ns, n, {"gpu": gpus}, unschedulable=True) for n, gpus in enumerate((2, 8))]
    return Situation(ns, "--uncordon", nodes, [], [waiter(ns, {"gpu": 4}, **in_pool(ns))])


@situation
def uncordon_for_two(ns):
    nodes = [pool_node(ns, 0, {"cpu": 4}), pool_node(ns, 1, {"cpu": 4}, unschedulable=True)]
    waiting = [waiter(ns, {"cpu": 2}, **in_pool(ns)), m.job(ns, "other", {"cpu": 2}, **in_pool(ns))]
    return Situation(ns, "--uncordon", nodes, [m.service(ns, "chat", {"cpu": 4}, **in_pool(ns))], waiting)


@situation
def add_a_node(ns):
    holder = m.service(ns, "chat", {"gpu": 8}, **in_pool(ns))
    return Situation(
        ns, "--add-nodes", [pool_node(ns, 0, {"gpu": 8})], [holder], [waiter(ns, {"gpu": 8}, **in_pool(ns))]
    )


@situation
def add_a_large_node(ns):
    nodes = [pool_node(ns, n, {"cpu": cpu}) for n, cpu in enumerate((2, 16))]
    holder = m.service(ns, "chat", {"cpu": 12}, **in_pool(ns))
    return Situation(ns, "--add-nodes", nodes, [holder], [waiter(ns, {"cpu": 8}, **in_pool(ns))])


@situation
def add_for_the_one_ahead(ns):
    waiting = [m.job(ns, name, {"gpu": 8}, **in_pool(ns)) for name in ("ahead", "waiter")]
    holder = m.service(ns, "chat", {"gpu": 8}, **in_pool(ns))
    return Situation(ns, "--add-nodes", [pool_node(ns, 0, {"gpu": 8})], [holder], waiting)


@situation
def fix_a_priority_class(ns):
    priority = m.obj("scheduling.k8s.io/v1", "PriorityClass", "overnight-batch", value=0)
    return Situation(ns, "--patch", [priority], [], [waiter(ns, {"cpu": 1}, priorityClassName="overnight-bacth")])


@situation
def fix_a_runtime_class(ns):
    runtime = m.obj("node.k8s.io/v1", "RuntimeClass", "sandboxed", handler="runsc")
    return Situation(ns, "--patch", [runtime], [], [waiter(ns, {"cpu": 1}, runtimeClassName="sandboxd")])


@situation
def fix_a_resource(ns):
    asks = {"nvidia.com/gpus": 1}
    return Situation(ns, "--patch", [pool_node(ns, 0, {"gpu": 8})], [], [waiter(ns, asks, limits=asks, **in_pool(ns))])


@situation
def shrink_the_pod(ns):
    return Situation(ns, "--patch", [pool_node(ns, 0, {"gpu": 4})], [], [waiter(ns, {"gpu": 8}, **in_pool(ns))])


@pytest.fixture(scope="module")
def outcomes(plane):
    trial = Trial(plane.kubeconfig(), SITUATIONS)
    try:
        yield trial.run()
    finally:
        trial.clean_up()


@pytest.mark.parametrize("namespace", [each.namespace for each in SITUATIONS])
def test_what_starts_is_what_ktop_said(outcomes, namespace):
    remedy, said, started = outcomes[namespace]
    assert remedy and said and ("waiter" in said) == remedy["starts_now"]
    assert started == said
