"""What to call a family on the command line."""

from collections.abc import Iterable

from ktop.model.job import Family, Job

PREFIX = "family/"


def name_to_type(family: Family, jobs: Iterable[Job]) -> str:
    """Where families of one namespace share a stem, a member's name tells them apart."""
    neighbours = [job for job in jobs if job.namespace == family.namespace]
    name = family.name
    if any(job.family.name == name and job.family != family for job in neighbours):
        stems = {job.family.name for job in neighbours}
        members = [job for job in neighbours if job.family == family and job.name not in stems]
        if members:  # The newest is the last to be cleaned up.
            name = max(members, key=lambda job: (job.created, job.name)).name
    return f"{PREFIX}{family.namespace}/{name}"
