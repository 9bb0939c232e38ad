"""`why` and `wait` read as little as they can, and must still say what `status` says."""

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import stamp, until
from tests.live.test_stream import fill_quota


def timeless(job):
    """The two commands run a moment apart."""
    return job | {"explanation": None, "start_estimate": None}


def admit(plane, job, queue, asks):
    plane.create(m.workload(job) | {"status": m.admission(queue, "a100", asks, 1, stamp())})


def test_why_and_wait_agree_with_status(plane, ns):
    other = plane.create(m.namespace(f"{ns}-other"))["metadata"]["name"]
    quota = plane.create(m.namespace(f"{ns}-quota"))["metadata"]["name"]
    # Only this node has the resource, and a job in another namespace holds all of it.
    disk = f"example.com/{ns}"
    node = plane.create(m.node(ns, {"cpu": 8, disk: 1}, taints=[{"key": ns, "effect": "NoSchedule"}]))
    on_the_node = {"limits": {disk: 1}, "tolerations": [{"key": ns, "operator": "Exists"}]}
    try:
        hog = plane.create(m.job(other, "hog", {disk: 1}, **on_the_node))
        fill_quota(plane, quota)
        plane.create(m.job(quota, "refused", {"cpu": 1}))
        plane.create(m.local_queue(ns, ns), m.cluster_queue(ns, {"a100": {"cpu": 4, disk: 1}}))
        until(lambda: [pod for pod in plane.pods_of(hog) if pod["status"]["phase"] == "Running"])
        admit(plane, plane.create(m.job(ns, "unschedulable", {disk: 1}, **on_the_node)), ns, {disk: 1})
        admit(plane, plane.create(m.job(ns, "running", {"cpu": 4})), ns, {"cpu": 4})
        plane.create(m.workload(plane.create(m.job(ns, "queued", {"cpu": 1}, spec={"suspend": True}))))
        finished = plane.create(m.job(ns, "finished"))
        until(lambda: [pod for pod in plane.pods_of(finished) if pod["status"]["phase"] == "Running"])
        plane.finish(finished)
        until(lambda: plane.get(finished)["status"].get("completionTime"))

        source = ("--kubeconfig", plane.kubeconfig())
        report = ktop("status", *source, "-o", "json").json
        jobs = {job["name"]: job for job in report["jobs"] if job["namespace"] in (ns, quota)}
        expected = {
            "refused": ("waiting", "resourcequota"),
            "queued": ("waiting", "kueue"),
            "unschedulable": ("waiting", "nodes"),
            "running": ("running", None),
            "finished": ("finished", None),
        }
        assert {name: (jobs[name]["state"], jobs[name]["decided_by"]) for name in expected} == expected
        assert [holder["name"] for holder in jobs["unschedulable"]["holders"]] == ["hog"]
        for name in expected:
            why = ktop("why", name, "-n", jobs[name]["namespace"], *source, "-o", "json").json
            del why["jobs"][0]["remedies"], why["jobs"][0]["not_tried"]
            assert why["jobs"][0].pop("log") is None, "none of them has failed"
            assert [timeless(job) for job in why["jobs"]] == [timeless(jobs[name])]
            assert why["unreadable"] == report["unreadable"]

        said = ktop("wait", "queued", "unschedulable", "-n", ns, "--timeout=0", *source).out
        for name in ("queued", "unschedulable"):
            # What follows the first bracket has ages in it.
            assert f"{name}: {jobs[name]['explanation'].partition('(')[0]}" in said
    finally:
        plane.delete(node)


def test_why_reads_one_namespace_for_a_job_that_does_not_wait(plane, ns, user):
    fill_quota(plane, ns)
    plane.create(*m.role(user, [("*", "*", "get list watch")]))
    until(lambda: ktop("why", "holder", "-n", ns, "--kubeconfig", plane.kubeconfig(user)).status == 0)
    before = len(plane.audited(user))
    assert ktop("why", "holder", "-n", ns, "--kubeconfig", plane.kubeconfig(user)).status == 0
    paths = {entry["requestURI"].partition("?")[0] for entry in plane.audited(user)[before:]}
    assert f"/api/v1/namespaces/{ns}/pods" in paths and "/api/v1/pods" not in paths
