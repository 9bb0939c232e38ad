"""What was discovered, what is readable, and the smallest read-only RBAC that would give the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

from ktop.kube.yaml_output import dump_yaml
from ktop.monitor.rights import Examination, Right
from ktop.report.pages.access import access_page
from ktop.report.sheet import Page, Scene
from ktop.report.text import Line

_RBAC = "rbac.authorization.k8s.io"


def _rules(rights: Sequence[Right]) -> list[dict[str, list[str]]]:
    """Resources of one API group that need the same verbs share a rule."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for right in rights:
        verbs.setdefault((right.group, right.resource), set()).add(right.verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), needed in sorted(verbs.items()):
        resources.setdefault((group, tuple(sorted(needed))), []).append(resource)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(needed)}
        for (group, needed), names in resources.items()
    ]


def _subject(username: str) -> dict[str, str]:
    match username.split(":"):
        case ["system", "serviceaccount", namespace, name]:
            return {"kind": "ServiceAccount", "namespace": namespace, "name": name}
    return {"kind": "User", "apiGroup": _RBAC, "name": username or "YOUR-USER-NAME"}


def manifests(examination: Examination) -> Iterator[dict[str, Any]]:
    """A role and its binding for the cluster, and for each namespace in which rights are lacking."""
    subject = _subject(examination.username)
    # They are named for the user, since what is lacking differs from one user to the next.
    name = "ktop-" + "".join(letter if letter.isalnum() else "-" for letter in subject["name"].lower())
    for namespace in sorted({right.namespace for right in examination.lacking}):
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
        rules = _rules([right for right in examination.lacking if right.namespace == namespace])
        yield {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules}
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": dict(metadata),
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [subject],
        }


def diagnosis(scene: Scene, examination: Examination | None) -> list[Line]:
    page = Page(scene.width)
    where = f" at {examination.server}, as {examination.username or 'an unnamed user'}" if examination else ""
    page.row([(scene.picture.origin.label, "strong"), (where, "")])
    if examination:
        for name in examination.broken:
            page.say(f"The aggregated API {name} does not answer; ktop skips it.", "warn")
    page.row([])
    for line in access_page(scene, advise=False).lines():
        page.row(line)
    if examination and examination.lacking:
        page.heading("An admin can give you the rest, read-only, by applying this")
        page.say("Whoever may list pods or jobs can also read their environment values.", "dim")
        roles = manifests(examination)
        text = dump_yaml(roles, explicit_start=True, default_flow_style=None, width=200)
        for row in text.splitlines():
            page.row([(row, "")])
    return page.sheet("").lines()
