"""The error for a name that nothing has."""

from collections.abc import Iterable

from ktop.kube.errors import KtopError
from ktop.model.spelling import nearest_name

_MOST_LISTED = 5


def no_such(what: str, name: str, existing: Iterable[str]) -> KtopError:
    """`what` is the thing in words, such as "node gpu-1"."""
    names = sorted(set(existing))
    if nearest := nearest_name(name, names):
        return KtopError(f"No {what}. Did you mean {nearest}?")
    if not names:
        return KtopError(f"No {what}, nor any other that ktop can read. `ktop doctor` says what it can.")
    more = f", and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return KtopError(f"No {what}. There are: {', '.join(names[:_MOST_LISTED])}{more}.")
