"""Tokens and client certificates, and their renewal."""

import asyncio
import base64
import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from ktop.kube.errors import KtopError
from ktop.kube.meta import seconds
from ktop.sources.exec_plugin import ExecStatus, run_plugin
from ktop.sources.kubeconfig import Profile, Target, User, read_data_or_file

_REREAD_SECONDS = 60
_EXPIRY_MARGIN = 10


@dataclass(frozen=True, repr=False)
class ClientCertificate:
    chain: bytes
    key: bytes


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)
    certificate: ClientCertificate | None = None
    expires: float = math.inf


class _Failure(NamedTuple):
    error: KtopError
    at: float


class Credentials:
    def __init__(self, target: Target, profile: Profile, plugin_deadline: float) -> None:
        self.may_prompt = False
        """Whether a plugin may use the terminal, which is only so before the screen opens."""
        self._target = target
        self._profile = profile
        self._plugin_deadline = plugin_deadline
        self._current: Credential | None = None
        self._failure: _Failure | None = None
        self._lock = asyncio.Lock()

    async def get(self, rejected: Credential | None = None) -> Credential:
        """Renews the credential if it has expired, or is the one that the server has just rejected."""
        asked_at = time.monotonic()
        async with self._lock:
            if self._failure and self._failure.at >= asked_at:
                # Everyone who queued behind a failed renewal shares its result, so the plugin runs only once.
                raise self._failure.error
            if not self._current or self._current is rejected or self._current.expires < time.time():
                try:
                    self._current = await self._renew()
                except KtopError as error:
                    self._failure = _Failure(error, time.monotonic())
                    raise
            return self._current

    async def _renew(self) -> Credential:
        if self._current:
            self._reread_kubeconfig()
        user = self._profile.user
        authorization = self._authorization(user)
        certificate = _client_certificate(user)
        # As in client-go, a plugin runs only for a user who has no other credential.
        if user.exec and not authorization and not certificate:
            status = await run_plugin(
                user.exec, self._profile.server, may_prompt=self.may_prompt, deadline=self._plugin_deadline
            )
            return _from_plugin(status)
        return Credential(authorization, certificate, expires=time.time() + _REREAD_SECONDS)

    def _reread_kubeconfig(self) -> None:
        """A login in another terminal rewrites it. Credentials for another server are never taken."""
        try:
            profile = self._target.load()
        except KtopError:
            return
        if profile.server.server == self._profile.server.server:
            self._profile = profile

    def _authorization(self, user: User) -> str:
        try:
            token_in_file = read_data_or_file("", user.token_file, "token file").decode("latin-1").strip()
        except KtopError:
            # client-go goes on with the token that it already has.
            if user.token:
                return _bearer(user.token)
            if self._current:
                return self._current.authorization
            raise
        token = token_in_file or user.token or _auth_provider_token(user)
        if token.strip():
            return _bearer(token)
        if user.username:
            return basic_authorization(user.username, user.password)
        return ""


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _bearer(token: str) -> str:
    token = token.strip()
    if not token.isprintable():
        raise KtopError("The token holds a line break or control character. Get a fresh one.")
    return f"Bearer {token}" if token else ""


def _auth_provider_token(user: User) -> str:
    if not user.auth_provider:
        return ""
    config = user.auth_provider.config
    return config.get("id-token") or config.get("access-token", "")


def _client_certificate(user: User) -> ClientCertificate | None:
    chain = read_data_or_file(user.client_certificate_data, user.client_certificate, "client-certificate")
    if not chain:
        return None
    return ClientCertificate(chain, key=read_data_or_file(user.client_key_data, user.client_key, "client-key"))


def _from_plugin(status: ExecStatus) -> Credential:
    certificate = None
    if status.client_certificate_data:
        certificate = ClientCertificate(status.client_certificate_data.encode(), status.client_key_data.encode())
    expires = math.inf
    if expiration := seconds(status.expiration_timestamp):
        # The floor keeps a skewed clock from running the plugin for every request.
        expires = max(expiration - _EXPIRY_MARGIN, time.time() + _EXPIRY_MARGIN)
    return Credential(_bearer(status.token), certificate, expires)
