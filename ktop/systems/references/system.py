"""Finds the jobs that name an object which does not exist."""

from collections.abc import Iterable, Sequence
from typing import Literal

from ktop.kube.dra.claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from ktop.kube.dra.classes import DEVICE_CLASSES
from ktop.kube.node import NAMESPACES
from ktop.kube.references import SERVICE_ACCOUNTS, Reference
from ktop.kube.volumes import VOLUME_CLAIMS
from ktop.model.findings import Finding
from ktop.model.job import Job
from ktop.model.reasons import MissingReference
from ktop.model.spelling import nearest_name
from ktop.model.store import Edit, Store
from ktop.model.system import EVERY_SCOPE, Context, Judgement, Scope, System
from ktop.systems.references.wording import WORDING

NAME = "references"


class References(System):
    """A scope is a namespace, and holds only its waiting jobs that name something."""

    name = NAME
    wording = WORDING
    kinds = (SERVICE_ACCOUNTS, VOLUME_CLAIMS, CLAIM_TEMPLATES, RESOURCE_CLAIMS, DEVICE_CLASSES)

    def scopes_of(self, store: Store, job: Job) -> Iterable[Scope]:
        return (job.namespace,) if job.references else ()

    def touched_by(self, store: Store, edit: Edit) -> Iterable[Scope]:
        came_or_went = not (edit.old and edit.new)
        if not (edit.kind.noun and came_or_went):
            return ()
        return (edit.record.meta.namespace or EVERY_SCOPE,)

    def all_scopes(self, store: Store) -> Iterable[Scope]:
        return ()

    def judge(self, scope: Scope, jobs: Sequence[Job], context: Context) -> Judgement:
        references = {reference for job in jobs for reference in job.references}
        missing = {reference: _if_missing(context.store, str(scope), reference) for reference in references}
        findings = {}
        for job in jobs:
            if finding := next(filter(None, map(missing.get, job.references)), None):
                findings[job.uid] = finding
        return Judgement(findings=findings)


def _if_missing(store: Store, job_namespace: str, reference: Reference) -> Finding | None:
    """The object itself outweighs a controller's message, which stays after the object has been created."""
    kind = reference.kind
    namespace = job_namespace if kind.namespaced else ""
    if store.get(kind, reference.name, namespace):
        return None
    if kind is NAMESPACES and not store.has_all(kind):
        return None  # a dump often has some of them
    if kind in (RESOURCE_CLAIMS, DEVICE_CLASSES) and store.states[kind].phase == "absent":
        return None  # The cluster may serve them in a version that ktop does not read.
    evidence: Literal["computed", "reported"]
    if store.has_seen(kind, job_namespace):
        evidence = "computed"
    elif reference.reported_missing:
        evidence = "reported"
    else:
        return None
    others = store.find(kind, "namespace", namespace) if kind.namespaced else store.all(kind)
    nearest = nearest_name(reference.name, (other.meta.name for other in others))
    return Finding("blocked", MissingReference(kind.noun, namespace, reference.name, nearest), NAME, evidence=evidence)
