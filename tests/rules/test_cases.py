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


def test_queues(case):
    expected, objects, report = load(case)
    used, quota, ceiling = (meters(report, field) for field in ("used", "quota", "ceiling"))
    for o in objects:
        key, status = (o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]), o.get("status", {})
        if o["kind"] == "ResourceQuota":
            assert [used[key], quota[key]] == [
                {(r, None): number(a) for r, a in status[side].items()} for side in ("used", "hard")
            ]
        elif o["kind"] == "ClusterQueue":
            flavors = [flavor for group in o["spec"]["resourceGroups"] for flavor in group["flavors"]]
            assert reserved(o).items() <= used[key].items()
            assert quota[key] == {
                (r["name"], f["name"]): number(r["nominalQuota"]) for f in flavors for r in f["resources"]
            }
        elif o["kind"] == "Queue":
            assert {
                (r, None): number(a) for r, a in status.get("allocated", {}).items() if r != "pods" and number(a)
            }.items() <= used[key].items()
    for known in expected["waiting"]:
        for resource, flavor, most in CEILING.findall(known.get("message_when_asked_again", "")):
            assert ceiling["ClusterQueue", None, known["namespace"]][resource, flavor] == number(most)


def test_one_row_for_each_job_in_the_right_state(case):
    expected, _, report = load(case)
    assert sorted(identity(job) for job in report["jobs"] if job["state"] == "waiting") == sorted(
        map(identity, expected["waiting"])
    )
    assert set(map(identity, expected["running"])) <= {
        identity(job) for job in report["jobs"] if job["state"] in ("running", "partial")
    }


def test_verdicts_causes_positions_shortfalls_and_holders(case):
    expected, _, report = load(case)
    jobs = {identity(job): job for job in report["jobs"]}
    for known in expected["waiting"]:
        job = jobs[identity(known)]
        assert job["verdict"] == (verdict_of(known) if "fate" in known else job["verdict"]), job
        assert job["cause"] in (
            {known["cause"]} if "cause" in known else CAUSES.get(known.get("fate"), {job["cause"]})
        ), job
        assert job["position"] == known.get("position", job["position"]), job
        short = {(s["resource"], s["flavor"]): s["amount"] for s in job["shortfall"] or ()}
        assert {
            (s["resource"], s["flavor"]): number(s["amount"]) for s in known.get("shortfall", ())
        }.items() <= short.items(), job
        if job["cause"] == "quota":
            lacking = {re.sub(r"^(requests|limits|count)[./]", "", resource) for resource, _ in short}
            assert 0 < len(job["holders"]) <= 10
            assert all(
                identity(h) != identity(job) and lacking & {"pods", *jobs[identity(h)]["requests"]}
                for h in job["holders"]
            ), job


def test_a_tenant_is_told_the_truth_or_unknown(case, tmp_path):
    expected, objects, _ = load(case)
    for namespace in sorted({known["namespace"] for known in expected["waiting"]}):
        own = [o for o in objects if o["metadata"].get("namespace") == namespace]
        (tmp_path / "own.json").write_text(json.dumps(own))
        report = ktop("status", "-f", tmp_path / "own.json", "-o", "json").json
        for local in (o for o in own if o["kind"] == "LocalQueue"):
            assert meters(report, "used")["LocalQueue", namespace, local["metadata"]["name"]] == reserved(local)
        jobs, is_queued = (
            {identity(job): job for job in report["jobs"]},
            any(o["kind"] in ("Workload", "PodGroup") for o in own),
        )
        for known in (known for known in expected["waiting"] if known["namespace"] == namespace and "fate" in known):
            may_be_unknown = is_queued or known.get("cause") == "nodes"
            assert jobs[identity(known)]["verdict"] in (verdict_of(known), "unknown" * may_be_unknown), known


def test_problems_account_for_every_job_that_will_not_start_and_no_other(case):
    result = ktop("problems", "-f", DATA / "cases" / case / "snapshot.json.gz", "-o", "json")
    accounted = [identity(job) for problem in result.json["problems"] for job in problem["jobs"]]
    assert sorted(accounted) == sorted(
        identity(job) for job in load(case)[2]["jobs"] if job["verdict"] in ("stuck", "blocked", "never")
    )
    assert result.status == 4 and all(problem["remedy"] for problem in result.json["problems"])


def test_the_report_follows_its_schema(case):
    jsonschema.validate(load(case)[2], SCHEMA)
