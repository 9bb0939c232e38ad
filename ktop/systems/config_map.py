"""A scheduler's configuration, which lives as YAML inside a ConfigMap."""

from typing import TypeVar

import msgspec
import yaml

from ktop.kube.yaml_text import load_yaml

T = TypeVar("T")


def parse_config(text: str, wire: type[T]) -> T:
    try:
        return msgspec.convert(next(iter(load_yaml(text)), None) or {}, wire, strict=False)
    except yaml.YAMLError:
        raise ValueError("the configuration is not valid YAML") from None


def trimmed_config(config: object) -> str:
    """Only the fields in use, so that the rest never reaches a recording. JSON is YAML too."""
    return msgspec.json.encode(config).decode()
