"""Writes YAML that reads back the same in kubectl, which takes more words for numbers and booleans than PyYAML does."""

from collections.abc import Iterable
from typing import Any

import yaml

from ktop.kube.yaml_scalars import read_plain


class _Dumper(yaml.CSafeDumper):
    pass


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    needs_quotes = bool(text) and not isinstance(read_plain(text), str)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if needs_quotes else None)


_Dumper.add_representer(str, _represent_text)


def dump_yaml(documents: Iterable[Any], **options: Any) -> str:
    text: str = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, **options)
    return text
