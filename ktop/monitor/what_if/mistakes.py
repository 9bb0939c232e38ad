"""The error for a name that nothing has."""

from collections.abc import Iterable
from difflib import get_close_matches

from ktop.kube.errors import KtopError

_MOST_LISTED = 5


def no_such(what: str, name: str, existing: Iterable[str]) -> KtopError:
    """`what` is the thing in words, such as "node gpu-1"."""
    names = sorted(set(existing))
    if nearest := get_close_matches(name, names, n=1, cutoff=0.5):
        return KtopError(f"No {what}. Did you mean {nearest[0]}?")
    if not names:
        return KtopError(f"No {what}, nor any other that ktop can read. `ktop doctor` says what it can.")
    more = f", and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return KtopError(f"No {what}. There are: {', '.join(names[:_MOST_LISTED])}{more}.")
