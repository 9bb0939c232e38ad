"""Whose a job is, and which runs it belongs with."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from ktop.kube.meta import Labels

_USER_KEY = re.compile(r"(?:^|[/.])(?:user|username|owner|creator|created-by)$")
# Operators sign their pods with the same keys.
_PROGRAM = re.compile(r"(?:-operator|controller-manager|-controller)$")
_RUN_SUFFIX = re.compile(r"(?:[-.][a-z]{0,5}\d[a-z0-9]*|-[bcdfghjklmnpqrstvwxz]{5})+$")


@lru_cache(maxsize=1024)
def _names_a_user(key: str) -> bool:
    return bool(_USER_KEY.search(key))


@dataclass(frozen=True)
class UserRule:
    label: str = ""

    def reads(self, key: str) -> bool:
        return key == self.label or _names_a_user(key)

    def user_in(self, tag_sets: Iterable[Labels]) -> str:
        for tags in tag_sets:
            if self.label:
                if tags.get(self.label):
                    return tags[self.label]
            else:
                for key in sorted(filter(_names_a_user, tags)):
                    if tags[key] and not _PROGRAM.search(tags[key]):
                        return tags[key]
        return ""


def name_stem(name: str, generated_from: str = "") -> str:
    """`lr-search-12`, `lr-search-0.01-s3` and `lr-search-x7kqp` are all runs of `lr-search`."""
    name = generated_from.rstrip("-.") or name
    return _RUN_SUFFIX.sub("", name) or name
