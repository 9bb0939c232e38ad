"""The three forms of `kubectl patch`, applied to an object's JSON: strategic merge, merge and JSON Patch."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from ktop.kube.kind import Kind

Document = dict[str, Any]
Path = tuple[str, ...]
ANY_ITEM = "*"
"""Stands in a path for the index of a list."""

# The lists that a strategic merge joins item by item, of those that ktop reads. It replaces any other list.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "volumes": "name",
    "ports": "containerPort",
    "topologySpreadConstraints": "topologyKey",
}
_CONTAINERS = ("containers", "initContainers")


class PatchError(ValueError):
    """The patch does not apply to the object."""


def takes_strategic_merge(kind: Kind[Any]) -> bool:
    """Only the kinds that are built into Kubernetes do."""
    return "." not in kind.group or kind.group.endswith(".k8s.io")


def patched(document: Document, patch: Any, is_strategic: bool) -> Document:
    """`document` is left as it is."""
    result = _json_patched(document, patch) if isinstance(patch, list) else _merged(document, patch, is_strategic)
    if not isinstance(result, dict):
        raise PatchError("it leaves no object")
    return result


def _json_patched(document: Document, operations: list[Any]) -> Any:
    # Imported here, because few commands need it.
    import jsonpatch

    for number, operation in enumerate(operations, start=1):
        try:
            document = jsonpatch.apply_patch(document, [operation])
        except (jsonpatch.InvalidJsonPatch, TypeError):
            raise PatchError(f"operation {number} is not a valid JSON Patch operation") from None
        except jsonpatch.JsonPatchTestFailed:
            raise PatchError(f"the test of {operation['path']} fails") from None
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            raise PatchError(f"{operation['path']} does not exist, or is a field that ktop does not read") from None
    return document


def _merged(old: Any, patch: Any, is_strategic: bool) -> Any:
    if not isinstance(patch, dict):
        return patch
    directive = patch.get("$patch") if is_strategic else None
    if directive == "delete":
        return {}
    merged = dict(old) if isinstance(old, dict) and directive != "replace" else {}
    for name, value in patch.items():
        if is_strategic and name.startswith("$"):
            continue
        if value is None:
            merged.pop(name, None)
        elif is_strategic and name in _MERGE_KEYS and isinstance(value, list):
            merged[name] = _merged_list(name, merged.get(name) or [], value)
        else:
            merged[name] = _merged(merged.get(name), value, is_strategic)
    return merged


def _merged_list(name: str, old: list[Document], patch: list[Any]) -> list[Document]:
    key = _MERGE_KEYS[name]
    if {"$patch": "replace"} in patch:
        return [item for item in patch if item != {"$patch": "replace"}]
    if any(key not in item for item in old):
        raise PatchError(f"ktop does not read the {key} of {name}, so address that item by its index in a JSON Patch")
    items = list(old)
    for item in patch:
        if not isinstance(item, dict) or key not in item:
            raise PatchError(f"each item of {name} needs its {key}")
        index = next((index for index, each in enumerate(items) if each[key] == item[key]), None)
        if item.get("$patch") == "delete":
            items = [each for each in items if each[key] != item[key]]
        elif index is not None:
            items[index] = _merged(items[index], item, is_strategic=True)
        elif name in _CONTAINERS and "image" not in item:
            raise PatchError(_no_such_container(str(item[key]), [each[key] for each in old]))
        else:
            items.append(_merged({}, item, is_strategic=True))
    return items


def _no_such_container(name: str, names: list[str]) -> str:
    nearest = get_close_matches(name, names, n=1, cutoff=0)
    return f"there is no container {name}" + (f" (did you mean {nearest[0]}?)" if nearest else "")


def patch_between(old: Document, new: Document, is_strategic: bool) -> Document | list[Document]:
    """A patch that is as right for the whole object as for the part of it that ktop reads.

    A merge patch replaces a list, and with it the fields that ktop has left out, so a change within a list takes a
    JSON Patch unless the list merges by name.
    """
    changes = list(_differences(old, new, ()))
    if any(_is_within_a_list(path, is_strategic) for path, _ in changes):
        return [_operation(path, value) for path, value in changes]
    return _merge_patch(old, new)


def _differences(old: Any, new: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Each path with its new value, which is None where a field is removed."""
    if isinstance(old, dict) and isinstance(new, dict) and old:
        for name in {**old, **new}:
            yield from _differences(old.get(name), new.get(name), (*path, name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from _differences(old_item, new_item, (*path, index))
    elif old != new:
        yield path, new


def _is_within_a_list(path: tuple[str | int, ...], is_strategic: bool) -> bool:
    lists = [path[index - 1] for index, step in enumerate(path) if isinstance(step, int)]
    return any(not (is_strategic and name in _CONTAINERS) for name in lists)


def _operation(path: tuple[str | int, ...], value: Any) -> Document:
    pointer = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
    if value is None:
        return {"op": "remove", "path": pointer}
    # `add` sets a field whether or not the object states it, but would insert into a list.
    return {"op": "replace" if isinstance(path[-1], int) else "add", "path": pointer, "value": value}


def _merge_patch(old: Document, new: Document) -> Document:
    patch: Document = {}
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if before == after:
            continue
        if isinstance(before, dict) and isinstance(after, dict):
            patch[name] = _merge_patch(before, after)
        elif name in _CONTAINERS and before and after:
            pairs = zip(before, after, strict=True)
            patch[name] = [{"name": one["name"], **_merge_patch(one, other)} for one, other in pairs if one != other]
        else:
            patch[name] = after
    return patch


def paths_in(patch: Any, above: Path = ()) -> Iterator[Path]:
    """The fields that a patch writes."""
    if isinstance(patch, list) and not above:
        for operation in patch:
            if operation["op"] != "test":
                steps = (step.replace("~1", "/").replace("~0", "~") for step in operation["path"].split("/")[1:])
                yield tuple(ANY_ITEM if step.isdecimal() or step == "-" else step for step in steps)
    elif isinstance(patch, dict) and patch:
        for name, value in patch.items():
            yield from paths_in(value, (*above, name))
    else:
        yield above
