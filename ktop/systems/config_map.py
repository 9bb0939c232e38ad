"""A scheduler's configuration, which lives as YAML inside a ConfigMap."""

from typing import TypeVar

import msgspec
import yaml

from ktop.kube.yaml_text import load_yaml

T = TypeVar("T")


def parse_config(text: str, wire: type[T]) -> T:
    """Reads the first YAML document. An empty one gives the defaults, and a malformed one raises ValueError."""
    try:
        document = next(iter(load_yaml(text)), None)
    except yaml.YAMLError:
        raise ValueError("the configuration is not valid YAML") from None
    return msgspec.convert(document or {}, wire, strict=False)


def trimmed_config(config: object) -> str:
    """Only the fields that ktop uses, so that the rest never reach a recording. It is JSON, which is also YAML."""
    return msgspec.json.encode(config).decode()
