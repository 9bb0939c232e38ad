"""The values of device selectors, and the functions on them that Kubernetes provides."""

import operator
import re
from collections.abc import Callable
from typing import Any

from ktop.kube.dra.cel_syntax import CannotEvaluate
from ktop.kube.meta import Record
from ktop.kube.quantity import parse_quantity

_SEMVER = re.compile(r"(\d{1,19})\.(\d{1,19})\.(\d{1,19})(?:-([\w.-]{1,64}))?(?:\+[\w.-]+)?", re.ASCII)
# Python reads these otherwise than RE2 does, or, as with a repeated group, may take exponential time over them.
_UNSAFE_PATTERN = re.compile(r"\\[^\Wdwsb]|\(\?(?!:|i\))|\)[*+{]|\[:|\[\[|\{,|--|&&|\|\||~~")
_LONGEST_ATTRIBUTE = 64
_WAYS_OF_A_REPEAT = 16


class Quantity(Record):
    amount: int


class Version(Record):
    """A semantic version, which may be malformed until it is used."""

    text: str


class Maybe(Record):
    """What `.?` gives: a value, or None if the field is missing."""

    value: Any = None


def _precedence(version: Version) -> tuple[Any, ...]:
    if not (parts := _SEMVER.fullmatch(version.text)):
        raise CannotEvaluate
    major, minor, patch, prerelease = parts.groups("")
    # A release follows its pre-releases, in which numbers come before words.
    identifiers = [(0, int(each)) if each.isdecimal() else (1, each) for each in prerelease.split(".")]
    return int(major), int(minor), int(patch), not prerelease, identifiers


def _compare(left: Any, right: Any) -> int:
    if isinstance(left, Version):
        left, right = _precedence(left), _precedence(right)
    else:
        left, right = left.amount, right.amount
    return int(left > right) - int(left < right)


def _equal(left: Any, right: Any) -> bool:
    if type(left) is type(right) and isinstance(left, Quantity | Version):
        return _compare(left, right) == 0
    if not (isinstance(left, bool | int | str) and isinstance(right, bool | int | str)):
        raise CannotEvaluate
    return type(left) is type(right) and left == right


def _quantity(text: str) -> Quantity:
    try:
        return Quantity(parse_quantity(text))
    except ValueError:
        raise CannotEvaluate from None


def _matches(text: str, pattern: str) -> bool:
    if len(text) > _LONGEST_ATTRIBUTE or _UNSAFE_PATTERN.search(pattern):
        raise CannotEvaluate
    try:
        return re.search(pattern, text, re.ASCII) is not None
    except (re.error, OverflowError):
        raise CannotEvaluate from None


def cost_of_matching(pattern: str) -> int:
    """Python's matcher backtracks, so each repeat and each choice multiplies the ways that it may try."""
    repeats = sum(pattern.count(sign) for sign in "*+{")
    choices = pattern.count("?") + pattern.count("|")
    return int(_WAYS_OF_A_REPEAT**repeats * 2**choices)


# By name and by the types of the arguments.
_FUNCTIONS: dict[tuple[str, tuple[type, ...]], Callable[..., Any]] = {
    ("!", (bool,)): operator.not_,
    ("size", (str,)): len,
    ("lowerAscii", (str,)): lambda text: text.encode().lower().decode(),
    ("upperAscii", (str,)): lambda text: text.encode().upper().decode(),
    ("startsWith", (str, str)): str.startswith,
    ("endsWith", (str, str)): str.endswith,
    ("contains", (str, str)): operator.contains,
    ("matches", (str, str)): _matches,
    ("quantity", (str,)): _quantity,
    ("semver", (str,)): Version,
    ("major", (Version,)): lambda version: _precedence(version)[0],
    ("minor", (Version,)): lambda version: _precedence(version)[1],
    ("patch", (Version,)): lambda version: _precedence(version)[2],
    ("hasValue", (Maybe,)): lambda maybe: maybe.value is not None,
}
for _type in (Quantity, Version):
    _FUNCTIONS["compareTo", (_type, _type)] = _compare
    _FUNCTIONS["isGreaterThan", (_type, _type)] = lambda left, right: _compare(left, right) > 0
    _FUNCTIONS["isLessThan", (_type, _type)] = lambda left, right: _compare(left, right) < 0
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def call(function: str, arguments: list[Any]) -> Any:
    match function, arguments:
        case "[]", _:
            return arguments
        case "==", [left, right]:
            return _equal(left, right)
        case "!=", [left, right]:
            return not _equal(left, right)
        case "in", [wanted, list(items)]:
            return any(_equal(wanted, item) for item in items)
        case "orValue", [Maybe(value), default]:
            return default if value is None else value
    types = tuple(type(argument) for argument in arguments)
    if function in _ORDERINGS and types in ((int, int), (str, str)):
        return _ORDERINGS[function](*arguments)
    if (function, types) not in _FUNCTIONS:
        raise CannotEvaluate
    return _FUNCTIONS[function, types](*arguments)
