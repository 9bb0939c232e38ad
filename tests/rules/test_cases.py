"""Snapshots of real clusters, against what then happened there. See tests/data/README.md."""

import gzip
import json
import re
from functools import cache

import jsonschema
import pytest

from ktop.kube.quantity import as_number, parse_quantity
from tests.conftest import DATA, ktop

CASES = sorted(path.name for path in (DATA / "cases").iterdir())
CAUSES = {
    "starts": {"quota", "behind", "nodes", "backoff", "preempting", "starting"},
    "stuck": {"quota", "behind", "nodes"},
    "never": {"exceeds-quota", "nodes", "no-flavor", "resource-not-covered", "invalid-request"},
}
CEILING = re.compile(r"insufficient quota for (\S+) in flavor (\S+), [^>]*> maximum capacity \((?:\S+ > )?([^)\s]+)\)")
# How many facts of each sort a case holds. A test that compared fewer would pass without checking them.
FACTS = {
    "kai-0.17": {"queues": 39, "ceilings": 0, "verdicts": 86, "causes": 86, "positions": 0, "shortfalls": 0},
    "kueue-0.11": {"queues": 42, "ceilings": 38, "verdicts": 106, "causes": 108, "positions": 0, "shortfalls": 55},
    "kueue-0.19": {"queues": 55, "ceilings": 59, "verdicts": 159, "causes": 161, "positions": 171, "shortfalls": 73},
    "quota": {"queues": 52, "ceilings": 0, "verdicts": 162, "causes": 162, "positions": 0, "shortfalls": 0},
    "volcano-stock": {"queues": 27, "ceilings": 0, "verdicts": 82, "causes": 82, "positions": 0, "shortfalls": 0},
}
# These started, and ktop says stuck: in its play a service that was evicted takes the room back first.
KNOWN_MISSES = {"kai-0.17": {("pool-a-a", "Job", "train-2"), ("pool-b-a", "Job", "train-4")}}
SCHEMA = json.loads((DATA.parents[1] / "docs/report.schema.json").read_text())
pytestmark = [pytest.mark.parametrize("case", CASES), pytest.mark.whole_cluster]


def number(quantity):
    return as_number(parse_quantity(quantity))


def identity(job):
    return job["namespace"], job["kind"], job["name"]


def verdict_of(known):
    return "blocked" if known.get("cause", "").startswith("queue-") else known["fate"]


@cache
def load(case):
    snapshot = DATA / "cases" / case / "snapshot.json.gz"
    expected = json.loads(snapshot.with_name("expected.json").read_text())
    return (
        expected,
        json.loads(gzip.decompress(snapshot.read_bytes()))["items"],
        ktop("status", "-f", snapshot, "-o", "json").json,
    )


def reserved(queue):
    return {
        (r["name"], f["name"]): number(r["total"])
        for f in queue.get("status", {}).get("flavorsReservation", ())
        for r in f["resources"]
    }


def meters(report, field):
    return {
        (q["kind"], q["namespace"], q["name"]): {(r["resource"], r["flavor"]): r[field] for r in q["resources"]}
        for q in report["queues"]
    }


def waiting_jobs(case, *fields):
    """Each waiting job for which the experiment established any of these fields, with its row in the report."""
    expected, _, report = load(case)
    jobs = {identity(job): job for job in report["jobs"]}
    return [(known, jobs[identity(known)]) for known in expected["waiting"] if any(f in known for f in fields)]


def test_queues(case):
    _, objects, report = load(case)
    used, quota = meters(report, "used"), meters(report, "quota")
    queues = [o for o in objects if o["kind"] in ("ResourceQuota", "ClusterQueue", "Queue")]
    for o in queues:
        key, status = (o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]), o.get("status", {})
        if o["kind"] == "ResourceQuota":
            assert used[key] == {(r, None): number(a) for r, a in status["used"].items()}
            assert quota[key] == {(r, None): number(a) for r, a in status["hard"].items()}
        elif o["kind"] == "ClusterQueue":
            flavors = [flavor for group in o["spec"]["resourceGroups"] for flavor in group["flavors"]]
            assert reserved(o).items() <= used[key].items()
            assert quota[key] == {
                (r["name"], f["name"]): number(r["nominalQuota"]) for f in flavors for r in f["resources"]
            }
        else:
            allocated = {(r, None): number(a) for r, a in status.get("allocated", {}).items() if r != "pods"}
            assert {slot: amount for slot, amount in allocated.items() if amount}.items() <= used[key].items()
    assert len(queues) == FACTS[case]["queues"]


def test_ceilings_are_those_that_kueue_stated(case):
    ceiling, compared = meters(load(case)[2], "ceiling"), 0
    for known, _ in waiting_jobs(case, "message_when_asked_again"):
        for resource, flavor, most in CEILING.findall(known["message_when_asked_again"]):
            assert ceiling["ClusterQueue", None, known["namespace"]][resource, flavor] == number(most)
            compared += 1
    assert compared == FACTS[case]["ceilings"]


def test_one_row_for_each_job_in_the_right_state(case):
    expected, _, report = load(case)
    assert sorted(identity(job) for job in report["jobs"] if job["state"] == "waiting") == sorted(
        map(identity, expected["waiting"])
    )
    assert set(map(identity, expected["running"])) <= {
        identity(job) for job in report["jobs"] if job["state"] in ("running", "partial")
    }


def test_verdicts(case):
    pairs = waiting_jobs(case, "fate")
    missed = {identity(job) for known, job in pairs if job["verdict"] != verdict_of(known)}
    assert missed == KNOWN_MISSES.get(case, set())
    assert len(pairs) == FACTS[case]["verdicts"]


def test_causes(case):
    pairs = waiting_jobs(case, "cause", "fate")
    for known, job in pairs:
        possible = {known["cause"]} if "cause" in known else CAUSES[known["fate"]]
        assert job["cause"] in possible, job
    assert len(pairs) == FACTS[case]["causes"]


def test_positions(case):
    pairs = waiting_jobs(case, "position")
    for known, job in pairs:
        assert job["position"] == known["position"], job
    assert len(pairs) == FACTS[case]["positions"]


def shortfall_of(job):
    return {(s["resource"], s["flavor"]): s["amount"] for s in job["shortfall"] or ()}


def test_shortfalls(case):
    compared = 0
    for known, job in waiting_jobs(case, "shortfall"):
        for short in known["shortfall"]:
            assert shortfall_of(job).get((short["resource"], short["flavor"])) == number(short["amount"]), job
            compared += 1
    assert compared == FACTS[case]["shortfalls"]


def test_holders_are_other_jobs_that_ask_for_what_is_short(case):
    jobs = {identity(job): job for job in load(case)[2]["jobs"]}
    short_of_quota = [job for job in jobs.values() if job["cause"] == "quota"]
    assert short_of_quota
    for job in short_of_quota:
        lacking = {re.sub(r"^(requests|limits|count)[./]", "", resource) for resource, _ in shortfall_of(job)}
        assert 0 < len(job["holders"]) <= 10
        for holder in map(identity, job["holders"]):
            assert holder != identity(job) and lacking & {"pods", *jobs[holder]["requests"]}, job


def test_a_tenant_is_told_the_truth_or_unknown(case, tmp_path):
    expected, objects, _ = load(case)
    compared = 0
    for namespace in sorted({known["namespace"] for known in expected["waiting"]}):
        own = [o for o in objects if o["metadata"].get("namespace") == namespace]
        (tmp_path / "own.json").write_text(json.dumps(own))
        report = ktop("status", "-f", tmp_path / "own.json", "-o", "json").json
        for local in (o for o in own if o["kind"] == "LocalQueue"):
            assert meters(report, "used")["LocalQueue", namespace, local["metadata"]["name"]] == reserved(local)
        jobs = {identity(job): job for job in report["jobs"]}
        is_queued = any(o["kind"] in ("Workload", "PodGroup") for o in own)
        for known in (known for known in expected["waiting"] if known["namespace"] == namespace and "fate" in known):
            allowed = {verdict_of(known)}
            if is_queued or known.get("cause") == "nodes":
                allowed.add("unknown")
            assert jobs[identity(known)]["verdict"] in allowed, known
            compared += 1
    assert compared == FACTS[case]["verdicts"]


def test_problems_account_for_every_job_that_will_not_start_and_no_other(case):
    result = ktop("problems", "-f", DATA / "cases" / case / "snapshot.json.gz", "-o", "json")
    accounted = [identity(job) for problem in result.json["problems"] for job in problem["jobs"]]
    assert sorted(accounted) == sorted(
        identity(job) for job in load(case)[2]["jobs"] if job["verdict"] in ("stuck", "blocked", "never")
    )
    assert result.status == 4 and all(problem["remedy"] for problem in result.json["problems"])


def test_the_report_follows_its_schema(case):
    jsonschema.validate(load(case)[2], SCHEMA)
