"""ResourceQuota's own words."""

from collections.abc import Iterator
from typing import ClassVar

from ktop.kube.quantity import is_extended
from ktop.model.queues import Setting
from ktop.model.reasons import Cause, SystemReason
from ktop.model.wording import Phrase, Wording
from ktop.systems.resourcequota.objects import Quota, ScopeRule

WORDING = Wording(title="ResourceQuota", actor="its controller", passed="started", message=lambda job: job.refusal)
CLAIMS_AS_REQUESTS = Phrase("whether this cluster counts claimed devices as requests")
QUOTA_USE = Phrase("what the quota's use is")
QUOTA_HOLDERS = Phrase("what holds that quota")
OTHER_ADMISSION_CHECK = Phrase("the admission check that refuses it")

_SCOPES = {
    "Terminating": "pods with a deadline",
    "NotTerminating": "pods without a deadline",
    "BestEffort": "pods that ask for no CPU or memory",
    "NotBestEffort": "pods that ask for CPU or memory",
    "PriorityClass": "pods of these priority classes",
    "CrossNamespacePodAffinity": "pods with affinity to other namespaces",
    "VolumeAttributesClass": "volume claims of these classes",
}
_SCOPES_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")


def quota_named(name: str) -> Phrase:
    return Phrase(f"quota {name}")


class MustSpecify(SystemReason):
    """A quota on CPU or memory rejects a pod with a container that does not state it."""

    cause: ClassVar[Cause] = "invalid-request"
    keys: str
    added: str = ""
    """Such a container that is not in the job's template."""

    def brief(self, queue: str) -> str:
        return f"must state {self.keys}"

    def explanation(self, queue: str) -> str:
        added = f" That includes {self.added}, which is added to them as they are created." if self.added else ""
        return f"Quota {queue} rejects its pods: every container must state {self.keys}.{added}"


class BreaksPodSecurity(SystemReason):
    cause: ClassVar[Cause] = "invalid-request"
    cause_detail: ClassVar[str | None] = "pod-security"
    stops_its_pods: ClassVar[bool] = True
    said: str

    def brief(self, queue: str) -> str:
        return "breaks the pod security rules"

    def explanation(self, queue: str) -> str:
        return f"Its pods are refused until their security settings, or the rules for them, change: {self.said}."


class StorageIsKept(SystemReason):
    """A volume claim outlives the pods that use it."""

    cause: ClassVar[Cause] = "quota"
    cause_detail: ClassVar[str | None] = "storage"
    largest: tuple[str, ...]
    claims: int

    def brief(self, queue: str) -> str:
        return "storage quota is used up"

    def explanation(self, queue: str) -> str:
        others = self.claims - len(self.largest)
        names = ", ".join(self.largest) + (f" and {others} more" if others else "")
        return (
            f"Quota {queue} has no room for its new volume claims. "
            f"The claims that fill it stay until someone deletes them or their finished pods: {names}."
        )


def settings_of(quota: Quota) -> Iterator[Setting]:
    for scope in quota.scopes:
        counted = _SCOPES.get(scope.scope_name, "what this matches")
        yield Setting("scope", _scope_as_written(scope), f"It counts only {counted}.")
    for key, hard in quota.announced.items():
        yield Setting("hard", "", "In the spec, and not yet in force.", ignored=True, amount=(key, hard))
    for key, hard in quota.hard.items():
        if is_extended(key) and not key.startswith("requests.") and not _is_by_class(key):
            meaning = f"Only requests.{key.removeprefix('limits.')} is enforced."
            yield Setting("hard", "", meaning, ignored=True, amount=(key, hard))


def _is_by_class(key: str) -> bool:
    return ".storageclass." in key or ".deviceclass.resource.k8s.io/" in key


def _scope_as_written(scope: ScopeRule) -> str:
    if scope.scope_name not in _SCOPES_WITH_VALUES:
        return scope.scope_name
    return f"{scope.scope_name} {scope.operator} {','.join(scope.values)}".strip()
