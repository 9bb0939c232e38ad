"""Finds, merges and reads kubeconfig files as kubectl does. They are never written."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ktop.kube.errors import KtopError
from ktop.kube.meta import Wire
from ktop.kube.yaml_text import load_yaml, yaml_fault
from ktop.sources.decode import decode
from ktop.sources.documents import InputFile

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Entry(msgspec.Struct, rename="kebab"):
    def __repr__(self) -> str:
        """The fields are left out, because they may hold credentials."""
        return f"<{type(self).__name__}>"


class Variable(Entry):
    name: str = ""
    value: str = ""


class Exec(Entry, rename="camel"):
    command: str = ""
    api_version: str = "client.authentication.k8s.io/v1beta1"
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class AuthProvider(Entry):
    name: str = ""
    config: dict[str, str] = {}


class User(Entry):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Extension(Entry):
    name: str = ""
    extension: Any = None


class Server(Entry, omit_defaults=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    def read_authority(self) -> bytes:
        return read_data_or_file(self.certificate_authority_data, self.certificate_authority, "certificate-authority")


class Context(Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Item(Wire):
    """A named entry of `clusters`, `users` or `contexts`."""

    name: str = ""
    cluster: Server = msgspec.field(default_factory=Server)
    user: User = msgspec.field(default_factory=User)
    context: Context = msgspec.field(default_factory=Context)


class ConfigFile(Entry):
    current_context: str = ""
    clusters: tuple[Item, ...] = ()
    users: tuple[Item, ...] = ()
    contexts: tuple[Item, ...] = ()


@dataclass(frozen=True)
class Profile:
    """One context, with its cluster and user looked up."""

    context: str
    namespace: str
    server: Server
    user: User
    contexts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """Which cluster the user asked for, and as whom."""

    kubeconfig: str = ""
    context: str = ""
    as_user: str = ""
    as_groups: tuple[str, ...] = ()

    def load(self) -> Profile:
        if self.kubeconfig:
            looked_in = self.kubeconfig
            files = [_read(Path(self.kubeconfig))]
        else:
            looked_in = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
            paths = [Path(entry) for entry in looked_in.split(os.pathsep) if entry]
            files = [_read(path) for path in paths if path.exists()]
        profile = self._choose(files) if any(file.contexts for file in files) else _in_cluster()
        if not profile:
            raise KtopError(
                f"No kubeconfig context in {looked_in}. Set KUBECONFIG or --kubeconfig, or try `ktop --demo`."
            )
        profile.user.as_user = self.as_user or profile.user.as_user
        profile.user.as_groups = self.as_groups or profile.user.as_groups
        return profile

    def _choose(self, files: list[ConfigFile]) -> Profile:
        # The first file to define a name wins.
        contexts = {item.name: item.context for file in reversed(files) for item in file.contexts}
        servers = {item.name: item.cluster for file in reversed(files) for item in file.clusters}
        users = {item.name: item.user for file in reversed(files) for item in file.users}
        current_context = next((file.current_context for file in files if file.current_context), "")
        name = self.context or current_context
        if name not in contexts:
            fault = f"has no context {name!r}" if name else "has no current context"
            raise KtopError(f"The kubeconfig {fault}. Pass --context with one of: {', '.join(sorted(contexts))}.")
        context = contexts[name]
        server = servers.get(context.cluster, Server())
        if not server.server:
            raise KtopError(f"Context {name!r} names cluster {context.cluster!r}, which has no server. Add one.")
        return Profile(
            context=name,
            namespace=context.namespace or "default",
            server=server,
            user=users.get(context.user, User()),
            contexts=tuple(sorted(contexts)),
        )


def read_data_or_file(data: str, path: str, what: str) -> bytes:
    """A kubeconfig gives each certificate or key either in base64 or as a file."""
    if data:
        try:
            return base64.b64decode(data)
        except ValueError:
            raise KtopError(f"The kubeconfig's {what}-data is not base64. Get a fresh kubeconfig.") from None
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise KtopError(f"Cannot read the {what} {path}: {error.strerror}. Fix the path in the kubeconfig.") from None


def _read(path: Path) -> ConfigFile:
    try:
        documents = load_yaml(InputFile(str(path)).read())
        first: object = next((document for document in documents if document), {})
        config = decode(msgspec.json.encode(first), ConfigFile)
    except yaml.YAMLError as error:
        raise KtopError(f"{path}{yaml_fault(error)}. Fix the kubeconfig.") from None
    except (msgspec.ValidationError, TypeError) as error:
        raise KtopError(f"{path} is not a kubeconfig: {error}. Check it with `kubectl config view`.") from None
    _resolve_paths(config, path.absolute().parent)
    return config


def _resolve_paths(config: ConfigFile, folder: Path) -> None:
    """A relative path in a kubeconfig starts at that file's folder."""

    def resolved(path: str) -> str:
        return str(folder / path) if path else ""

    for item in config.clusters:
        item.cluster.certificate_authority = resolved(item.cluster.certificate_authority)
    for item in config.users:
        user = item.user
        user.client_certificate = resolved(user.client_certificate)
        user.client_key = resolved(user.client_key)
        user.token_file = resolved(user.token_file)
        # A bare command is looked for on PATH.
        if user.exec and os.sep in user.exec.command:
            user.exec.command = resolved(user.exec.command)


def _in_cluster() -> Profile | None:
    """The service account of the pod that ktop runs in."""
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and (SERVICE_ACCOUNT / "token").exists()):
        return None
    if ":" in host:
        host = f"[{host}]"
    return Profile(
        context="in-cluster",
        namespace=InputFile(str(SERVICE_ACCOUNT / "namespace")).read().strip(),
        server=Server(server=f"https://{host}:{port}", certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        user=User(token_file=str(SERVICE_ACCOUNT / "token")),
    )
