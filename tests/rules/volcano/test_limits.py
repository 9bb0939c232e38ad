"""What a queue may reach (realCapability) and what it deserves, under the proportion and capacity plugins."""

import pytest

from tests.lab import manifests as m
from tests.rules.volcano.cluster import HIERARCHY, Volcano, config, guarantee, one_queue, queue, siblings

EITHER_PLUGIN = pytest.mark.parametrize("plugin", ["proportion", "capacity"])


def ceilings(world, *names, resource="cpu"):
    return [world.meter(name, resource)["ceiling"] for name in names]


@EITHER_PLUGIN
def test_a_queue_reaches_the_lesser_of_its_capability_and_the_sum_of_the_nodes(plugin):
    world = Volcano(config(plugin), queue("small", {"cpu": 10}), queue("large", {"cpu": 500}), queue("open"))
    world.add(m.node("cordoned", {"cpu": 20}, unschedulable=True))
    assert ceilings(world, "small", "large", "open") == [10, 120, 120]


@EITHER_PLUGIN
def test_a_guarantee_is_withheld_from_other_queues_even_while_idle(plugin):
    world = Volcano(config(plugin), queue("a", guarantee=guarantee(cpu=30)), queue("b", guarantee=guarantee(cpu=20)))
    world.add(queue("c"))
    assert ceilings(world, "a", "b", "c") == [80, 70, 50]


def test_when_guarantees_exceed_the_nodes_each_queue_reaches_only_its_own():
    world = Volcano(config("capacity"), queue("a", guarantee=guarantee(cpu=70)), queue("c"))
    world.add(queue("b", guarantee=guarantee(cpu=60)))
    assert ceilings(world, "a", "b", "c") == [70, 60, 0]


def test_a_capability_of_zero_is_no_limit_on_cpu_or_memory_and_a_ban_on_anything_else():
    room = {"cpu": 100, "memory": 200, "gpu": 8}
    world = Volcano(config("capacity"), queue("q", {"cpu": 0, "memory": 0, "gpu": 0}), node=room)
    assert [world.meter("q", resource)["ceiling"] for resource in ("cpu", "memory", m.GPU)] == [100, 200, 0]


def test_a_resource_that_no_node_offers_cannot_be_reached():
    world = Volcano(config("capacity"), queue("q", {"gpu": 4}))
    assert ceilings(world, "q", resource=m.GPU) == [0]


def test_without_a_sharing_plugin_a_capability_is_not_enforced():
    world = Volcano(config(), queue("q", {"cpu": 10}))
    world.vcjob("large", "q", {"cpu": 50})
    assert world.verdict("large") == ("starts", "starting")
    meter = world.meter("q")
    assert (meter["quota"], meter["ceiling"], meter["available"], meter["unlimited"]) == (None, None, None, True)


def test_in_a_hierarchy_a_child_reaches_its_parents_limit_less_its_siblings_guarantees():
    world = siblings(queue("a", guarantee=guarantee(cpu=3)), queue("b", {"cpu": 50}), queue("c", {"cpu": 2}))
    world.add(queue("cousin", guarantee=guarantee(cpu=40), parent="root"), queue("grandchild", parent="b"))
    assert ceilings(world, "org", "a", "b", "c", "grandchild") == [10, 10, 7, 2, 7]


def test_in_a_hierarchy_the_root_is_bounded_by_its_capability_and_not_by_the_nodes():
    world = Volcano(config(HIERARCHY), queue("root"), queue("q"))
    assert (world.meter("q")["ceiling"], world.meter("q")["unlimited"]) == (None, True)
    world.add(queue("root", {"cpu": 500}))
    assert (world.meter("q")["ceiling"], world.meter("q")["unlimited"]) == (500, False)


@EITHER_PLUGIN
def test_without_hierarchy_a_parents_capability_does_not_bind(plugin):
    world = siblings(queue("child"))
    world.add(config(plugin))
    assert ceilings(world, "child") == [100]


def test_hierarchy_is_a_setting_of_the_capacity_plugin_alone():
    world = siblings(queue("child"))
    world.add(config({"name": "drf", "enableHierarchy": True}, "capacity"))
    assert ceilings(world, "child") == [100]


@pytest.mark.parametrize(
    ("fields", "deserved"),
    [
        ({}, None),
        ({"deserved": {"cpu": 4}}, 4),
        ({"deserved": {"cpu": 40}}, 10),
        ({"deserved": {"cpu": 4}, "guarantee": guarantee(cpu=2)}, 4),
        ({"deserved": {"cpu": 0}}, 0),
        ({"guarantee": guarantee(cpu=6)}, 6),
        ({"guarantee": guarantee(cpu=0)}, 0),
    ],
)
def test_under_capacity_a_queue_deserves_what_it_states_between_its_guarantee_and_its_limit(fields, deserved):
    world = Volcano(config("capacity"), queue("q", {"cpu": 10}, **fields))
    assert world.meter("q")["quota"] == deserved


def test_under_capacity_a_queue_may_exceed_what_it_deserves():
    world = Volcano(config("capacity"), queue("q", deserved={"cpu": 4}))
    world.vcjob("large", "q", {"cpu": 50})
    assert world.verdict("large") == ("starts", "starting")


def weighted_shares(*queues):
    """Each queue comes with the cores that its waiting pods ask for, of the node's 100."""
    world = Volcano(config("proportion"))
    for made, request in queues:
        name = world.add(made)["metadata"]["name"]
        if request:
            world.vcjob(f"in-{name}", name, {"cpu": request / 2}, "Inqueue", pods=2, gang=1)
    return [found["resources"][0]["quota"] for found in world.report()["queues"]]


@pytest.mark.parametrize(
    ("queues", "shares"),
    [
        pytest.param([(queue("a", weight=3), 30), (queue("b"), 60)], [30, 60], id="all get what they ask if it fits"),
        pytest.param([(queue("a", weight=3), 120), (queue("b"), 120)], [75, 25], id="weights divide a full cluster"),
        pytest.param([(queue("a", weight=9), 0), (queue("b"), 120)], [0, 100], id="a queue with no job takes no part"),
        pytest.param(
            [(queue("a", weight=5), 20), (queue("b", weight=3), 120), (queue("c", weight=2), 120)],
            [20, 48, 32],
            id="what one does not ask for is divided by weight",
        ),
        pytest.param(
            [(queue("a", weight=2), 10), (queue("b"), 30), (queue("c"), 120)],
            [10, 30, 60],
            id="what is left is offered again and again",
        ),
        pytest.param([(queue("a", {"cpu": 20}), 120), (queue("b"), 120)], [20, 80], id="a capability caps a share"),
        pytest.param(
            [(queue("a", guarantee=guarantee(cpu=30)), 10), (queue("b"), 20)],
            [30, 20],
            id="a guarantee is deserved even if not asked for",
        ),
        pytest.param(
            [(queue("a", guarantee=guarantee(cpu=40)), 10), (queue("b"), 120), (queue("c", weight=2), 120)],
            [40, 25, 50],
            id="a guarantee above the weighted share comes on top of the others' first round",
        ),
        pytest.param([(queue("a", deserved={"cpu": 5}), 120), (queue("b"), 120)], [50, 50], id="deserved is ignored"),
    ],
)
def test_proportion_divides_the_nodes(queues, shares):
    assert weighted_shares(*queues) == shares


def test_under_proportion_a_pending_job_has_no_pods_and_so_earns_no_share():
    world = Volcano(config("proportion"), queue("q"))
    world.vcjob("running", "q", {"cpu": 3}, "Running")
    world.vcjob("pending", "q", {"cpu": 20})
    assert world.meter("q")["quota"] == 3
    assert world.verdict("pending") == ("starts", "starting")


def test_a_queues_meter_shows_what_is_allocated_and_what_a_new_job_could_have():
    world = one_queue()
    world.vcjob("running", "q", {"cpu": 3}, "Running")
    assert (world.meter("q")["used"], world.meter("q")["available"]) == (3, 7)
    world.vcjob("admitted", "q", {"cpu": 5}, "Inqueue")
    assert (world.meter("q")["used"], world.meter("q")["available"]) == (3, 2)
    world.add(queue("q", {"cpu": 4}))
    assert (world.meter("q")["used"], world.meter("q")["available"]) == (3, 0)


def test_elastic_pods_leave_a_new_job_no_room_to_run():
    world = one_queue()
    world.server("api", "q", {"cpu": 2}, pods=4)
    assert world.meter("q")["available"] == 2


def test_under_proportion_a_queue_could_have_what_it_would_deserve_by_asking():
    world = Volcano(config("proportion"), queue("a", weight=3), queue("idle"))
    world.vcjob("hungry", "a", {"cpu": 10}, "Inqueue", pods=12, gang=1)
    assert (world.meter("idle")["quota"], world.meter("idle")["available"]) == (0, 25)


def test_a_queue_has_a_meter_for_each_resource_that_it_states_holds_or_lacks():
    room = {"cpu": 100, **{f"example.com/{name}": 4 for name in "abcde"}}
    fields = {"deserved": {"example.com/b": 1}, "guarantee": {"resource": {"example.com/c": 1}}}
    world = Volcano(config("capacity"), queue("q", {"example.com/a": 1, "pods": 5}, **fields), queue("rest"), node=room)
    world.vcjob("holder", "q", {"example.com/d": 1}, "Running")
    world.vcjob("lacking", "q", {"example.com/e": 5})
    resources = [meter["resource"] for meter in world.queue("q")["resources"]]
    assert resources == ["cpu", "memory", *(f"example.com/{name}" for name in "abcde")]
    assert [meter["resource"] for meter in world.queue("rest")["resources"]] == ["cpu", "memory"]
    assert world.meter("q", "memory")["used"] == 0


def test_a_parent_counts_the_jobs_of_its_descendants():
    world = siblings(queue("a"), queue("b"))
    world.vcjob("runs", "a", {"cpu": 6}, "Running")
    world.vcjob("waits", "b", {"cpu": 6})
    rows = {q["name"]: (q["parent"], q["running"], q["waiting"]) for q in world.report()["queues"]}
    assert rows == {"root": (None, 1, 1), "org": ("root", 1, 1), "a": ("org", 1, 0), "b": ("org", 0, 1)}
    row = world.queue("a")
    assert (row["system"], row["kind"], row["namespace"], row["parent_kind"]) == ("volcano", "Queue", None, "Queue")


def test_a_queue_that_names_no_parent_is_under_the_root_if_there_is_one():
    world = one_queue()
    assert world.queue("q")["parent"] is None
    world.add(queue("root"))
    assert world.queue("q")["parent"] == "root"


def test_under_proportion_a_parent_has_no_share_of_its_own():
    world = siblings(queue("child"))
    world.add(config("proportion"))
    assert world.meter("org")["quota"] is None


def test_what_a_job_in_trouble_holds_is_idle_in_its_queue_and_above():
    world = siblings(queue("a"), queue("b"))
    world.vcjob("healthy", "a", {"cpu": 1}, "Running")
    [pod] = [o for o in world.children(world.vcjob("broken", "a", {"cpu": 3}, "Running")) if o["kind"] == "Pod"]
    pod["status"]["containerStatuses"][0]["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    world.add(pod)
    assert [world.meter(name)["idle"] for name in ("a", "org", "b")] == [3, 3, 0]


def test_without_hierarchy_a_guarantee_is_withheld_from_queues_under_any_parent():
    world = siblings(queue("child", guarantee=guarantee(cpu=30)), queue("outside", parent="root"))
    world.add(config("capacity"))
    assert ceilings(world, "outside") == [70]


def test_a_guarantee_with_no_job_behind_it_caps_each_other_queue_and_takes_no_share():
    idle = queue("a", guarantee=guarantee(cpu=40))
    assert weighted_shares((idle, 0), (queue("b"), 120), (queue("c"), 120))[1:] == [50, 50]
