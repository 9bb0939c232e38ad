"""If kubectl connects, ktop connects."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from yarl import URL

from ktop.sources import kubeconfig, kubernetes_client
from ktop.sources.proxies import proxy_for
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.plane import free_port
from tests.lab.screen import eventually, job_in, screen, watching
from tests.lab.terminal import KTOP, Terminal


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def connects_as(*arguments):
    result = ktop("doctor", *arguments)
    assert result.status == 0, result.err
    return result.out.splitlines()[0].rpartition(" as ")[2]


def plugin(tmp_path, body):
    script = write(
        tmp_path / "login", f"#!{sys.executable}\nimport json, os, sys, time\nprint(json.dumps({{'status': {body}}}))\n"
    )
    script.chmod(0o700)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}}


def test_a_merged_list_with_relative_paths_and_a_token_file(plane, tmp_path, monkeypatch):
    config = plane.config({"tokenFile": "token"}, **{"certificate-authority": "ca.crt"})
    write(tmp_path / "users/token", "watcher-secret\n")
    files = [
        write(tmp_path / "empty", ""),
        write(tmp_path / "users/config", {"users": config["users"], "current-context": "lab"}),
        write(
            tmp_path / "clusters/config",
            config | {"current-context": "other", "users": [{"name": "me", "user": {"token": "wrong"}}]},
        ),
    ]
    shutil.copy(plane.ca, tmp_path / "clusters/ca.crt")
    before = [path.read_bytes() for path in files]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "missing", *files])))
    write(tmp_path / ".netrc", "default login someone password else")
    assert connects_as() == "watcher"
    assert [path.read_bytes() for path in files] == before


def test_an_inline_client_certificate_leaves_no_key_behind(plane, tmp_path, monkeypatch):
    certificate, key = (base64.b64encode(path.read_bytes()).decode() for path in plane.client_certificate("carol"))
    config = plane.config(
        {"client-certificate-data": certificate, "client-key-data": key}, **{"tls-server-name": "lab.test"}
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert connects_as("--kubeconfig", write(tmp_path / "config", config)) == "carol"
    assert not list(scratch.iterdir())


def test_a_plugin_that_gives_a_certificate_and_an_oidc_token(plane, tmp_path):
    certificate, key = (path.read_text() for path in plane.client_certificate("dave"))
    users = {
        "dave": plugin(tmp_path, {"clientCertificateData": certificate, "clientKeyData": key}),
        "watcher": {"auth-provider": {"name": "oidc", "config": {"id-token": "watcher-secret"}}},
    }
    for name, user in users.items():
        assert connects_as("--kubeconfig", write(tmp_path / "config", plane.config(user))) == name


def test_in_cluster(plane, tmp_path, monkeypatch):
    write(tmp_path / "token", "watcher-secret")
    write(tmp_path / "namespace", "default")
    shutil.copy(plane.ca, tmp_path / "ca.crt")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    assert connects_as() == "watcher"


@pytest.mark.parametrize(
    ("host", "exempt", "is_proxied"),
    [
        ("192.0.2.7", "192.0.2.0/24", False),
        ("api.corp.test", ".corp.test", False),
        ("api.acorp.test", "corp.test", True),
        ("localhost", "", False),
    ],
)
def test_no_proxy(monkeypatch, host, exempt, is_proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    expected = URL("http://proxy.test:3128") if is_proxied else None
    assert proxy_for(kubeconfig.Server(), URL(f"https://{host}")) == expected


def test_reading_once_does_not_import_kubernetes_asyncio(plane):
    command = [sys.executable, "-X", "importtime", "-m", "ktop", "status", "--kubeconfig", plane.kubeconfig()]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "aiohttp" in imported and "kubernetes_asyncio" not in imported


def test_the_screen_opens_while_kubernetes_asyncio_is_still_being_imported(plane, ns, tmp_path):
    """This package of that name does not finish importing while the screen is open."""
    write(tmp_path / "slow/kubernetes_asyncio/__init__.py", "import time\ntime.sleep(600)\n")
    write(tmp_path / "slow/kubernetes_asyncio/client/configuration.py", "import time\ntime.sleep(600)\n")
    plane.create(m.job(ns, "painted", spec={"suspend": True}))
    path = os.pathsep.join([str(tmp_path / "slow"), *sys.path])
    with Terminal(*KTOP, "--kubeconfig", plane.kubeconfig(), "-n", ns, env={"PYTHONPATH": path}) as terminal:
        terminal.expect("live")
        terminal.send("2")
        terminal.expect("painted")


async def test_watches_go_on_through_kubernetes_asyncio_once_it_is_loaded(plane, ns, monkeypatch):
    sessions = []
    open_session = kubernetes_client.open_session

    def open_and_note():
        sessions.append(open_session())
        return sessions[-1]

    monkeypatch.setattr(kubernetes_client, "open_session", open_and_note)
    async with watching(plane.kubeconfig()) as session:
        await eventually(lambda: sessions)
        await session.cluster.connection.reset()
        plane.create(m.job(ns, "later", spec={"suspend": True}))
        await eventually(lambda: job_in(session, ns, "later") and not session.picture.stale)
    assert len(sessions) >= 2 and all(opened.closed for opened in sessions)


def test_a_login_prompt_works_before_the_screen_opens(plane, tmp_path):
    user = plugin(tmp_path, "{'token': (print('Password:', file=sys.stderr), input())[1]}")
    with Terminal(*KTOP, "--kubeconfig", write(tmp_path / "config", plane.config(user))) as terminal:
        terminal.expect("Password:")
        terminal.send("watcher-secret\n")
        terminal.expect("live")


async def test_expiring_credentials_are_renewed_and_a_hung_plugin_only_makes_it_stale(plane, ns, tmp_path, monkeypatch):
    monkeypatch.setattr("ktop.sources.credentials._EXPIRY_MARGIN", 0.5)
    state = write(tmp_path / "state", "watcher-secret")
    user = plugin(
        tmp_path,
        f"{{'token': open('{state}').read() or time.sleep(60), 'expirationTimestamp': '2020-01-01T00:00:00Z'}}",
    )
    async with watching(write(tmp_path / "config", plane.config(user))) as session:
        state.write_text("")
        await eventually(lambda: session.picture.stale and "did not answer" in session.picture.stale.reason)
        plane.create(m.job(ns, "meanwhile"))
        state.write_text("admin-secret")
        await eventually(lambda: job_in(session, ns, "meanwhile") and not session.picture.stale)


async def test_a_key_switches_context(plane, ns, user, tmp_path):
    plane.create(m.job(ns, "visible-to-admins"))
    config = plane.config({"token": f"{user}-secret"})
    config["users"].append({"name": "boss", "user": {"token": "watcher-secret"}})
    config["contexts"].append({"name": "other", "context": {"cluster": "lab", "user": "boss", "namespace": ns}})
    async with screen("--kubeconfig", write(tmp_path / "config", config), "--record", tmp_path / "r") as ui:
        await ui.see("cannot read jobs")
        await ui.press("C", *"oth", "enter")
        assert "The recording has ended" in await ui.see("ktop other")
        await eventually(lambda: ui.app.picture.jobs)
        await ui.press("2", "/", *"visible-to", "enter")
        await ui.see("visible-to-admins")


def test_failures_are_one_line_without_credentials(plane, tmp_path):
    configs = {
        "rejected the credentials": plane.config({"token": "hunter2"}),
        "connection refused": plane.config({"token": "hunter2"}, server=f"https://me:hunter2@127.0.0.1:{free_port()}"),
        "not trusted": plane.config({"token": "hunter2"}, **{"certificate-authority": ""}),
        "invalid YAML": "users:\n- user: {token: hunter2\n- x",
        "printed no ExecCredential": plane.config(plugin(tmp_path, "'hunter2'")),
        "No kubeconfig context": "",
    }
    for said, config in configs.items():
        result = ktop("--kubeconfig", write(tmp_path / "config", config), "--log", tmp_path / "log")
        assert (result.status, result.err.count("\n"), said in result.err) == (1, 1, True), result.err
        assert "hunter2" not in result.err + (tmp_path / "log").read_text()
