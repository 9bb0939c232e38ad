"""Reads the numbers that a user gives for a change."""

from ktop.kube.errors import KtopError
from ktop.kube.quantity import parse_quantity

MOST_PODS = 100_000


def count_in(text: str, asked_by: str, most: int) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and 0 < int(text) <= most):
        raise KtopError(f"{asked_by} needs a whole number from 1 to {most:,}, and {text[:40]!r} is none.")
    return int(text)


def quantity_in(text: str, asked_by: str) -> int:
    try:
        if not any(character.isdecimal() for character in text):
            raise ValueError(f"{text[:40]!r} is not a quantity such as 500m, 4 or 16Gi")
        return parse_quantity(text)
    except ValueError as error:
        raise KtopError(f"{asked_by}: {error}.") from None
