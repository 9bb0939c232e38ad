"""Each step of rights as RBAC manifests, and in words: what it gives, and what it exposes."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ktop.kube.yaml_output import dump_yaml
from ktop.monitor.rights import Examination, Right, Step
from ktop.report import units

_RBAC = "rbac.authorization.k8s.io"
_LONGEST_USER_IN_A_NAME = 40
NAME_THE_GPU_SOURCE = (
    "ktop cannot tell which Prometheus has it. Ask an admin, and add --gpu-metrics NAMESPACE/SERVICE:PORT."
)


class Offer(NamedTuple):
    gives: str
    exposes: str


_OFFERS: Mapping[Step, Offer] = {
    "quotas": Offer(
        gives="Real bars, computed verdicts and a working `ktop fit`.",
        exposes="Every queue's limits and total use, and none of its jobs.",
    ),
    "namespace": Offer(
        gives="All of your own jobs: their pods, events, logs, and use of CPU and memory.",
        exposes="Only your namespace, with the logs and environment values in it.",
    ),
    "line": Offer(
        gives="Your place in line, and the priority that a new job would get.",
        exposes="The priority classes, and the places of your own jobs.",
    ),
    "settings": Offer(
        gives="Verdicts that follow this cluster's settings, such as which namespaces a queue admits.",
        exposes="Such settings, and the names and labels of all namespaces.",
    ),
    "nodes": Offer(
        gives="Whether any node could ever take your pods, and the nodes with their topology.",
        exposes="Each node's size, labels and addresses, and not what runs on it.",
    ),
    "devices": Offer(
        gives="With `nodes`, verdicts on jobs that claim devices or volumes.",
        exposes="The devices and volumes, and everybody's claims on them.",
    ),
    "workloads": Offer(
        gives="Who is ahead of you and who holds the quota, in every namespace.",
        exposes="The names and sizes of everybody's queued jobs.",
    ),
    "jobs": Offer(
        gives="Everybody's jobs with their users, and with `nodes`, how full the nodes are.",
        exposes="Everybody's pods, jobs, events, quotas and service accounts, with commands and environment values.",
    ),
    "gpu": Offer(
        gives="How busy the GPUs are of each job that you can see, and who holds idle ones.",
        exposes="All that its source has, which is every tenant's metrics.",
    ),
}
_VOLCANOS_LIMIT = "In Volcano, to say that a job starts at once also takes `nodes`, `workloads` and `jobs`."
_ONLY_SPEED = Offer(gives="Changes at once, instead of every 10 seconds.", exposes="Nothing that you cannot list now.")
_ONLY_PRIORITIES = Offer(gives="The priority that a new job would get.", exposes="The priority classes.")
_ONLY_THE_WHOLE_LINE = Offer(gives="The order of the line as Kueue itself has it.", exposes="The names in every line.")


def offer(step: Step, rights: Sequence[Right]) -> Offer:
    """A step that is partly held already promises only what is left of it."""
    if {right.verb for right in rights} == {"watch"}:
        return _ONLY_SPEED
    resources = {right.resource for right in rights}
    if resources == {"clusterqueues/pendingworkloads"}:
        return _ONLY_THE_WHOLE_LINE
    if step == "line" and "localqueues/pendingworkloads" not in resources:
        return _ONLY_PRIORITIES
    usual = _OFFERS[step]
    gives = units.sentences(usual.gives, _VOLCANOS_LIMIT if "queues" in resources else "")
    return Offer(gives, units.sentences(usual.exposes, *dict.fromkeys(map(_also_exposed_by, rights))))


def _also_exposed_by(right: Right) -> str:
    """What an admin might not expect of it."""
    if right.resource == "configmaps" and not right.name:
        return f"Also the ConfigMaps in {right.namespace}."
    if right.resource == "workloads" and not right.namespace:
        return "A Workload also has its pods' commands and environment values."
    if right.resource == "pods/proxy":
        return f"Also every pod in {right.namespace}, and a GET to any of its ports."
    return ""


def _rules(rights: Iterable[Right]) -> Iterator[dict[str, list[str]]]:
    """Resources of one API group that need the same verbs share a rule."""
    verbs: dict[tuple[str, str, str], set[str]] = {}
    for right in rights:
        verbs.setdefault((right.group, right.name, right.resource), set()).add(right.verb)
    resources: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for (group, name, resource), needed in sorted(verbs.items()):
        resources.setdefault((group, name, tuple(sorted(needed))), []).append(resource)
    for (group, name, shared_verbs), plurals in resources.items():
        narrowed = {"resourceNames": [name]} if name else {}
        yield {"apiGroups": [group], "resources": plurals, **narrowed, "verbs": list(shared_verbs)}


def _subject(username: str) -> dict[str, str]:
    match username.split(":"):
        case ["system", "serviceaccount", namespace, name]:
            return {"kind": "ServiceAccount", "namespace": namespace, "name": name}
    return {"kind": "User", "apiGroup": _RBAC, "name": username or "YOUR-USER-NAME"}


def _name(step: Step, username: str, rights: Sequence[Right]) -> str:
    """A grant has only what is lacking. Under the name of an earlier grant it would replace that, and so revoke it."""
    digest = hashlib.sha256(repr((username, sorted(rights))).encode()).hexdigest()
    user = _subject(username)["name"].lower()[:_LONGEST_USER_IN_A_NAME]
    plain_user = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in user)
    return f"ktop-{step}-{plain_user}-{digest[:6]}"


def _manifests(step: Step, username: str, rights: Sequence[Right]) -> Iterator[dict[str, Any]]:
    """A role and its binding for the cluster, and for each namespace in which rights are lacking."""
    name = _name(step, username, rights)
    for namespace in sorted({right.namespace for right in rights}):
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
        rules = list(_rules(right for right in rights if right.namespace == namespace))
        yield {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules}
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": dict(metadata),
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [_subject(username)],
        }


def grant_lines(examination: Examination, step: Step) -> list[str]:
    """As YAML, with a comment for the admin who is to apply it. It is empty if there is nothing to apply."""
    rights = examination.lacking.get(step)
    if not rights:
        return []
    gives, exposes = offer(step, rights)
    documents = dump_yaml(_manifests(step, examination.username, rights), default_flow_style=None, width=200)
    return ["---", f"# Step {step} gives: {gives}", f"# It exposes: {exposes}", *documents.splitlines()]
