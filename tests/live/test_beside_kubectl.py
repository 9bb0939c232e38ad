"""ktop and the real kubectl on one kubeconfig: both connect, and credentials go only where kubectl sends them."""

import asyncio
import collections
import json
import subprocess
from typing import NamedTuple

import pytest
from aiohttp import web

from ktop.sources.connection import ApiError
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import free_port
from tests.lab.proxy import FaultyProxy, Tunnel
from tests.lab.screen import live_session
from tests.lab.terminal import KTOP

TOKEN = {"token": "watcher-secret"}
EXEC_API = "client.authentication.k8s.io/v1"
NO_AUTHORITY = {"certificate-authority": ""}


class Outcome(NamedTuple):
    user: str | None
    """Who the server took the client for, or None if it did not connect."""
    error: str


async def run(*command):
    """In a thread, because the proxies serve from this event loop."""
    return await asyncio.to_thread(
        subprocess.run, command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90
    )


class Clients:
    def __init__(self, plane, folder):
        self.path = folder / "kubeconfig"
        self._plane = plane

    def configure(self, user=TOKEN, **cluster):
        self.path.write_text(json.dumps(self._plane.config(user, **cluster)))

    async def kubectl(self):
        username = "jsonpath={.status.userInfo.username}"
        done = await run("kubectl", "--kubeconfig", self.path, "auth", "whoami", "-o", username)
        return Outcome(done.stdout if done.returncode == 0 else None, done.stderr)

    async def ktop(self):
        result = await asyncio.to_thread(ktop, "doctor", "--kubeconfig", self.path)
        if result.status:
            return Outcome(None, result.err)
        return Outcome(result.out.splitlines()[0].rpartition(" as ")[2], result.err)

    async def both_connect_as(self, user):
        theirs, ours = await asyncio.gather(self.kubectl(), self.ktop())
        assert (theirs.user, ours.user) == (user, user), (theirs.error, ours.error)

    async def both_fail(self, *, ktop_says):
        theirs, ours = await asyncio.gather(self.kubectl(), self.ktop())
        assert (theirs.user, ours.user) == (None, None)
        assert ktop_says in ours.error and ours.error.count("\n") == 1 and "hunter2" not in ours.error


@pytest.fixture
def clients(plane, tmp_path, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    return Clients(plane, tmp_path)


@pytest.fixture(scope="module")
def carol(plane):
    certificate, key = plane.client_certificate("carol")
    return {"client-certificate": str(certificate), "client-key": str(key)}


def plugin(folder, script):
    path = folder / "login"
    path.write_text(f"#!/bin/sh\ntouch {folder}/ran\n{script}\n")
    path.chmod(0o700)
    return {"exec": {"apiVersion": EXEC_API, "command": str(path), "interactiveMode": "Never"}}


def redirect(to):
    return lambda request: web.Response(status=307, headers={"Location": to + request.path_qs, "Set-Cookie": "a=b"})


async def credentials_seen(proxy, client):
    proxy.credentials.clear()
    outcome = await client()
    assert outcome.user == "watcher", outcome.error
    return set(proxy.credentials)


@pytest.mark.parametrize("prefix", ["http://", ""], ids=["http", "no scheme"])
async def test_a_plain_http_server_gets_no_credentials(plane, clients, tmp_path, prefix):
    users = [TOKEN | {"as": "ana"}, {"username": "ana", "password": "hunter2"}, plugin(tmp_path, "exit 1")]
    async with FaultyProxy(plane, scheme="http", token="watcher-secret") as proxy:
        for user in users:
            clients.configure(user, server=f"{prefix}127.0.0.1:{proxy.port}")
            expected = {"Impersonate-User"} if "as" in user else set()
            assert await credentials_seen(proxy, clients.kubectl) == expected
            assert await credentials_seen(proxy, clients.ktop) == expected
    assert not (tmp_path / "ran").exists()


async def test_a_tls_server_written_without_a_scheme(plane, clients):
    clients.configure(server=f"127.0.0.1:{plane.port}")
    await clients.both_fail(ktop_says="start the kubeconfig's server with https://")


async def test_a_login_in_the_servers_url(plane, clients, carol):
    async with FaultyProxy(plane, token="watcher-secret") as proxy:
        sent = set()
        proxy.interfere = lambda request: sent.add(request.headers.get("Authorization"))
        clients.configure(carol, server=f"https://ana:pw@127.0.0.1:{proxy.port}")
        await clients.both_connect_as("watcher")
    assert sent == {"Basic YW5hOnB3"}


def issue(folder, name, issuer=None, extension="basicConstraints=critical,CA:TRUE"):
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-config", "/dev/null", "-subj", f"/CN={name}", "-addext", extension, "-days", "1"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if issuer:
        command += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt", folder / f"{name}.key"


async def test_any_certificate_of_the_chain_may_be_the_authority(plane, clients, tmp_path):
    issue(tmp_path, "root")
    intermediate, _ = issue(tmp_path, "intermediate", "root")
    leaf, key = issue(tmp_path, "leaf", "intermediate", "subjectAltName=IP:127.0.0.1")
    sibling, _ = issue(tmp_path, "sibling", "root")
    chain = tmp_path / "chain.crt"
    chain.write_text(leaf.read_text() + intermediate.read_text())
    async with FaultyProxy(plane, certificate=(chain, key)) as proxy:
        for authority in (intermediate, leaf):
            clients.configure(server=proxy.url, **{"certificate-authority": str(authority)})
            await clients.both_connect_as("watcher")
        clients.configure(server=proxy.url, **{"certificate-authority": str(sibling)})
        await clients.both_fail(ktop_says="not trusted")


async def test_a_host_that_is_only_the_common_name_is_not_trusted(plane, clients, tmp_path):
    certificate, key = issue(tmp_path, "localhost")
    async with FaultyProxy(plane, certificate=(certificate, key)) as proxy:
        clients.configure(server=f"https://localhost:{proxy.port}", **{"certificate-authority": str(certificate)})
        await clients.both_fail(ktop_says="not trusted")


async def test_skipping_verification(clients):
    clients.configure(**NO_AUTHORITY, **{"insecure-skip-tls-verify": True})
    await clients.both_connect_as("watcher")
    clients.configure(**{"insecure-skip-tls-verify": True})
    await clients.both_fail(ktop_says="both a certificate authority and insecure-skip-tls-verify")


async def slow_discovery(request):
    if request.path == "/apis":
        await asyncio.sleep(12)


def four_429s(path):
    tries = collections.Counter()

    def refuse(request):
        if request.path != path:
            return None
        client = request.headers["User-Agent"]
        tries[client] += 1
        return web.Response(status=429, headers={"Retry-After": "1"}) if tries[client] <= 4 else None

    return refuse


async def test_a_slow_or_throttling_server(plane, ns):
    """The cases run side by side, each with its own proxy and processes, because they mostly wait."""
    plane.create(m.job(ns, "patience", spec={"suspend": True}))

    async def both_read_through(fault):
        async with FaultyProxy(plane) as proxy:
            proxy.interfere = fault
            kubeconfig = ("--kubeconfig", plane.kubeconfig(server=proxy.url))
            theirs, ours = await asyncio.gather(
                run("kubectl", "get", "pods,jobs", "-A", *kubeconfig), run(*KTOP, "status", "-o", "json", *kubeconfig)
            )
        assert theirs.returncode == 0 and "patience" in theirs.stdout, theirs.stderr
        assert (ours.returncode, ours.stderr) == (0, "")
        assert "patience" in ours.stdout and json.loads(ours.stdout)["unreadable"] == []

    await asyncio.gather(*map(both_read_through, [slow_discovery, four_429s("/apis"), four_429s("/api/v1/pods")]))


async def test_a_redirect_on_the_same_host(plane, clients, carol):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = redirect(plane.url)
        for user, name in ((TOKEN, "watcher"), (carol, "carol")):
            clients.configure(user, server=proxy.url)
            await clients.both_connect_as(name)


@pytest.mark.parametrize(("scheme", "host"), [("https", "127.0.0.1"), ("http", "localhost")], ids=["host", "downgrade"])
@pytest.mark.parametrize("login", [TOKEN, {"username": "ana", "password": "hunter2"}], ids=["token", "basic"])
async def test_a_redirect_elsewhere_carries_no_credentials(plane, clients, carol, scheme, host, login):
    """kubectl adds its credentials to each hop, wherever that leads. Here ktop is stricter."""
    impersonation = {"as": "ana", "as-uid": "1", "as-groups": ["ml"], "as-user-extra": {"site": ["a"]}}
    async with FaultyProxy(plane) as front, FaultyProxy(plane, scheme=scheme, token="watcher-secret") as elsewhere:
        front.interfere = redirect(f"{scheme}://{host}:{elsewhere.port}")
        clients.configure(login | carol | impersonation, server=f"https://localhost:{front.port}")
        assert await credentials_seen(elsewhere, clients.kubectl) >= {"Authorization", "Impersonate-User"}
        front.credentials.clear()
        assert await credentials_seen(elsewhere, clients.ktop) == set()
        assert front.credentials >= {"Authorization", "Impersonate-User", "Impersonate-Extra-site", "certificate"}


async def test_another_host_that_wants_credentials_is_named(plane, clients):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = redirect(f"https://localhost:{plane.port}")
        clients.configure(server=proxy.url)
        assert (await clients.kubectl()).user == "watcher"
        assert f"redirected to https://localhost:{plane.port}, which gets no" in (await clients.ktop()).error


async def test_a_redirect_loop(plane, clients):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = redirect(proxy.url)
        clients.configure(server=proxy.url)
        await clients.both_fail(ktop_says="too many redirects")


@pytest.mark.parametrize(("status", "query"), [(302, "?dryRun=All"), (307, "")])
async def test_a_redirect_that_would_change_a_write_is_not_followed(plane, status, query):
    async with FaultyProxy(plane) as proxy:
        proxy.interfere = lambda request: web.Response(status=status, headers={"Location": f"/moved{query}"})
        connection = live_session(plane.kubeconfig(server=proxy.url)).cluster.connection
        with pytest.raises(ApiError, match=str(status)):
            await connection.read("/api/v1/namespaces", {"dryRun": "All"}, method="POST", body={})
        await connection.reset()
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_tls_server_name_through_a_proxy(plane, clients, scheme):
    async with Tunnel(plane, scheme) as tunnel:
        cluster = {"server": f"https://127.0.0.9:{plane.port}", "proxy-url": tunnel.url}
        clients.configure(**cluster, **{"tls-server-name": "lab.test"})
        await clients.both_connect_as("watcher")
        clients.configure(**cluster)
        await clients.both_fail(ktop_says="not trusted")


async def test_a_socks_proxy_with_no_port_is_on_1080(plane, clients):
    async with Tunnel(plane, "socks5", host="127.0.0.77", port=1080) as tunnel:
        clients.configure(**{"proxy-url": "socks5://127.0.0.77"})
        await clients.both_connect_as("watcher")
    assert tunnel.connections >= 2


@pytest.mark.parametrize(("speaks", "prefix"), [("http", ""), ("http", "odd://"), ("socks5", "socks5h://")])
async def test_a_proxy_from_the_environment(plane, clients, monkeypatch, speaks, prefix):
    """Loopback addresses are never proxied, so the server has a name that only the tunnel is asked for."""
    async with Tunnel(plane, speaks) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", prefix + tunnel.url.partition("://")[2])
        clients.configure(server=f"https://lab.test:{plane.port}")
        await clients.both_connect_as("watcher")


@pytest.mark.parametrize(
    ("proxy", "said"),
    [
        ("ftp://ana:hunter2@127.0.0.1:{port}", "does not start with http://"),
        ("127.0.0.1:{port}", "does not start with http://"),
        ("socks5://ana:hunter2@127.0.0.1:port", "invalid host or port"),
        ("socks5://127.0.0.1:99999", "invalid host or port"),
        ("http://[::1", "invalid host or port"),
        ("socks5://ana:hunter2@127.0.0.1:{port}", "the proxy cannot be reached"),
        ("http://ana:hunter2@127.0.0.1:{port}", "the proxy cannot be reached"),
    ],
)
async def test_an_unusable_proxy(clients, proxy, said):
    clients.configure(**{"proxy-url": proxy.format(port=free_port())})
    await clients.both_fail(ktop_says=said)


async def test_a_plugin_is_not_run_beside_another_credential(clients, carol, tmp_path):
    failing = plugin(tmp_path, "exit 1")
    for user, name in ((carol, "carol"), (TOKEN, "watcher")):
        clients.configure(user | failing)
        await clients.both_connect_as(name)
    assert not (tmp_path / "ran").exists()
    clients.configure(failing)
    await clients.both_fail(ktop_says="failed with status 1")


async def test_a_token_beside_a_token_file(clients, tmp_path):
    token_file = {"tokenFile": str(tmp_path / "token")}
    clients.configure(token_file)
    await clients.both_fail(ktop_says="Cannot read the token file")
    clients.configure(TOKEN | token_file)
    await clients.both_connect_as("watcher")
    (tmp_path / "token").write_text("admin-secret\n")
    await clients.both_connect_as("admin")


async def test_what_a_plugin_may_print(clients, tmp_path):
    credential = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": TOKEN}
    as_yaml = f"apiVersion: {EXEC_API}\nkind: ExecCredential\nstatus:\n  token: watcher-secret\n"
    output = tmp_path / "output"
    clients.configure(plugin(tmp_path, f"cat {output}"))
    for text in (as_yaml + "  expirationTimestamp: 2999-01-01T00:00:00Z\n", json.dumps(credential, indent="\t")):
        output.write_text(text)
        await clients.both_connect_as("watcher")
    for text, said in (("", "printed no ExecCredential"), (json.dumps(credential | {"status": {}}), "gave no token")):
        output.write_text(text)
        await clients.both_fail(ktop_says=said)
