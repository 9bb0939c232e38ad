"""Reads manifests into the records that the same objects would have in a cluster."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ktop.kube.errors import KtopError
from ktop.kube.event import EVENTS
from ktop.kube.kind import Kind
from ktop.kube.meta import Stored, group_of
from ktop.sources.decode import Decoder
from ktop.sources.documents import documents, input_files
from ktop.sources.manifests.validation import manifest_faults
from ktop.sources.stream import Delete, Put

# Any other kind may be an operator's, which can run any number of pods.
_CORE_KINDS_WITHOUT_PODS = {
    "ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim",
    "PodTemplate", "ResourceQuota", "Secret", "Service", "ServiceAccount",
}  # fmt: skip
_GROUPS_WITHOUT_PODS = {
    "admissionregistration.k8s.io", "apiextensions.k8s.io", "autoscaling", "certificates.k8s.io", "coordination.k8s.io",
    "discovery.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io",
    "scheduling.k8s.io", "storage.k8s.io",
}  # fmt: skip
_FAULTS_SHOWN = 3


class Manifest(NamedTuple):
    file: str
    api_version: str
    kind_name: str
    namespace: str
    """Empty for a kind that ktop knows to have none."""
    name: str
    body: dict[str, Any]
    kind: Kind[Any] | None
    """None if ktop does not read objects of its kind."""

    @property
    def is_job(self) -> bool:
        return self.kind is not None and self.kind.role == "part" and self.kind is not EVENTS

    @property
    def may_run_pods(self) -> bool:
        if self.kind:
            return self.is_job
        group = group_of(self.api_version)
        return not (group in _GROUPS_WITHOUT_PODS or (not group and self.kind_name in _CORE_KINDS_WITHOUT_PODS))

    def error(self, problem: str, advice: str = "Fix the manifest.") -> KtopError:
        problem = problem if problem.endswith((".", "?")) else f"{problem}."
        return KtopError(f"{self.file}: {self.kind_name} {self.name or '(unnamed)'}: {problem} {advice}")


def read_manifests(paths: Sequence[str], decoder: Decoder, default_namespace: str) -> Iterator[Manifest]:
    for file in input_files(paths):
        for document in documents(file):
            body = _as_new(msgspec.json.decode(document.raw))
            metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
            namespace = str(metadata.get("namespace") or default_namespace)
            prefix = metadata.get("generateName")
            kinds = decoder.kinds_named(group_of(document.api_version), document.kind)
            kind = next((kind for kind in kinds if kind.home in ("", namespace) and kind.access != "poll"), None)
            manifest = Manifest(
                file=file.name,
                api_version=document.api_version,
                kind_name=document.kind,
                namespace=namespace if kind is None or kind.namespaced else "",
                name=str(metadata.get("name") or (f"{prefix}*" if prefix else "")),
                body=body | {"apiVersion": document.api_version, "kind": document.kind},
                kind=kind,
            )
            if not kinds:
                _refuse_a_misnamed_job(manifest, decoder)
            yield manifest


def _refuse_a_misnamed_job(manifest: Manifest, decoder: Decoder) -> None:
    """Any operator may have a kind called Job, but no operator can add one to Kubernetes' own groups."""
    group = group_of(manifest.api_version)
    alike = [kind for kind in decoder.kinds if kind.role == "part" and kind.name.lower() == manifest.kind_name.lower()]
    if in_its_group := [kind for kind in alike if kind.group == group]:
        raise manifest.error(f"kind must be {in_its_group[0].name}")
    if alike and group in ("", "apps", "batch", "extensions"):
        groups = " or ".join(kind.group or "core" for kind in alike)
        raise manifest.error(f"apiVersion must be of the group {groups}")


def _as_new(body: dict[str, Any]) -> dict[str, Any]:
    """A manifest that was saved from a cluster still has what the server wrote. Only a Node brings its own status."""
    if body.get("kind") != "Node":
        body.pop("status", None)
    if isinstance(metadata := body.get("metadata"), dict):
        for field in ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "managedFields"):
            metadata.pop(field, None)
    return body


def validate(manifest: Manifest, allow_unknown_fields: bool) -> None:
    """Raises KtopError if the API server would refuse this job."""
    if not manifest.kind or not manifest.is_job:
        return
    if not (faults := manifest_faults(manifest.kind, manifest.body, allow_unknown_fields)):
        return
    problems = ". ".join(f"{fault.field} {fault.problem}" for fault in faults[:_FAULTS_SHOWN]).replace("?.", "?")
    if len(faults) > _FAULTS_SHOWN:
        problems += f" (and {len(faults) - _FAULTS_SHOWN} more)"
    if any(fault.is_unknown_field for fault in faults):
        raise manifest.error(problems, "Fix the manifest, or add --validate=false if the cluster knows that field.")
    raise manifest.error(problems)


def record_of(manifest: Manifest, decoder: Decoder) -> Stored | None:
    """None if ktop has no use for it."""
    if not manifest.kind:
        return None
    metadata = manifest.body.get("metadata")
    if isinstance(metadata, dict):
        metadata = metadata | {"namespace": manifest.namespace}
    change = decoder.change(manifest.kind, msgspec.Raw(msgspec.json.encode(manifest.body | {"metadata": metadata})))
    if isinstance(change, Delete) and change.malformed:
        raise manifest.error(change.malformed)
    return change.record if isinstance(change, Put) else None
