"""Ownerless pods that one launcher, such as SkyPilot, started as a head and its workers."""

import re
from typing import NamedTuple

from ktop.kube.meta import Ref
from ktop.kube.pod import Pod

_KIND = "Launch"
_LEADING_ROLES = ("head", "master", "launcher", "leader", "chief")
_NAME_WITH_ROLE = re.compile(rf"(.+?)(?:-ray)?-({'|'.join(_LEADING_ROLES)}|worker)(?:-?\d+|-[a-z0-9]{{4,6}})?")
_SKYPILOT_LABELS = ("skypilot-cluster-name", "skypilot-cluster")
# These say what a pod is or what it belongs to, and not that it was started with others and needs them.
_LOOSE_LABEL = re.compile(
    r"app\.kubernetes\.io/|sweep|experiment|study"
    r"|(?:^|/)(?:app|application|k8s-app|name|component|release|chart|project|team|user|owner)$"
)


class _Member(NamedTuple):
    launch: Ref
    leads: bool


def is_launch(ref: Ref) -> bool:
    return ref.is_pod_group and ref.kind == _KIND


def _as_member(pod: Pod) -> _Member | None:
    """A launcher names its pods after the launch and their role, and puts the name of the launch in a label."""
    meta = pod.meta
    named = _NAME_WITH_ROLE.fullmatch(meta.name)
    role = named[2] if named else ""
    if name := next(filter(None, map(meta.labels.get, _SKYPILOT_LABELS)), ""):
        role = meta.labels.get("ray-node-type", role)
    elif named and not pod.shape.restarts_always:
        keys = [key for key, value in meta.labels.items() if value == named[1]]
        name = "" if all(map(_LOOSE_LABEL.search, keys)) else named[1]
    if not name:
        return None
    launch = Ref(uid=f"launch/{meta.namespace}/{name}", group="", kind=_KIND, name=name, is_pod_group=True)
    return _Member(launch, leads=role in _LEADING_ROLES)


class Launches:
    """Pods make a launch only while they are one head and at least one worker: workers alone may be a sweep."""

    def __init__(self) -> None:
        self._members: dict[str, _Member] = {}
        self._pods: dict[_Member, set[str]] = {}

    def fork(self) -> "Launches":
        fork = Launches()
        fork._members = dict(self._members)
        fork._pods = {member: set(uids) for member, uids in self._pods.items()}
        return fork

    def launch_of(self, uid: str) -> Ref | None:
        member = self._members.get(uid)
        return member.launch if member and self._is_tied(member.launch) else None

    def add(self, pod: Pod) -> dict[str, Ref]:
        """Returns the other pods that this ties or unties, by uid, with their launch."""
        if not (member := _as_member(pod)):
            return {}
        was_tied = self._is_tied(member.launch)
        self._members[pod.meta.uid] = member
        self._pods.setdefault(member, set()).add(pod.meta.uid)
        moved = self._moved(member.launch, was_tied)
        moved.pop(pod.meta.uid, None)
        return moved

    def remove(self, uid: str) -> dict[str, Ref]:
        """Returns the same as `add`."""
        if not (member := self._members.pop(uid, None)):
            return {}
        was_tied = self._is_tied(member.launch)
        self._pods[member].remove(uid)
        if not self._pods[member]:
            del self._pods[member]
        return self._moved(member.launch, was_tied)

    def _is_tied(self, launch: Ref) -> bool:
        heads = self._pods.get(_Member(launch, leads=True), ())
        return len(heads) == 1 and _Member(launch, leads=False) in self._pods

    def _moved(self, launch: Ref, was_tied: bool) -> dict[str, Ref]:
        if self._is_tied(launch) == was_tied:
            return {}
        return {uid: launch for leads in (True, False) for uid in self._pods.get(_Member(launch, leads), ())}
