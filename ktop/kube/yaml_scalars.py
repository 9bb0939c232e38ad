"""What a YAML scalar means to kubectl, whose sigs.k8s.io/yaml reads with go-yaml v2 and then converts to JSON.

That is neither YAML 1.1 nor 1.2. It has 1.1's booleans and octals and 1.2's exponents, and dates, `=` and `1:30` are
strings.
"""

import base64
import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"), math.inf),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_STARTS_OF_NUMBERS = frozenset("+-.0123456789")
# Each pattern gives the sign and the digits, and goes with its base.
_INTEGERS = (
    (re.compile(r"([-+]?)([1-9][0-9]{0,19})"), 10),
    (re.compile(r"([-+]?)(?:0[oO]|(?=0))([0-7]+)"), 8),
    (re.compile(r"([-+]?)0[xX]([0-9a-fA-F]+)"), 16),
    (re.compile(r"([-+]?)0[bB]([01]+)"), 2),
    (re.compile(r"0b([-+])([01]+)"), 2),
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FLOAT_FROM_ITS_POINT = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")
_INT64 = range(-(2**63), 2**63)
_UINT64 = range(2**64)

_TAG_PREFIX = "tag:yaml.org,2002:"
_TYPES_OF_TAGS: dict[str, tuple[type, ...]] = {
    f"{_TAG_PREFIX}bool": (bool,),
    f"{_TAG_PREFIX}int": (int,),
    f"{_TAG_PREFIX}float": (float, int),
    f"{_TAG_PREFIX}null": (type(None),),
}


def read_plain(text: str) -> Scalar:
    """The value of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _STARTS_OF_NUMBERS:
        return text
    number = _number(text)
    return text if number is None else number


def _number(text: str) -> int | float | None:
    """A number that Go cannot hold is no number."""
    if text.startswith(".") and not _FLOAT_FROM_ITS_POINT.fullmatch(text):
        return None
    text = text.replace("_", "")
    for pattern, base in _INTEGERS:
        if match := pattern.fullmatch(text):
            sign, digits = match.groups()
            integer = int(sign + digits, base)
            if integer in (_INT64 if sign else _UINT64):
                return integer
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return None


def read_tagged(tag: str, text: str) -> Scalar:
    """The value of a scalar such as `!!int "3"`. A tag that go-yaml does not know leaves a string."""
    if tag == f"{_TAG_PREFIX}binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ValueError("a !!binary value is not base64") from None
    if tag not in _TYPES_OF_TAGS:
        return text
    value = read_plain(text)
    if type(value) not in _TYPES_OF_TAGS[tag]:
        raise ValueError(f"a value does not fit its tag !!{tag.removeprefix(_TAG_PREFIX)}")
    return value


def json_number(number: float) -> int | float:
    """Go writes a whole number without a point, so `replicas: 1e3` reaches the server as an integer."""
    if not math.isfinite(number):
        raise ValueError("JSON has no .inf or .nan; put the value in quotes")
    if number.is_integer() and abs(number) < 2**63:
        return int(Decimal(repr(number)))
    return number


def json_key(key: object) -> str:
    """JSON has only strings as keys, so `on:` becomes "true" and `010:` becomes "8"."""
    if isinstance(key, str):
        return key
    if isinstance(key, bool):
        return str(key).lower()
    if isinstance(key, int):
        return str(key)
    if isinstance(key, float):
        return _float_key(key)
    raise ValueError("a key is null, a list or a mapping; put it in quotes")


def _float_key(number: float) -> str:
    """Go's shortest spelling of the number as a 32-bit float."""
    single = _single_precision(number)
    if not math.isfinite(single):
        return str(single).replace("inf", ".inf").replace("nan", ".nan")
    spellings = (f"{single:.{decimals}e}" for decimals in range(9))
    shortest = next(spelling for spelling in spellings if _single_precision(float(spelling)) == single)
    exponent = int(shortest.partition("e")[2])
    if -4 <= exponent < 6:
        return format(Decimal(shortest), "f")
    return shortest


def _single_precision(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
