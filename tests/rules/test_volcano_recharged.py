"""In a fork, a Volcano Queue's status follows its jobs as v1.15.1's updateQueueStatus would write it."""

from msgspec.structs import replace

from ktop.kube.quantity import ONE, parse_amounts
from ktop.systems.volcano.queue import QUEUES
from ktop.systems.volcano.system import Volcano
from tests.rules.volcano.cluster import one_queue, queue, siblings


def job_named(world, name):
    [job] = [view.job for view in world.picture().jobs.values() if view.job.name == name]
    return job


def recharge(store, job, sign):
    """Stores what Volcano yields, and returns the use of each queue that it changed."""
    changed = {}
    for kind, record in Volcano().recharged(store, job, sign):
        assert parse_amounts(record.status.allocated) == record.allocated
        store.replace(kind, ("", record.meta.name), record)
        changed[record.meta.name] = {resource: amount / ONE for resource, amount in record.allocated.items()}
    return changed


def fork_and_job(world, name):
    world.report()
    return world.monitor.store.fork(), job_named(world, name)


def test_only_bound_pods_count_and_they_count_in_every_ancestor():
    world = siblings(queue("a"), queue("b"))
    world.vcjob("leaving", "a", {"cpu": 2}, "Running", pods=3, gang=1, placed=2)
    world.vcjob("other", "b", {"cpu": "500m"}, "Running")
    store, job = fork_and_job(world, "leaving")

    rest = {"cpu": 0.5, "memory": 0, "pods": 1}
    assert recharge(store, job, -1) == {"a": {"cpu": 0, "memory": 0}, "org": rest, "root": rest}
    both = {"cpu": 4.5, "memory": 0, "pods": 3}
    assert recharge(store, job, 1) == {"a": {"cpu": 4, "memory": 0, "pods": 2}, "org": both, "root": both}


def test_ancestors_are_charged_even_where_hierarchy_is_off():
    world = one_queue(queue("root"), plugin="proportion")
    world.vcjob("running", "q", {"cpu": 2}, "Running")
    assert set(recharge(*fork_and_job(world, "running"), -1)) == {"q", "root"}


def test_a_job_without_bound_pods_changes_nothing():
    world = one_queue()
    world.vcjob("running", "q", {"cpu": 2}, "Running")
    world.vcjob("enqueued", "q", {"cpu": 2}, "Inqueue")
    assert recharge(*fork_and_job(world, "enqueued"), -1) == {}


def test_use_never_goes_below_zero():
    world = one_queue()
    world.vcjob("running", "q", {"cpu": 2}, "Running")
    store, job = fork_and_job(world, "running")
    recharge(store, job, -1)
    assert recharge(store, job, -1) == {"q": {"cpu": 0, "memory": 0}}


def test_a_queue_without_a_status_is_left_alone():
    world = one_queue()
    world.vcjob("running", "q", {"cpu": 2}, "Running")
    store, job = fork_and_job(world, "running")
    store.replace(QUEUES, ("", "q"), replace(store.get(QUEUES, "q"), allocated={}))
    assert recharge(store, job, 1) == {}
