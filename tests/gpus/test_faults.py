"""A source that is slow, huge, wrong or forbidden, and where credentials go."""

import asyncio
import contextlib
import gzip
import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import web

from ktop.cli.arguments import parse
from ktop.cli.common import session_for
from ktop.kube.gpu_metrics import GpuSource
from ktop.sources.gpu_metrics.exporters import MOST_AT_ONCE
from ktop.sources.gpu_metrics.setting import ServicePort, Url
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.exporter import Card, page_of
from tests.lab.screen import eventually
from tests.lab.scripted import PATIENT, TOKEN, ScriptedServer, connection_to, listed, poll, reader_for, refusal
from tests.lab.world import START, World

SERVICE = ServicePort("monitoring", "prometheus", "9090")


def vector(value="0.5"):
    labels = {"UUID": "GPU-1", "namespace": "ml", "pod": "train-0"}
    return web.json_response({"data": {"result": [{"metric": labels, "value": [START, value]}]}})


def always(make_response):
    async def answer(request):
        return make_response()

    return answer


async def never(request):
    await asyncio.Event().wait()


@pytest.fixture
async def lab(certificate, tmp_path, monkeypatch):
    """`api` stands for the API server, and `elsewhere` for any other."""
    monkeypatch.setenv("SSL_CERT_FILE", certificate[0])
    async with ScriptedServer(certificate, always(vector)) as api, ScriptedServer(certificate, always(vector)) as other:
        world, connection = World(), connection_to(api.url, certificate, tmp_path)

        def reader(setting, has_gpus=True, **pace):
            made = reader_for(world, connection, setting, replace(PATIENT, **pace))
            world.run(m.job("ml", "train", {"gpu" if has_gpus else "cpu": 1}))
            world.now += 3600
            return made

        async def read(setting, **options):
            await poll(reader(setting, **options))
            return world.picture()

        yield SimpleNamespace(api=api, elsewhere=other, world=world, connection=connection, reader=reader, read=read)
        await connection.reset()


@contextlib.asynccontextmanager
async def running(reader):
    task = asyncio.create_task(reader.run())
    try:
        yield
        assert not task.done(), task.exception()
    finally:
        task.cancel()
        await asyncio.wait([task])


def bomb():
    return web.Response(body=gzip.compress(b" " * (33 << 20), 1), headers={"Content-Encoding": "gzip"})


@pytest.mark.parametrize(
    ("make_response", "reason"),
    [
        (lambda: web.Response(text="<html>Log in</html>"), "does not answer as Prometheus"),
        (lambda: web.Response(body=b'{"data":{"result":' + b"[" * 100_000), "does not answer as Prometheus"),
        (lambda: vector("high"), "does not answer as Prometheus"),
        (lambda: web.Response(body=b"plain", headers={"Content-Encoding": "gzip"}), "connection lost"),
        (bomb, "larger than 32 MiB"),
        (lambda: web.Response(status=403, text="no"), "wants other credentials"),
        (lambda: web.Response(status=429, headers={"Retry-After": "1"}), "answered 429"),
        (lambda: refusal(503, "no endpoints available"), "no endpoints available"),
    ],
)
async def test_a_bad_answer_is_the_state_of_the_source_and_nothing_else(lab, make_response, reason):
    lab.api.answer = always(make_response)
    picture = await lab.read(SERVICE)
    assert picture.gpu_source.phase == "failing" and reason in picture.gpu_source.reason
    assert picture.jobs and not (picture.gpu_use or picture.stale or picture.malformed) and len(lab.api.requests) == 1


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-1", "7"])
async def test_a_figure_that_cannot_be_is_unknown(lab, value):
    lab.api.answer = always(lambda: vector(value))
    [use] = (await lab.read(SERVICE)).gpu_use.values()
    assert (use.busy, use.memory, use.idle_gpus) == (None, None, None)


@pytest.mark.parametrize("pace", [{"one_shot": 0.05, "request": 600}, {"request": 0.05}])
async def test_a_silent_source_is_given_up_on(lab, pace):
    lab.api.answer = never
    source = (await lab.read(SERVICE, **pace)).gpu_source
    assert (source.phase, source.route, source.reason) == ("failing", "service", "no answer in time")


async def test_failed_history_leaves_the_present_and_is_not_asked_again_soon(lab):
    async def answer(request):
        return web.Response(status=422) if "time" in request.query else vector("0")

    lab.api.answer = answer
    reader = lab.reader(SERVICE)
    await poll(reader), await poll(reader)
    [use] = lab.world.picture().gpu_use.values()
    assert (use.busy, use.idle_gpus) == (0, None) and sum("time" in each.query for each in lab.api.requests) == 1


async def test_figures_outlast_one_failure_and_then_go(lab):
    reader = lab.reader(SERVICE)
    await poll(reader)
    lab.api.answer, last_read = always(lambda: web.Response(status=500)), lab.world.now
    for phase in ("reading", "reading", "stale"):
        lab.world.now += 60
        await poll(reader)
        picture = lab.world.picture()
        assert picture.gpu_source.phase == phase and bool(picture.gpu_use) == (phase == "reading")
    assert (picture.gpu_source.since, picture.gpu_source.reason) == (last_read, "it answered 500")


@pytest.mark.parametrize("is_proxied", [True, False])
async def test_no_redirect_is_followed(lab, is_proxied):
    asked, stranger = (lab.api, lab.elsewhere) if is_proxied else (lab.elsewhere, lab.api)
    asked.answer = always(lambda: web.Response(status=307, headers={"Location": stranger.url}))
    picture = await lab.read(SERVICE if is_proxied else Url(asked.url, gets_token=True))
    assert "redirect" in picture.gpu_source.reason and len(asked.requests) == 1 and not stranger.requests


async def test_a_proxied_answer_does_not_set_the_clock(lab):
    headers = {"Date": "Mon, 01 Jan 2001 00:00:00 GMT", "Audit-Id": "1"}
    lab.api.answer = always(lambda: web.Response(body=vector().body, headers=headers))
    servers_time = lab.connection.now
    assert (await lab.read(SERVICE)).gpu_use and len(lab.api.requests) == 2 and servers_time() > START


@pytest.mark.parametrize(("gets_token", "authorization"), [(False, None), (True, f"Bearer {TOKEN}")])
async def test_a_url_gets_the_token_only_when_told_and_never_the_certificate(lab, gets_token, authorization):
    assert (await lab.read(Url(lab.elsewhere.url, gets_token))).gpu_use
    assert {(each.authorization, each.has_certificate) for each in lab.elsewhere.requests} == {(authorization, False)}


async def test_secrets_in_a_url_go_only_to_its_server(lab, caplog):
    caplog.set_level(logging.INFO, "ktop")
    lab.elsewhere.answer = always(lambda: refusal(400, "I was sent hunter2"))
    url = lab.elsewhere.url.replace("//", "//ana:hunter2@") + "/hunter2/api/v1/query?key=hunter2"
    source = (await lab.read(Url(url))).gpu_source
    assert source == GpuSource("failing", route="url", name=lab.elsewhere.url, reason="it answered 400")
    [request] = lab.elsewhere.requests
    assert (request.path, request.query["key"]) == ("/hunter2/api/v1/query", "hunter2")
    assert request.authorization == "Basic YW5hOmh1bnRlcjI=" and "failing" in caplog.text
    assert "hunter2" not in caplog.text


async def test_another_context_is_not_read_from_the_named_source(lab, tmp_path):
    flags = ["--gpu-metrics", lab.elsewhere.url, "--gpu-metrics-token"]
    args = parse(["--kubeconfig", str(tmp_path / "kubeconfig"), *flags])

    async def answer(request):
        return web.json_response({"kind": "APIGroupList"}) if request.path == "/apis" else listed()

    lab.api.answer = answer
    for context, route in (("lab", ""), ("", "url")):
        session = session_for(args, context)
        await session.connect()
        assert (await session.once()).gpu_source.route == route and bool(lab.elsewhere.requests) == bool(route)


async def test_nothing_is_looked_for_until_the_cluster_shows_accelerators(lab):
    lab.api.answer = always(listed)
    async with running(lab.reader("auto", has_gpus=False, exporter_period=0.01)):
        await eventually(lambda: lab.world.picture().gpu_source.phase == "no-accelerators")
        assert not lab.api.requests
        lab.world.add(m.node("n", {"gpu": 8}))
        await eventually(lambda: lab.world.picture().gpu_source.phase == "not-found")
    assert [each.path for each in lab.api.requests] == ["/api/v1/services", "/apis/apps/v1/daemonsets"]


async def test_a_forbidden_search_is_short_and_is_not_repeated_at_once(lab):
    lab.api.answer = always(lambda: refusal(403, "forbidden"))
    reader = lab.reader("auto")
    await poll(reader), await poll(reader)
    assert lab.world.picture().gpu_source == GpuSource("forbidden") and len(lab.api.requests) == 11


@pytest.mark.parametrize(
    ("name", "ports", "path"),
    [
        ("thanos-query", {"grpc": 10901, "http": 10902}, "thanos-query:10902/proxy"),
        ("vmselect-main", {"http": 8481}, "vmselect-main:8481/proxy/select/0/prometheus"),
        ("prometheus", {"https": 9091}, "https:prometheus:9091/proxy"),
    ],
)
async def test_the_usual_services_are_found(lab, name, ports, path):
    def service(name):
        spec = {"ports": [{"name": port_name, "port": port} for port_name, port in ports.items()]}
        return m.obj("v1", "Service", name, "metrics", spec=spec)

    async def answer(request):
        is_list = request.path == "/api/v1/services"
        return listed(service("prometheus-node-exporter"), service(name)) if is_list else vector()

    lab.api.answer = answer
    assert (await lab.read("auto")).gpu_use
    assert {each.path for each in lab.api.requests[1:]} == {f"/api/v1/namespaces/metrics/services/{path}/api/v1/query"}


async def test_exporters_are_read_a_few_at_a_time_and_a_bad_one_costs_only_its_node(lab):
    nodes = [f"n{number}" for number in range(20)]
    pages = {node: page_of(node, [Card(0, f"ml/{node}-0", 50)]) for node in nodes}
    pages["n0"] = b'DCGM_FI_DEV_GPU_UTIL{gpu="0} 1\n'
    pages["n1"] = pages["n1"].replace(b"\n", f" {START * 1000}\n".encode())  # An hour old.
    at_once = SimpleNamespace(now=0, most=0)

    async def answer(request):
        if request.path == "/api/v1/namespaces/gpu-operator/pods":
            return listed(*(m.obj("v1", "Pod", node, spec={"nodeName": node}) for node in [*nodes, "unused"]))
        if not request.path.endswith(":9400/proxy/metrics"):
            return refusal(403, "forbidden")
        at_once.now += 1
        at_once.most = max(at_once.most, at_once.now)
        await asyncio.sleep(0.01)
        at_once.now -= 1
        return web.Response(body=pages[request.path.split("/")[-3].removesuffix(":9400")])

    lab.api.answer = answer
    reader = lab.reader("auto")
    lab.world.now = START
    for node in nodes:
        lab.world.run(m.job("ml", node, {"gpu": 1}), node)
    lab.world.now += 3600
    await poll(reader)
    picture = lab.world.picture()
    assert (len(picture.gpu_use), picture.gpu_source.unread_exporters) == (18, 2) and at_once.most <= MOST_AT_ONCE


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["prometheus"], "names no source"),
        (["monitoring/prometheus"], "names no source"),
        (["monitoring/../secrets:80"], "names no source"),
        (["ana:hunter2@localhost:9090"], "names no source"),
        (["monitoring/prometheus:99999"], "not between 1 and 65535"),
        (["ftp://ana:hunter2@localhost"], "cannot read that kind of URL"),
        (["https://ana:hunter2@localhost:port"], "no valid host and port"),
        (["https://two..dots"], "no valid host and port"),
        (["https://"], "no valid host and port"),
        (["http://localhost", "--gpu-metrics-token"], "only over HTTPS"),
        (["auto", "--gpu-metrics-token"], "needs a URL"),
        (["https://ana:hunter2@localhost", "--gpu-metrics-token"], "login of its own"),
    ],
)
def test_a_bad_setting_is_refused_without_being_quoted(flags, complaint):
    result = ktop("status", "--gpu-metrics", *flags)
    assert result.status and complaint in result.err and "hunter2" not in result.err
