"""Real RBAC."""

import asyncio
import re
import shutil

import pytest
import yaml
from aiohttp import web

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import missing_programs, until
from tests.lab.proxy import FaultyProxy
from tests.lab.screen import eventually, job_in, screen, watching
from tests.live.tenant_lab import PROMISES, Sight, tenant_lab
from tests.live.test_stream import fill_quota

READ = "get list watch"


def tenant(verbs=READ):
    return [("", "pods events resourcequotas limitranges", verbs), ("batch", "jobs", verbs)]


async def test_one_namespace_is_enough_and_doctor_names_the_rest(plane, ns, user):
    fill_quota(plane, ns)
    plane.create(*m.role(user, tenant(), ns), m.job(ns, "waiter", {"cpu": 1}))
    config = plane.kubeconfig(user, ns)
    async with screen("--kubeconfig", config) as ui:
        assert "1 CPU short" in await ui.see("exceeded quota")
        assert "cannot see" in ui.text and ns in ui.text.splitlines()[0]
        gaps = await ui.press("i")
        assert "nodes (forbidden): whether any node" in gaps
        assert f"Outside {ns} (events, jobs.batch, limitranges, pods, resourcequotas)" in gaps
        assert "what runs where" not in gaps, "pods are readable in their own namespace"
    await asyncio.to_thread(follow_the_doctors_advice, plane, config)


def follow_the_doctors_advice(plane, config):
    job = ktop("why", "waiter", "--kubeconfig", config, "-o", "json").json["jobs"][0]
    assert (job["verdict"], job["evidence"], job["unchecked"]) == ("starts", "computed", ["nodes"])

    advice = ktop("doctor", "--kubeconfig", config).out
    grants = list(yaml.safe_load_all(advice[advice.index("---") :]))
    assert {verb for grant in grants for rule in grant.get("rules", ()) for verb in rule["verbs"]} == {
        "get",
        "list",
        "watch",
    }
    plane.create(*grants)
    until(
        lambda: (
            "can read all that it needs" in (advice := ktop("doctor", "--kubeconfig", config).out)
            and "---" not in advice
        )
    )


async def test_kueues_batch_user_gets_use_position_and_the_reported_reason(plane, ns, user):
    group = m.KUEUE.partition("/")[0]
    plane.create(*m.role(user, [("batch", "jobs", READ), (group, "workloads localqueues", READ)], ns))
    plane.create(m.local_queue(ns, "shared") | {"status": m.reservation({"a100": {"gpu": 6}})})
    said = (
        f"couldn't assign flavors to pod set main: insufficient unused quota for {m.GPU} in flavor a100, 2 more needed"
    )
    job = plane.create(m.job(ns, "waiter", {"gpu": 4}, spec={"suspend": True}))
    plane.create(
        m.workload(job) | {"status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": said}]}}
    )
    # Kueue serves this API itself. Its CRD makes discovery list it, and the proxy answers for it.
    crd = plane.install(f"visibility.{m.KUEUE}", "LocalQueue")
    line = {"items": [{"metadata": {"name": "waiter-wl", "namespace": ns}, "positionInClusterQueue": 2}]}
    try:
        async with FaultyProxy(plane) as proxy:
            proxy.interfere = lambda r: (
                web.json_response(line) if r.path.endswith(f"/{ns}/localqueues/main/pendingworkloads") else None
            )
            async with screen("--kubeconfig", plane.kubeconfig(user, ns, proxy.url)) as ui:
                await ui.see("3rd in line")
                assert "was 2 GPU short (a100)" in ui.line("3rd in line")
                assert "6/?" in ui.line(f"{ns}/main")
    finally:
        plane.delete(crd)


async def test_list_without_watch_polls(plane, ns, user):
    plane.create(*m.role(user, tenant("list"), ns))
    async with watching(plane.kubeconfig(user, ns)) as session:
        await eventually(lambda: any(state.polled for state in session.picture.states.values()))
        plane.create(m.job(ns, "later"))
        await eventually(lambda: job_in(session, ns, "later"))
        assert not session.picture.stale


async def test_rights_that_come_and_go(plane, ns, user):
    plane.create(m.job(ns, "secret"))
    async with watching(plane.kubeconfig(user, ns)) as session:
        assert not session.picture.jobs
        plane.create(*(grant := m.role(user, tenant(), ns)))
        await eventually(lambda: job_in(session, ns, "secret"))
        plane.delete(*grant)
        await eventually(lambda: not session.picture.jobs)


async def test_a_right_in_a_further_namespace_is_noticed(plane, ns, user):
    plane.create(m.job(ns, "elsewhere"), *m.role(user, [("", "namespaces", READ)]))
    async with watching(plane.kubeconfig(user)) as session:
        plane.create(*m.role(user, tenant(), ns))
        await eventually(lambda: job_in(session, ns, "elsewhere"))


def test_a_service_account_is_looked_for_in_its_own_namespace(plane, ns):
    account = f"system:serviceaccount:{ns}:builder"
    role, binding = m.role("builder", tenant(), ns)
    binding["subjects"][0]["name"] = account
    plane.create(role, binding, m.job(ns, "build"))
    until(lambda: "build" in ktop("status", "--kubeconfig", plane.kubeconfig(), "--as", account).out, 20)


async def test_no_rights_is_not_shown_as_no_jobs(plane, ns, user):
    plane.create(m.job(ns, "train"), *m.role(user, tenant(), ns))
    config = plane.kubeconfig(user)
    async with screen("--kubeconfig", config) as ui:
        text = await ui.see("cannot read jobs")
        assert not [claim for claim in ("No job", "0 running", "all namespaces") if claim in text]
        await ui.press("n", *ns, "enter")
        await ui.see("train")
    for arguments in (("--kubeconfig", config), ("--kubeconfig", plane.kubeconfig(user, ns), "-n", "default")):
        status, problems = [await asyncio.to_thread(ktop, command, *arguments) for command in ("status", "problems")]
        assert "cannot read jobs" in status.out and "0 running" not in status.out
        assert (problems.status, "cannot read jobs" in problems.out) == (1, True)


@pytest.mark.parametrize("how", ["flag", "kubeconfig"])
def test_impersonation(plane, ns, user, how, tmp_path):
    (path := tmp_path / "config").write_text(
        yaml.safe_dump(plane.config({"token": "admin-secret"} | ({"as": user} if how == "kubeconfig" else {})))
    )
    report = ktop("status", "--kubeconfig", path, *(["--as", user] if how == "flag" else []), "-o", "json").json
    assert {"resource": "pods", "reason": "forbidden"} in report["unreadable"]


async def test_each_step_gives_what_it_promises(tmp_path):
    if missing := missing_programs() + ([] if shutil.which("prometheus") else ["prometheus"]):
        pytest.skip(f"no control plane: {', '.join(missing)} not on PATH (.ci/run installs them)")
    with tenant_lab(tmp_path) as lab:
        async with FaultyProxy(lab.plane) as proxy:
            proxy.interfere = lab.answer_for_kueues_visibility_api
            await asyncio.to_thread(
                take_each_step, lab, with_visibility=lab.plane.kubeconfig(lab.user, "ml", proxy.url)
            )


def take_each_step(lab, with_visibility):
    unnamed = lab.ktop("doctor", "--grant", "gpu", "--gpu-metrics", "auto")
    assert (unnamed.status, unnamed.out, "--gpu-metrics NAMESPACE/SERVICE:PORT" in unnamed.err) == (1, "", True)
    _, *printed = re.split(r"^(?=---\n# Step)", lab.ktop("doctor").out, flags=re.MULTILINE)
    grants = {text.split()[3]: text for text in printed}
    assert list(grants) == list(PROMISES)
    assert lab.ktop("doctor", "--grant", "quotas").out == grants["quotas"]

    broken = []
    sight = Sight(lab)
    for step, grant in grants.items():
        broken += [f"{promise}, before {step}" for promise, holds in PROMISES[step](sight).items() if holds]
        lab.apply(grant)
        # The proxy is slow, so it is used only just before and after the step that needs it.
        sight = Sight(lab, with_visibility if step in ("namespace", "line") else None)
        broken += [f"{promise}, after {step}" for promise, holds in PROMISES[step](sight).items() if not holds]
    assert not broken

    doctor = lab.ktop("doctor").out
    assert "can read all that it needs" in doctor and "An admin" not in doctor and "---" not in doctor
    assert "It comes from the service metrics/gpus:9090." in doctor
    assert not lab.may("get", resource="services", subresource="proxy", namespace="metrics", name="other:9090")
    assert not lab.may("list", resource="configmaps", namespace="kube-system")
