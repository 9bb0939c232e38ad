"""What Kueue's actions write."""

from ktop.monitor.actions import job_actions
from ktop.systems.kueue.system import Kueue
from tests.rules.kueue.cluster import Cluster, queue


def test_one_priority_is_written_to_jobs_that_were_offered_different_choices():
    cluster = Cluster(queue("x", 1))
    cluster.waiting("x/low", 1, priority=5)
    cluster.waiting("x/high", 1, priority=70)
    jobs = [cluster.picture().jobs[uid].job for uid in sorted(cluster.picture().jobs)]
    offered = job_actions([Kueue()], cluster.monitor.store, jobs)
    [action] = [action for action, _ in offered if action.name == "change priority"]
    assert action.choices == ["105", "0", "-95"]
    written = {write.subject.name: write.body for write in action.writes("105")}
    assert written == {"low-wl": {"spec": {"priority": 105}}, "high-wl": {"spec": {"priority": 105}}}
