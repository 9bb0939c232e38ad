"""What was discovered, what is readable, and the smallest read-only RBAC that would give the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

from ktop.kube.yaml_output import dump_yaml
from ktop.monitor.rights import Examination, Right
from ktop.report.health import access
from ktop.report.sheet import Page, Scene
from ktop.report.text import Line

_RBAC = "rbac.authorization.k8s.io"


def _rules(rights: Sequence[Right]) -> list[dict[str, list[str]]]:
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


def manifests(examination: Examination) -> Iterator[dict[str, Any]]:
    account = examination.username.split(":")
    subject = {"kind": "User", "apiGroup": _RBAC, "name": examination.username or "YOUR-USER-NAME"}
    if account[:2] == ["system", "serviceaccount"] and len(account) == 4:
        subject = {"kind": "ServiceAccount", "namespace": account[2], "name": account[3]}
    # Named for the user, since what is lacking differs from one to the next.
    name = "ktop-" + "".join(c if c.isalnum() else "-" for c in subject["name"].lower())
    for namespace in sorted({right.namespace for right in examination.lacking}):
        kind, meta = ("Role", {"name": name, "namespace": namespace}) if namespace else ("ClusterRole", {"name": name})
        rules = _rules([right for right in examination.lacking if right.namespace == namespace])
        yield {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": meta, "rules": rules}
        role = {"apiGroup": _RBAC, "kind": kind, "name": name}
        yield {
            "apiVersion": f"{_RBAC}/v1",
            "kind": f"{kind}Binding",
            "metadata": dict(meta),
            "roleRef": role,
            "subjects": [subject],
        }


def diagnosis(scene: Scene, examination: Examination | None) -> list[Line]:
    page = Page(scene.width)
    where = f" at {examination.server}, as {examination.username or 'an unnamed user'}" if examination else ""
    page.row([(scene.picture.origin.label, "strong"), (where, "")])
    for name in examination.broken if examination else ():
        page.say(f"The aggregated API {name} does not answer; ktop skips it.", "warn")
    for line in [[], *access(scene, advise=False).lines()]:
        page.row(line)
    if examination and examination.lacking:
        page.heading("An admin can give you the rest, read-only, by applying this")
        page.say("Whoever may list pods or jobs can also read their environment values.", "dim")
        roles = manifests(examination)
        text = dump_yaml(roles, explicit_start=True, default_flow_style=None, width=200)
        for row in text.splitlines():
            page.row([(row, "")])
    return page.sheet("").lines()
