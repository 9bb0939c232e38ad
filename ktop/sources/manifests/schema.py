"""Checks a manifest's fields and their types against Kubernetes' own models, as the API server's decoder does."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

_LIST = re.compile(r"list\[(.+)\]")
_MAP = re.compile(r"dict\(str, (.+)\)")
_SCALARS: dict[str, tuple[type, str]] = {
    "str": (str, "a string; put it in quotes"),
    "datetime": (str, "a time in quotes"),
    "bool": (bool, "true or false"),
    "int": (int, "a whole number"),
}
# The models call a quantity a string, but it may also be written as a number.
_QUANTITY_FIELDS = {"limits", "requests", "overhead", "sizeLimit", "divisor", "hard", "capacity", "allocatable"}
# The models also call fields required that the server does without, and they list no choices.
_REQUIRED = {
    "V1CronJobSpec": ("schedule",),
    "V1EnvVar": ("name",),
    "V1NodeSelectorRequirement": ("key", "operator"),
    "V1PersistentVolumeClaimVolumeSource": ("claimName",),
    "V1PodAffinityTerm": ("topologyKey",),
    "V1Taint": ("key", "effect"),
    "V1Volume": ("name",),
    "V1VolumeMount": ("name", "mountPath"),
}
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_CHOICES = {
    ("V1Container", "imagePullPolicy"): ("Always", "IfNotPresent", "Never"),
    ("V1CronJobSpec", "concurrencyPolicy"): ("Allow", "Forbid", "Replace"),
    ("V1JobSpec", "completionMode"): ("Indexed", "NonIndexed"),
    ("V1LabelSelectorRequirement", "operator"): ("In", "NotIn", "Exists", "DoesNotExist"),
    ("V1NodeSelectorRequirement", "operator"): ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    ("V1Taint", "effect"): _EFFECTS,
    ("V1Toleration", "effect"): _EFFECTS,
    ("V1Toleration", "operator"): ("Equal", "Exists", "Gt", "Lt"),
}
_LARGEST_INT32 = 2**31 - 1


class Fault(NamedTuple):
    field: str
    problem: str
    is_unknown_field: bool = False


def schema_faults(value: Any, model: str, path: str = "") -> Iterator[Fault]:
    """`model` is a type as kubernetes-asyncio names it, such as `V1Job` or `list[str]`."""
    if value is None or model == "object":
        return
    if model in _SCALARS:
        yield from _scalar_faults(value, model, path)
    elif item := _LIST.fullmatch(model):
        if not isinstance(value, list):
            yield Fault(path, "must be a list")
            return
        for index, entry in enumerate(value):
            yield from schema_faults(entry, item[1], f"{path}[{index}]")
    elif not isinstance(value, dict):
        yield Fault(path, "must be a map of fields")
    elif item := _MAP.fullmatch(model):
        for key, entry in value.items():
            yield from schema_faults(entry, item[1], f"{path}[{key}]")
    else:
        yield from _field_faults(value, model, path)


def _scalar_faults(value: Any, model: str, path: str) -> Iterator[Fault]:
    expected, described = _SCALARS[model]
    is_whole_float = expected is int and isinstance(value, float) and value.is_integer()
    if type(value) is not expected and not is_whole_float:
        yield Fault(path, f"must be {described}")


def _field_faults(value: dict[str, Any], model: str, path: str) -> Iterator[Fault]:
    fields = _fields_of(model)
    for name, entry in value.items():
        here = f"{path}.{name}" if path else name
        if name not in fields:
            yield Fault(here, f"is not a field here{_hint(name, fields)}", is_unknown_field=True)
        elif name != "status" and name not in _QUANTITY_FIELDS:
            yield from schema_faults(entry, fields[name], here)
        if entry and entry not in (choices := _CHOICES.get((model, name), (entry,))):
            yield Fault(here, f"must be {' or '.join(choices)}")
    for name, problem in _broken_rules(value, model):
        yield Fault(f"{path}.{name}", problem)


def _broken_rules(value: dict[str, Any], model: str) -> Iterator[tuple[str, str]]:
    """Each field that the server refuses although it has the right type, and why."""
    yield from ((name, "is required") for name in _REQUIRED.get(model, ()) if not value.get(name))
    match model, value:
        case "V1Toleration", {"operator": "Exists", "value": str(written)} if written:
            yield "value", "must be left out when the operator is Exists"
        case "V1NodeSelectorRequirement", {"operator": "In" | "NotIn"} if not value.get("values"):
            yield "values", "is required when the operator is In or NotIn"
        case "V1CronJobSpec", {"schedule": str(times)} if times and times[0] != "@" and len(times.split()) != 5:
            yield "schedule", "must have five fields"
        case "V1JobSpec", _:
            yield from _broken_job_rules(value)


def _broken_job_rules(spec: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name in ("parallelism", "completions", "backoffLimit"):
        if isinstance(count := spec.get(name), int) and not 0 <= count <= _LARGEST_INT32:
            yield name, f"must be {'0 or more' if count < 0 else 'smaller'}, not {count}"
    # With neither count, the server sets both to 1.
    if spec.get("completionMode") == "Indexed" and spec.get("completions") is None and spec.get("parallelism"):
        yield "completions", "is required when completionMode is Indexed"


def _fields_of(model: str) -> dict[str, str]:
    # Imported here because it takes half a second, which no other command on files should pay.
    from kubernetes_asyncio.client import models

    described = getattr(models, model)
    return {described.attribute_map[attribute]: type for attribute, type in described.openapi_types.items()}


def _hint(name: str, fields: dict[str, str]) -> str:
    nearest = get_close_matches(name, fields, n=1, cutoff=0.75)
    return f"; did you mean {nearest[0]}?" if nearest else "; check its indentation"
