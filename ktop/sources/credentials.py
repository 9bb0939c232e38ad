"""Tokens and client certificates, and their renewal."""

import asyncio
import base64
import binascii
import contextlib
import os
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.meta import Timestamp, Wire, seconds
from ktop.sources.decode import decode
from ktop.sources.kubeconfig import Exec, Profile, Server, Target

_REREAD_SECONDS = 60
_EXPIRY_MARGIN = 10


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    expires: float = float("inf")


class ExecStatus(Wire):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Timestamp = None


class ExecReply(Wire):
    status: ExecStatus


def material(inline: str, path: str, what: str) -> bytes:
    """A kubeconfig gives each certificate or key either in base64 or as a file."""
    try:
        return base64.b64decode(inline) if inline else Path(path).read_bytes() if path else b""
    except (binascii.Error, ValueError):
        raise KtopError(f"The kubeconfig's {what}-data is not base64. Get a fresh kubeconfig.") from None
    except OSError as error:
        raise KtopError(f"Cannot read the {what} {path}: {error.strerror}. Fix the path in the kubeconfig.") from None


def _bearer(token: str) -> str:
    if not (token := token.strip()).isprintable():
        raise KtopError("The token holds a line break or control character. Get a fresh one.")
    return token and f"Bearer {token}"


class Credentials:
    def __init__(self, target: Target, profile: Profile, plugin_deadline: float) -> None:
        self.may_prompt = False
        """Whether a plugin may use the terminal, which is only so before the screen opens."""
        self._target = target
        self._profile = profile
        self._deadline = plugin_deadline
        self._current: Credential | None = None
        self._failure: tuple[KtopError, float] | None = None
        self._lock = asyncio.Lock()

    async def get(self, rejected: Credential | None = None) -> Credential:
        asked = time.monotonic()
        async with self._lock:
            if self._failure and self._failure[1] >= asked:
                raise self._failure[0]  # everyone who queued behind a failed renewal shares its result
            if not self._current or self._current is rejected or self._current.expires < time.time():
                try:
                    self._current = await self._renew()
                except KtopError as error:
                    self._failure = error, time.monotonic()
                    raise
            return self._current

    async def _renew(self) -> Credential:
        if self._current:  # a login in another terminal rewrites the kubeconfig
            with contextlib.suppress(KtopError):
                if (profile := self._target.load()).server.server == self._profile.server.server:
                    self._profile = profile
        user = self._profile.user
        certificate = material(user.client_certificate_data, user.client_certificate, "client-certificate")
        key = material(user.client_key_data, user.client_key, "client-key")
        token = material("", user.token_file, "token file").decode("latin-1") or user.token
        if user.auth_provider:
            token = (
                token or user.auth_provider.config.get("id-token") or user.auth_provider.config.get("access-token", "")
            )
        if user.exec and not token:
            status = await self._run(user.exec)
            expires = seconds(status.expiration_timestamp)
            return Credential(
                _bearer(status.token),
                status.client_certificate_data.encode() or certificate,
                status.client_key_data.encode() or key,
                # The floor keeps a skewed clock from running the plugin for every request.
                max(expires - _EXPIRY_MARGIN, time.time() + _EXPIRY_MARGIN) if expires else float("inf"),
            )
        basic = user.username and "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return Credential(_bearer(token) or basic, certificate, key, time.time() + _REREAD_SECONDS)

    async def _run(self, plugin: Exec) -> ExecStatus:
        name, prompting = Path(plugin.command).name, self.may_prompt
        interactive = prompting and plugin.interactive_mode != "Never" and sys.stdin.isatty()
        spec: dict[str, object] = {"interactive": interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = _cluster_info(self._profile.server)
        info = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
        try:
            process = await asyncio.create_subprocess_exec(
                plugin.command,
                *plugin.args,
                env={**os.environ, **{v.name: v.value for v in plugin.env}, "KUBERNETES_EXEC_INFO": info.decode()},
                stdin=None if interactive else asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=None if prompting else asyncio.subprocess.DEVNULL,
                start_new_session=not prompting,  # so that it cannot open the terminal behind the screen
            )
        except OSError as error:
            hint = " ".join(plugin.install_hint.split()) or "Install it, or fix the kubeconfig."
            raise KtopError(f"Cannot run the login plugin {name}: {error.strerror}. {hint}") from None
        try:
            async with asyncio.timeout(None if prompting else self._deadline):
                output, _ = await process.communicate()
        except TimeoutError:
            raise KtopError(
                f"The login plugin {name} did not answer. Log in with kubectl in another terminal."
            ) from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    (os.kill if prompting else os.killpg)(process.pid, signal.SIGKILL)
        if process.returncode:
            raise KtopError(f"The login plugin {name} failed with status {process.returncode}. Log in with kubectl.")
        try:
            return decode(output, ExecReply).status
        except msgspec.DecodeError:
            raise KtopError(f"The login plugin {name} printed no ExecCredential. Check it with kubectl.") from None


def _cluster_info(server: Server) -> dict[str, object]:
    info: dict[str, object] = msgspec.to_builtins(server)
    info.pop("extensions", None)
    info.pop("certificate-authority", None)
    if authority := material(server.certificate_authority_data, server.certificate_authority, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in server.extensions:
        if extension.name == "client.authentication.k8s.io/exec":
            info["config"] = extension.extension
    return info
