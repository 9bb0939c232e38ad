"""A play tries the head of every queue at each step, so among many queues it stops sooner."""

from tests.lab import manifests as m
from tests.rules.test_kueue import kueue


def minutes_until_the_starts(queues):
    """Each queue runs one job at a time: for 10 minutes now in the first, and otherwise for 500."""
    names = [f"q{number}" for number in range(queues)]
    world = kueue(*(m.cluster_queue(name, {"a": {"cpu": (1, 0)}}, "all") for name in names))
    for name in names:
        world.admit(m.job(name, "holder", {"cpu": 1}), name, "a")
        for waiter in ("first", "second", "last"):
            world.now += 1
            world.submit(m.job(name, waiter, {"cpu": 1}))
    for workload in [each for each in world.objects.values() if each["kind"] == "Workload"]:
        ends_soon = workload["metadata"]["namespace"] == "q0" and "status" in workload
        workload["spec"]["maximumExecutionTimeSeconds"] = 60 * (10 if ends_soon else 500)
        world.add(workload)
    picture = world.picture()
    own = [view.job for view in picture.jobs.values() if view.job.namespace == "q0" and view.job.waits]
    return {job.name: round((picture.estimates[job.uid].likely - world.now) / 60) for job in own}


def test_the_rest_of_the_line_is_extrapolated(monkeypatch):
    played = {"first": 10, "second": 510, "last": 1010}
    assert minutes_until_the_starts(queues=5) == played

    monkeypatch.setattr("ktop.monitor.timed_play._FEWEST_STEPS", 1)
    monkeypatch.setattr("ktop.monitor.timed_play._MOST_TRIES", 12)
    assert minutes_until_the_starts(queues=1) == played
    cut_short = minutes_until_the_starts(queues=5)
    assert cut_short["first"] == 10 and played["last"] != cut_short["last"] > cut_short["second"]
