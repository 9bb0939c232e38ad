"""Who holds a quota, whether they will give it back, and when a refused job's controller tries again."""

import pytest

from tests.lab import manifests as m
from tests.rules.resourcequota.cluster import Namespace, exceeded


@pytest.mark.parametrize(
    ("cpu", "verdict"), [(1, ("starts", "starting")), (6, ("starts", "quota")), (7, ("stuck", "quota"))]
)
def test_a_job_is_stuck_if_it_does_not_fit_beside_the_services(cpu, verdict):
    world = Namespace()
    world.service("api", {"cpu": 2}, ["big", "big"])
    world.batch_job("batch", {"cpu": 5}, ["big"])
    world.limit({"cpu": 10}, {"cpu": 9})
    world.batch_job("waiter", {"cpu": cpu})
    assert world.outcome("waiter") == (*verdict, "resourcequota")
    assert world.holders("waiter") == ([] if cpu == 1 else ["batch", "api"])
    assert ("api will never give" in world.explanation("waiter")) == (cpu == 7)
    assert "cannot see" not in world.explanation("waiter")


def test_a_stuck_job_is_in_the_quota_that_will_stay_full():
    world = Namespace()
    world.service("api", {"memory": 9}, ["big"])
    world.batch_job("batch", {"gpu": 4}, ["big"])
    world.limit({f"requests.{m.GPU}": 4}, {f"requests.{m.GPU}": 4}, name="devices")
    world.limit({"memory": 10}, {"memory": 9}, name="memory")
    world.batch_job("waiter", {"gpu": 1, "memory": 5})
    assert (world.job("waiter")["verdict"], world.job("waiter")["queue"]) == ("stuck", "memory")


def test_a_pod_that_no_node_will_take_holds_quota_for_good():
    world = Namespace()
    world.batch_job("misfit", {"cpu": 3}, [None], nodeSelector={"zone": "none"})
    world.limit({"cpu": 4}, {"cpu": 3})
    world.batch_job("waiter", {"cpu": 2})
    assert (world.verdict("waiter"), world.holders("waiter")) == (("stuck", "quota"), ["misfit"])


def test_use_that_no_visible_pod_explains_may_end():
    world = Namespace()
    world.batch_job("holder", {"cpu": 2}, ["big"])
    world.limit({"cpu": 4}, {"cpu": 3})
    world.batch_job("waiter", {"cpu": 4})
    assert world.verdict("waiter") == ("starts", "quota")
    assert "and by work that you cannot see" in world.explanation("waiter")


def test_the_verdict_follows_the_quota_as_it_is_edited_and_deleted():
    world = Namespace()
    world.batch_job("holder", {"cpu": 3}, ["big"])
    world.batch_job("waiter", {"cpu": 2})
    for hard, cause in ((4, "quota"), (5, "starting"), (1, "exceeds-quota")):
        quota = world.limit({"cpu": hard}, {"cpu": 3})
        assert world.job("waiter")["cause"] == cause
    world.remove(quota)
    assert (world.job("waiter")["cause"], world.report()["queues"]) == ("starting", [])


def test_a_job_whose_pods_all_exist_is_past_the_quota():
    world = Namespace()
    world.batch_job("created", {"cpu": 3}, [None])
    world.limit({"cpu": 1}, {"cpu": 3})
    assert world.outcome("created") == ("starts", "starting", "nodes")


@pytest.mark.parametrize(("ttl", "verdict"), [({}, "stuck"), ({"ttlSecondsAfterFinished": 60}, "starts")])
def test_a_stored_pod_counts_until_something_deletes_it(ttl, verdict):
    world = Namespace()
    world.finish(world.run(m.job("team", "done", {"cpu": 1}, spec=ttl)))
    world.run(m.job("team", "running", {"cpu": 1}, spec=ttl))
    world.limit({"count/pods": 2}, {"count/pods": 2})
    world.batch_job("waiter", {"cpu": 1})
    assert (world.verdict("waiter"), world.holders("waiter")) == ((verdict, "quota"), ["done", "running"])
    assert "cannot see" not in world.explanation("waiter")


def test_a_finished_pod_holds_nothing_but_its_place_in_the_count():
    world = Namespace()
    world.finish(world.run(m.job("team", "done", {"cpu": 3})))
    world.batch_job("holder", {"cpu": 3}, ["big"])
    world.limit({"cpu": 4, "pods": 1, "count/pods": 9}, {"cpu": 3, "pods": 1, "count/pods": 2})
    world.batch_job("waiter", {"cpu": 2})
    assert (world.verdict("waiter"), world.holders("waiter")) == (("starts", "quota"), ["holder"])


def test_a_job_that_exists_is_not_charged_again_for_being_an_object():
    world = Namespace()
    world.batch_job("waiter", {"cpu": 1})
    world.limit({"count/jobs.batch": 1}, {"count/jobs.batch": 1})
    assert world.verdict("waiter") == ("starts", "starting")


def test_a_gang_needs_quota_for_all_of_its_pods_and_any_other_job_for_one():
    world = Namespace()
    world.limit({"cpu": 10})
    world.pytorch_job("gang", {"cpu": 4}, pods=3)
    world.batch_job("waves", {"cpu": 4}, pods=3)
    assert (world.verdict("gang"), world.verdict("waves")) == (("never", "exceeds-quota"), ("starts", "starting"))


def test_a_half_made_gang_larger_than_the_quota_never_fits_and_strands_the_others():
    world = Namespace()
    world.pytorch_job("gang", {"cpu": 4}, ["big"] * 2, pods=3)
    world.limit({"cpu": 10}, {"cpu": 8})
    world.batch_job("waiter", {"cpu": 3})
    assert (world.verdict("gang"), world.shortfall("gang")) == (("never", "exceeds-quota"), {"cpu": 2})
    assert world.verdict("waiter") == ("stuck", "quota")


@pytest.mark.parametrize(("service", "verdict"), [(2, "starts"), (3, "stuck")])
@pytest.mark.parametrize("minutes", [None, 60])
def test_all_of_a_half_made_gang_must_fit_beside_the_services(service, verdict, minutes):
    world = Namespace()
    world.service("api", {"cpu": service}, ["big"])
    world.batch_job("batch", {"cpu": 2}, ["big"])
    world.pytorch_job("gang", {"cpu": 4}, ["big"], pods=2, minutes=minutes)
    world.limit({"cpu": 10}, {"cpu": service + 6})
    assert (world.verdict("gang"), sorted(world.holders("gang"))) == ((verdict, "quota"), ["api", "batch"])


def two_half_gangs(hard, minutes=None):
    """Each has two of its three pods, of 2 cores."""
    world = Namespace()
    world.pytorch_job("left", {"cpu": 2}, ["big"] * 2, pods=3)
    world.pytorch_job("right", {"cpu": 2}, ["big"] * 2, pods=3, minutes=minutes)
    world.limit({"cpu": hard}, {"cpu": 8})
    return world


def test_two_gangs_that_each_hold_what_the_other_lacks_are_stuck():
    world = two_half_gangs(9)
    assert [world.verdict(name) for name in ("left", "right")] == [("stuck", "quota")] * 2
    assert "right will never give" in world.explanation("left")


def test_a_deadline_breaks_such_a_deadlock():
    assert two_half_gangs(9, minutes=60).verdict("left") == ("starts", "quota")


def test_a_gang_that_can_be_completed_ends_and_so_frees_the_next():
    world = Namespace()
    world.batch_job("batch", {"cpu": 2}, ["big"])
    world.pytorch_job("near", {"cpu": 2}, ["big"] * 2, pods=3)
    world.pytorch_job("far", {"cpu": 3}, ["big"], pods=3)
    world.limit({"cpu": 9}, {"cpu": 9})
    assert [world.verdict(name) for name in ("near", "far")] == [("starts", "quota")] * 2


def refused_since(seconds, owner=m.job, holder_minutes=10):
    """The waiter was first refused so many seconds ago, and last just now. The holder started just now."""
    world = Namespace()
    waiter = world.add(owner("team", "waiter", {"cpu": 4}))
    world.now += seconds
    world.batch_job("holder", {"cpu": 4}, ["big"], minutes=holder_minutes)
    world.limit({"cpu": 4}, {"cpu": 4})
    world.refuse(waiter, exceeded("cpu=4", "cpu=4", "cpu=4"))
    return world


def test_freed_quota_wakes_nobody_so_a_job_starts_at_its_next_retry_a_minute_apart():
    world = refused_since(3600, holder_minutes=9.5)
    assert world.start_seconds()["waiter"] == pytest.approx(600, abs=4)


def test_a_stateful_set_retries_up_to_a_thousand_seconds_apart():
    assert refused_since(3600, m.service).start_seconds()["waiter"] == pytest.approx(1000, abs=4)


def test_each_pause_between_retries_is_twice_the_last():
    """It has tried for 100 s, so it tries again after 100, 300 and 700 s."""
    assert refused_since(100, m.service, holder_minutes=4).start_seconds()["waiter"] == pytest.approx(306, abs=8)


def test_freed_quota_goes_to_whoever_retries_first_and_not_to_the_oldest():
    world = Namespace()
    waiters = {
        name: world.batch_job(name, {"cpu": 4}, spec={"activeDeadlineSeconds": 1200}) for name in ("older", "newer")
    }
    world.now += 3600
    world.refuse(waiters["newer"], exceeded("cpu=4", "cpu=4", "cpu=4"))
    world.now += 20
    world.refuse(waiters["older"], exceeded("cpu=4", "cpu=4", "cpu=4"))
    world.batch_job("holder", {"cpu": 4}, ["big"], minutes=9.5)
    world.limit({"cpu": 4}, {"cpu": 4})
    assert world.start_seconds() == pytest.approx({"newer": 580, "older": 1800}, abs=4)


def test_a_job_starts_when_enough_holders_have_ended_in_every_quota():
    world = Namespace()
    world.batch_job("cores", {"cpu": 3}, ["big"], minutes=10)
    world.batch_job("more-cores", {"cpu": 1}, ["big"], minutes=40)
    world.batch_job("device", {"cpu": 0, "gpu": 1}, ["big"], minutes=20)
    world.limit({"cpu": 4}, {"cpu": 4})
    world.limit({f"requests.{m.GPU}": 1}, {f"requests.{m.GPU}": 1}, name="devices")
    world.batch_job("waiter", {"cpu": 3, "gpu": 1})
    assert 1195 <= world.start_seconds()["waiter"] <= 1265


def test_a_holders_end_frees_no_stored_pod():
    world = Namespace()
    holder = world.batch_job("holder", {"cpu": 1}, ["big"], minutes=10)
    holder["spec"]["ttlSecondsAfterFinished"] = 86400
    world.add(holder)
    world.limit({"count/pods": 1}, {"count/pods": 1})
    world.batch_job("waiter", {"cpu": 1})
    assert world.start_seconds().get("waiter", 86400) >= 86400


def test_a_suspended_job_takes_no_freed_quota():
    world = Namespace()
    world.batch_job("held", {"cpu": 2}, spec={"suspend": True})
    world.batch_job("holder", {"cpu": 3}, ["big"], minutes=10)
    world.limit({"cpu": 5}, {"cpu": 3})
    world.batch_job("waiter", {"cpu": 5})
    assert world.verdict("held") == ("blocked", "deactivated")
    assert 595 <= world.start_seconds()["waiter"] <= 665


@pytest.mark.parametrize("change", [None, "the quota was edited", "a pod ended", "it was refused"])
def test_a_job_that_fits_has_stalled_only_if_nothing_changed_for_five_minutes(change):
    world = Namespace()
    holder = world.batch_job("holder", {"cpu": 1}, ["big"])
    waiter = world.batch_job("waiter", {"cpu": 1})
    quota = world.limit({"cpu": 4}, {"cpu": 1})
    world.now += 301
    if change == "the quota was edited":
        world.remove(quota)
        world.limit({"cpu": 5}, {"cpu": 1})
    elif change == "a pod ended":
        world.finish(holder)
    elif change == "it was refused":
        world.refuse(waiter, exceeded("cpu=1", "cpu=4", "cpu=4"))
    assert world.job("waiter")["cause"] == ("starting" if change else "stalled")


def test_jobs_that_keep_arriving_take_freed_quota_before_a_slow_retrier():
    """One comes every 8 minutes and fills the quota for 10. Alone, the waiter would start at its retry in 1,000 s."""
    world = Namespace()
    waiter = world.service("waiter", {"cpu": 4})
    world.now += 3600
    for number in (1, 2):
        earlier = world.batch_job(f"tick-{number}", {"cpu": 4}, ["big"], minutes=10)
        world.report()
        world.delete(earlier)
        world.now += 8 * 60
    world.batch_job("tick-3", {"cpu": 4}, ["big"], minutes=10)
    world.limit({"cpu": 4}, {"cpu": 4})
    world.refuse(waiter, exceeded("cpu=4", "cpu=4", "cpu=4"))
    assert world.start_seconds()["waiter"] > 1900


def test_a_job_that_gets_another_pod_gives_back_its_earlier_ones_too():
    world = Namespace()
    world.batch_job("brief", {"cpu": 2}, ["big"], minutes=10)
    world.batch_job("growing", {"cpu": 2}, ["big"], pods=2, minutes=30)
    world.limit({"cpu": 4}, {"cpu": 4})
    world.batch_job("waiter", {"cpu": 4})
    assert 1795 <= world.start_seconds()["waiter"] <= 1865


def test_a_gang_with_a_deadline_that_holds_nothing_yet_needs_all_of_its_room_beside_the_services():
    world = Namespace()
    world.service("api", {"cpu": 4}, ["big"])
    world.pytorch_job("gang", {"cpu": 4}, pods=2, minutes=60)
    world.limit({"cpu": 10}, {"cpu": 4})
    assert (world.verdict("gang"), world.shortfall("gang")) == (("stuck", "quota"), {"cpu": 2})


def test_a_service_that_holds_part_of_its_pods_needs_room_for_one_more():
    world = Namespace()
    world.service("api", {"cpu": 4}, ["big"], pods=2)
    world.batch_job("batch", {"cpu": 4}, ["big"])
    world.limit({"cpu": 8}, {"cpu": 8})
    assert (world.verdict("api"), world.holders("api")) == (("starts", "quota"), ["batch"])
