"""Finds the jobs that the user named, reading no more of the cluster than decides them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from ktop.kube.errors import KtopError
from ktop.model.job import Job
from ktop.report import units

_SHORT_KINDS = {
    "vcjob": "job.batch.volcano.sh",
    "vj": "job.batch.volcano.sh",
    "deploy": "deployment",
    "sts": "statefulset",
    "po": "pod",
    "ds": "daemonset",
    "rs": "replicaset",
    "wf": "workflow",
    "lws": "leaderworkerset",
}


def bare(name: str) -> str:
    return name.rpartition("/")[2]


def matching(jobs: Iterable[Job], name: str, namespace: str) -> list[Job]:
    """`kind/name` as kubectl writes it, `namespace/name` as ktop does, or a pod's name for its job."""
    prefix, _, own = name.rpartition("/")
    prefix = _SHORT_KINDS.get(prefix.lower(), prefix.lower())
    candidates = [job for job in jobs if namespace in ("", job.namespace)]

    def spellings(job: Job) -> set[str]:
        kind = job.ref.kind.lower()
        return {
            "",
            job.namespace,
            *(f"{form}{group}" for form in (kind, f"{kind}s") for group in ("", f".{job.ref.group}")),
        }

    named = [job for job in candidates if job.name == own and prefix in spellings(job)]
    if named or prefix not in ("", "pod", "pods"):
        return named
    return [job for job in candidates if any(pod.meta.name == own for pod in job.members.pods)]


def the_job(jobs: Sequence[Job], name: str, namespace: str, home: str) -> Job:
    """Among several of one name, the one in the context's namespace is meant."""
    found = matching(jobs, name, namespace)
    found = [job for job in found if job.namespace == home] or found
    if len(found) == 1:
        return found[0]
    if found:
        kinds = sorted(
            f"{job.ref.kind.lower()}{f'.{job.ref.group}' * bool(job.ref.group)}/{job.name} -n {job.namespace}"
            for job in found
        )
        raise KtopError(f"{name} names {len(found)} jobs. Say which: {units.listed(kinds[:3], len(kinds))}.")
    close = get_close_matches(bare(name), {job.name for job in jobs if namespace in ("", job.namespace)}, n=1)
    hint = f"Did you mean {close[0]}?" if close and close[0] != bare(name) else "`ktop status` lists them."
    raise KtopError(
        f"No job {name} in {f'namespace {namespace}' if namespace else 'any namespace that you may read'}. {hint}"
    )
