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
_QUANTITY_FIELDS = {"limits", "requests", "overhead", "sizeLimit", "divisor"}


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


def _fields_of(model: str) -> dict[str, str]:
    # Imported here because it takes half a second, which no other command on files should pay.
    from kubernetes_asyncio.client import models

    described = getattr(models, model)
    return {described.attribute_map[attribute]: type for attribute, type in described.openapi_types.items()}


def _hint(name: str, fields: dict[str, str]) -> str:
    nearest = get_close_matches(name, fields, n=1, cutoff=0.75)
    return f"; did you mean {nearest[0]}?" if nearest else "; check its indentation"
