"""Finds the jobs that the user named."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from ktop.cli.outcome import failed_read, unreadable_error
from ktop.kube.errors import KtopError
from ktop.model.job import Job
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.family_names import PREFIX

_POD_PREFIXES = ("", "pod", "pods", "po")


class NoSuchJobError(KtopError):
    """All that was asked for was read, and nothing has the name."""


def bare(name: str) -> str:
    return name.rpartition("/")[2]


def _prefixes(job: Job) -> set[str]:
    """What may stand before the slash in its name."""
    kind, group = job.ref.kind.lower(), job.ref.group
    short_names = job.members.kind.short_names if job.members.kind else ()
    return {"", job.namespace, kind, f"{kind}s", f"{kind}.{group}", f"{kind}s.{group}", *short_names}


def _unambiguous_name(job: Job) -> str:
    kind = job.ref.kind.lower()
    if job.ref.group:
        kind += f".{job.ref.group}"
    return f"{kind}/{job.name} -n {job.namespace}"


def matching(jobs: Iterable[Job], name: str, namespace: str) -> list[Job]:
    """`kind/name` as kubectl writes it, `namespace/name` as ktop does, or a pod's name for its job."""
    prefix, _, own = name.rpartition("/")
    if "/" in prefix:  # `kind/namespace/name` tells apart all namesakes.
        prefix, _, namespace = prefix.partition("/")
    prefix = prefix.lower()
    candidates = [job for job in jobs if namespace in ("", job.namespace)]
    named = [job for job in candidates if job.name == own and prefix in _prefixes(job)]
    if named:
        return named
    candidates = [job for job in candidates if prefix in (*_POD_PREFIXES, job.namespace)]
    return [job for job in candidates if any(pod.meta.name == own for pod in job.members.pods)]


def _not_found(jobs: Sequence[Job], name: str, namespace: str, picture: Picture) -> KtopError:
    if failed_read(picture):
        return unreadable_error(picture, f"there is no telling whether {name} exists")
    if namespace and not picture.reads_jobs(namespace):
        return KtopError(f"Jobs and pods in namespace {namespace} cannot be read. `ktop doctor` says what can.")
    where = f"namespace {namespace}" if namespace else "any namespace that you may read"
    if name.lower().startswith(PREFIX):
        return NoSuchJobError(f"No family {name[len(PREFIX) :]} in {where}. `ktop status` lists them.")
    close = get_close_matches(bare(name), {job.name for job in jobs if namespace in ("", job.namespace)}, n=1)
    if sum(job.family.name == name and namespace in ("", job.namespace) for job in jobs) > 1:
        return NoSuchJobError(f"No job {name} in {where}. For its runs together, say {PREFIX}{name}.")
    if close and close[0] != bare(name):
        return NoSuchJobError(f"No job {name} in {where}. Did you mean {close[0]}?")
    return NoSuchJobError(f"No job {name} in {where}. `ktop status` lists them.")


def the_job(jobs: Sequence[Job], name: str, namespace: str, picture: Picture) -> Job:
    """Among several of one name, the one in the context's namespace is meant."""
    found = matching(jobs, name, namespace)
    found = [job for job in found if job.namespace == picture.origin.namespace] or found
    if not found:
        raise _not_found(jobs, name, namespace, picture)
    if len(found) > 1:
        choices = sorted(_unambiguous_name(job) for job in found)
        raise KtopError(f"{name} names {len(found)} jobs. Say which: {units.listed(choices[:3], len(choices))}.")
    return found[0]


def cluster_flags(args: Namespace) -> list[str]:
    """For a kubectl line, which must reach the cluster that ktop was told to read and not the current one."""
    flags = {"--kubeconfig": args.kubeconfig, "--context": args.context}
    return [word for flag, value in flags.items() if value for word in (flag, value)]
