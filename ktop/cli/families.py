"""Finds the family that the user named. A job of that name always comes first, which the callers see to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ktop.cli.common import warn
from ktop.kube.errors import KtopError
from ktop.model.job import Family, Job
from ktop.report import units
from ktop.report.family_names import PREFIX, name_to_type
from ktop.report.lens import FOLD_FROM

_MOST_CHOICES = 4


def says_family(name: str) -> bool:
    return name.lower().startswith(PREFIX)


def may_be_elsewhere(name: str, namespace: str) -> bool:
    """No object has a family's name, so a search for its namespace may have found only that of a namesake."""
    return "/" in name or not namespace


def _families_named(jobs: Iterable[Job], name: str, namespace: str) -> dict[Family, list[Job]]:
    """By `STEM` or `NAMESPACE/STEM`. After `family/`, the name of a member will do as well."""
    is_explicit = says_family(name)
    prefix, _, own = (name[len(PREFIX) :] if is_explicit else name).rpartition("/")
    families = defaultdict[Family, list[Job]](list)
    for job in jobs:
        if (prefix or namespace) in ("", job.namespace):
            families[job.family].append(job)
    named = {family: members for family, members in families.items() if family.name == own}
    if named or not is_explicit:
        return named
    return {family: members for family, members in families.items() if any(job.name == own for job in members)}


def is_a_family(jobs: Iterable[Job], name: str, namespace: str) -> bool:
    """A bare name means a family only if the screen shows it as one. Otherwise `train` could pass for `train-2`."""
    families = _families_named(jobs, name, namespace).values()
    return any(says_family(name) or len(members) >= FOLD_FROM for members in families)


def the_family(jobs: Sequence[Job], name: str, namespace: str, own_namespace: str) -> list[Job]:
    """The members. Among namesakes, one that is a row on the screen is meant, and then one in the own namespace."""
    named = list(_families_named(jobs, name, namespace).values())
    found = [members for members in named if len(members) >= FOLD_FROM] or named
    found = [members for members in found if members[0].namespace == own_namespace] or found
    if len(found) > 1:
        choices = [_choice(members, jobs) for members in sorted(found, key=len, reverse=True)[:_MOST_CHOICES]]
        raise KtopError(f"{name} names {len(found)} families. Say which: {units.listed(choices, len(found))}.")
    [members] = found
    family = members[0].family
    others = [job.name for each in named for job in each if each is not members and job.namespace == family.namespace]
    if others:
        warn(f"Not in this family, for another user or size: {units.listed(others[:3], len(others))}.")
    return members


def _choice(members: Sequence[Job], jobs: Sequence[Job]) -> str:
    first = members[0]
    facts = [units.counted(len(members), "job"), first.user, units.amounts(first.requests)]
    return name_to_type(first.family, jobs) + units.aside(", ".join(filter(None, facts)))
