"""Finds the pods in the JSON of a job of any kind, and changes how many there are."""

from collections.abc import Iterator
from typing import Any

from ktop.kube.patches import Document


def _objects_in(value: Any) -> Iterator[Document]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects_in(item)


def pod_templates(document: Document) -> list[Document]:
    """Each has a `spec` with containers. A pod is its own template."""
    return [
        each for each in _objects_in(document) if isinstance(each.get("spec"), dict) and each["spec"].get("containers")
    ]


def pod_specs(document: Document) -> list[Document]:
    return [template["spec"] for template in pod_templates(document)]


def containers_in(spec: Document) -> list[Document]:
    return [*spec.get("initContainers", ()), *spec["containers"]]


def add_pods(document: Document, total: int, more: int) -> None:
    """Changes the job's largest role, which is its workers, so that it runs `more` pods than its present `total`."""
    spec = document["spec"]
    if "parallelism" in spec:
        _set_parallelism(spec, total + more)
        return
    # Roles come later than the head or launcher, so the last of equally large ones is taken.
    roles = [each for each in _objects_in(spec) if "replicas" in each and pod_templates(each)]
    if not (role := max(reversed(roles), key=lambda role: role["replicas"] * _pods_per_replica(role), default=None)):
        return
    job_spec = role.get("template", {}).get("spec", {})
    if role["replicas"] == 1 and "parallelism" in job_spec:
        _set_parallelism(job_spec, _pods_per_replica(role) + more)
        return
    before = role["replicas"]
    role["replicas"] = max(0, before + more // max(1, _pods_per_replica(role)))
    _follow(role, "minAvailable", before, role["replicas"])
    _follow(role, "minReplicas", before, role["replicas"])
    if role.get("maxReplicas", role["replicas"]) < role["replicas"]:
        role["maxReplicas"] = role["replicas"]
    _follow(spec.get("elasticPolicy", {}), "minReplicas", before, role["replicas"])
    _follow(spec, "minAvailable", total, total + more)


def _pods_per_replica(role: Document) -> int:
    job_spec = role.get("template", {}).get("spec", {})
    parallelism = job_spec.get("parallelism", 1)
    pods: int = min(parallelism, job_spec.get("completions", parallelism))
    return pods * int(role.get("numOfHosts", 1)) * int(role.get("leaderWorkerTemplate", {}).get("size", 1))


def _set_parallelism(spec: Document, pods: int) -> None:
    """A Job with fewer pods still does all its work, in waves."""
    spec["parallelism"] = pods
    if spec.get("completions", pods) < pods:
        spec["completions"] = pods


def _follow(holder: Document, minimum: str, before: int, after: int) -> None:
    """A job that needed all its pods still does, and none needs more than it has."""
    if stated := holder.get(minimum):
        holder[minimum] = after if stated == before else min(stated, after)


def rename_resource(wrong: str, right: str, document: Document) -> None:
    for container in (container for spec in pod_specs(document) for container in containers_in(spec)):
        for amounts in container["resources"].values():
            if wrong in amounts:
                amounts[right] = amounts.pop(wrong)
