"""YAML from people and clusters, within limits."""

from typing import Any, cast

import yaml

MAX_DEPTH = 200
MAX_ALIASED_NODES = 1_000_000


def yaml_fault(error: Exception) -> str:
    """The place and the cause, without the offending text, which may be a credential."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f", line {error.problem_mark.line + 1}: invalid YAML: {error.problem}"
    return f": invalid YAML: {str(error).splitlines()[0]}"


def load_yaml(text: str) -> list[Any]:
    _check_yaml_limits(text)
    try:
        return list(yaml.load_all(text, yaml.CSafeLoader))
    except (ValueError, LookupError, AttributeError, OverflowError):
        raise yaml.YAMLError("a date, number or tagged value cannot be read; put it in quotes") from None


def _check_yaml_limits(text: str) -> None:
    """Runs on the event stream, because building the tree is what depth and aliases blow up."""
    nodes, aliased, sizes = 0, 0, dict[str | None, int]()
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            nodes += (size := 1 + len(event.value) // 64)
            sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            sizes[event.anchor] = MAX_ALIASED_NODES + 1  # an alias to a node that is still open is a loop
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = nodes - before
        elif isinstance(event, yaml.AliasEvent):
            nodes += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
        if len(open_nodes) > MAX_DEPTH or aliased > MAX_ALIASED_NODES:
            limit = f"{MAX_DEPTH} levels" if len(open_nodes) > MAX_DEPTH else f"{MAX_ALIASED_NODES:,} aliased nodes"
            raise yaml.MarkedYAMLError(
                problem=f"past the limit of {limit}", problem_mark=cast(yaml.Mark, event.start_mark)
            )
