"""Requests as kubectl command lines, for a person to paste into a shell."""

import json
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ktop.kube.quantity import MILLI, ONE, is_in_bytes
from ktop.kube.requests import Address, Write

_BINARY_UNITS = {"Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}


class Kubectl(NamedTuple):
    words: tuple[str, ...]
    stdin: str = ""


def shell_line(commands: Iterable[Kubectl], flags: Sequence[str] = ()) -> str:
    """Every word is quoted, so that no name can act as a command. `flags` choose the cluster."""
    lines = []
    for command in commands:
        pipe = f"printf %s {shlex.quote(command.stdin)} | " if command.stdin else ""
        lines.append(pipe + shlex.join(["kubectl", *flags, *command.words]))
    return " && ".join(lines)


def compact_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def on_object(verb: str, address: Address, *rest: str) -> Kubectl:
    """The group is always written, since several APIs have a Job, a Queue or a Workload."""
    resource = f"{address.plural}.{address.group}" if address.group else address.plural
    namespace = ("-n", address.namespace) if address.namespace else ()
    return Kubectl((verb, f"{resource}/{address.name}", *namespace, *rest))


def kubectl_patch(address: Address, patch: Any, is_strategic: bool = False) -> Kubectl:
    patch_type: tuple[str, ...] = ("--type=merge",)
    if isinstance(patch, list):
        patch_type = ("--type=json",)
    elif is_strategic:
        patch_type = ()
    return on_object("patch", address, *patch_type, "-p", compact_json(patch))


def kubectl_for(write: Write) -> Kubectl:
    if write.verb == "patch":
        return kubectl_patch(write.subject, write.body)
    if write.verb == "delete":
        return on_object("delete", write.subject)
    return Kubectl(("create", "-n", write.address.namespace, "-f", "-"), stdin=compact_json(write.body))


def written_quantity(resource: str, amount: int) -> str:
    """Exactly, as in a manifest."""
    if amount % MILLI:
        return f"{amount}n"
    if amount % ONE:
        return f"{amount // MILLI}m"
    whole = amount // ONE
    if whole and is_in_bytes(resource):
        for suffix, size in _BINARY_UNITS.items():
            if whole % size == 0:
                return f"{whole // size}{suffix}"
    return str(whole)
