"""Runs a kubeconfig's exec plugin, and reads the ExecCredential that it prints."""

import asyncio
import base64
import contextlib
import os
import signal
from pathlib import Path

import msgspec
import yaml

from ktop.kube.errors import KtopError
from ktop.kube.meta import Timestamp, Wire
from ktop.kube.yaml_text import load_yaml
from ktop.sources.decode import decode
from ktop.sources.kubeconfig import Exec, Server

_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(Wire):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Timestamp = None


class ExecCredential(Wire):
    status: ExecStatus


async def run_plugin(plugin: Exec, server: Server, *, may_prompt: bool, deadline: float) -> ExecStatus:
    """A plugin that may prompt has the terminal, and as long as the user takes."""
    name = Path(plugin.command).name
    try:
        process = await _start(plugin, server, may_prompt)
    except OSError as error:
        hint = " ".join(plugin.install_hint.split()) or "Install it, or fix the kubeconfig."
        raise KtopError(f"Cannot run the login plugin {name}: {error.strerror}. {hint}") from None
    try:
        async with asyncio.timeout(None if may_prompt else deadline):
            output, _ = await process.communicate()
    except TimeoutError:
        raise KtopError(f"The login plugin {name} did not answer. Log in with kubectl in another terminal.") from None
    finally:
        if process.returncode is None:
            _kill(process, has_own_session=not may_prompt)
    if process.returncode:
        raise KtopError(f"The login plugin {name} failed with status {process.returncode}. Log in with kubectl.")
    return _read_status(output, name)


async def _start(plugin: Exec, server: Server, may_prompt: bool) -> asyncio.subprocess.Process:
    is_interactive = may_prompt and plugin.interactive_mode != "Never" and os.isatty(0)
    environment = dict(os.environ)
    environment.update({variable.name: variable.value for variable in plugin.env})
    environment["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, server, is_interactive)
    return await asyncio.create_subprocess_exec(
        plugin.command,
        *plugin.args,
        env=environment,
        stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=None if may_prompt else asyncio.subprocess.DEVNULL,
        # In a session of its own, it cannot open the terminal behind the screen.
        start_new_session=not may_prompt,
    )


def _kill(process: asyncio.subprocess.Process, has_own_session: bool) -> None:
    with contextlib.suppress(ProcessLookupError):
        if has_own_session:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            os.kill(process.pid, signal.SIGKILL)


def _read_status(output: bytes, name: str) -> ExecStatus:
    """client-go accepts YAML here, of which JSON is a part. An error never quotes the output."""
    try:
        documents = load_yaml(output.decode(errors="replace"))
        status = decode(msgspec.json.encode(documents[0]), ExecCredential).status
    except (yaml.YAMLError, msgspec.DecodeError, IndexError, TypeError):
        raise KtopError(f"The login plugin {name} printed no ExecCredential. Check it with kubectl.") from None
    if not status.token and not (status.client_certificate_data and status.client_key_data):
        raise KtopError(f"The login plugin {name} gave no token, nor a certificate and key. Check it with kubectl.")
    return status


def _exec_info(plugin: Exec, server: Server, is_interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(server)
    return msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()


def _cluster_info(server: Server) -> dict[str, object]:
    info: dict[str, object] = msgspec.to_builtins(server)
    info.pop("extensions", None)
    info.pop("certificate-authority", None)
    if authority := server.read_authority():
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in server.extensions:
        if extension.name == _EXEC_EXTENSION:
            info["config"] = extension.extension
    return info
