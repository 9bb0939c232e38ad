"""What real schedulers and operators did in the lab. See tests/data/README.md."""

import json

import pytest

from tests.conftest import DATA, ktop

pytestmark = pytest.mark.whole_cluster


def jobs_in(extract):
    report = ktop("status", "-f", DATA / "lab" / f"{extract}.json.gz", "-o", "json").json
    return {f"{job['namespace']}/{job['name']}": job for job in report["jobs"]}


@pytest.mark.parametrize("extract", ["trees", "weights", "down"])
def test_the_verdict_is_what_then_happened(extract):
    expected, jobs = json.loads((DATA / "lab/expected.json").read_text())[extract], jobs_in(extract)
    assert {name: [job["verdict"], job["cause"]] for name, job in jobs.items() if job["state"] == "waiting"} == {
        name: known["said"] for name, known in expected.items()
    }
    # A stalled job started once its scheduler was brought back.
    assert all(
        known["started"] == (known["said"][0] == "starts" or known["said"][1] == "stalled")
        for known in expected.values()
    )


def test_with_preempt_and_reclaim_on_the_jobs_that_start_are_those_that_then_did():
    """Volcano 1.15, with four weighted queues whose services take most of four nodes."""
    started = {"a": "45", "b": "234", "c": "0123", "d": "3"}
    waiting = {name: job for name, job in jobs_in("evictions").items() if job["state"] == "waiting"}
    expected = dict.fromkeys(waiting, "stuck")
    expected |= {f"org00-{queue}/train-{number}": "starts" for queue in started for number in started[queue]}
    wrong = {name for name, job in waiting.items() if job["verdict"] != expected[name]}
    assert len(waiting) == 22
    # It starts in most orders in which the running jobs can end, and in the lab's order it did not.
    assert wrong <= {"org00-d/train-5"}


@pytest.mark.parametrize(
    ("name", "kind", "ends"),
    [
        ("jobset", "JobSet", True),
        ("torch", "PyTorchJob", True),
        ("rayjob", "RayJob", True),
        ("raycluster", "RayCluster", False),
    ],
)
def test_an_operators_job_is_one_row_wherever_it_stands(name, kind, ends):
    jobs = jobs_in("operators")
    assert len(jobs) == 14
    for namespace, gate, said in (
        ("o-admitted", None, ""),
        ("o-waiting", "kueue", "insufficient unused quota"),
        ("o-refused", "resourcequota", "exceeded quota"),
    ):
        job = jobs[f"{namespace}/{name}"]
        assert (job["kind"], job["requests"], job["ends"], job["decided_by"]) == (kind, {"cpu": 6}, ends, gate)
        assert (job["state"], job["verdict"]) == (("waiting", "starts") if gate else ("running", None))
        assert said in (job["message"] or "")
