"""What is typed after `/`, read as k9s reads it: text, a regular expression, `!`, `-l` and `-f`."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from ktop.kube.meta import Labels
from ktop.kube.selectors import matches_all, parse_selector

if TYPE_CHECKING:
    pass

PLACEHOLDER = "words or regex, !not, -l key=value, -f fuzzy; enter keeps it, esc clears it"
_MOST_SECONDS = 0.5
_MOST_SECONDS_FOR_A_ROW = 0.05
_ROWS_BETWEEN_CLOCKS = 8
_MOST_REPEATS = 10_000
# A word such as `-lr` is part of a name.
_LABEL_FLAG = re.compile(r"(?:^|\s)-l(?:\s+|$|(?=\S+=))")
_WORD = re.compile(r"!?-f(?:\s+\S+|\s*$)|\S+")
_FUZZY = re.compile(r"-f(?:\s+|$)")
_SPECIAL = re.compile(r"[\\.^$*+?()\[{|]")
_LEAST_REPEATS = re.compile(r"\{0*(\d{1,9})")
_MAY_BACKTRACK = re.compile(r"[*+?{(]")

LabelsOf = Callable[[int], Sequence[Labels]]
"""The labels of a row. A queue has those of each of its jobs."""


class Found(NamedTuple):
    rows: list[int]
    fault: str = ""
    """What is wrong with a part of the search. That part hides nothing."""
    marks: Callable[[str], list[tuple[int, int]]] = lambda text: []
    """Where the text of a row matches."""

    def note(self, typed: str) -> str:
        """The fault comes first, since a long note loses its end."""
        return f"{self.fault}: /{typed}" if self.fault else f"/{typed}"


class _UnusableError(Exception):
    """Says in a few words what is wrong with a part of the search."""


class _Expression:
    """Unlike `re`, the `regex` package can give up on an expression that would take for ever."""

    def __init__(self, text: str) -> None:
        import regex  # not before it is needed, to start sooner

        # Compiling writes every repeat out, and has no timeout.
        repeats = _LEAST_REPEATS.findall("".join(text.split()))
        if math.prod(max(1, int(count)) for count in repeats) > _MOST_REPEATS:
            raise _UnusableError("too many repeats in the regex")
        try:
            self._pattern: regex.Pattern[str] = regex.compile(text, regex.IGNORECASE | regex.MULTILINE)
        except regex.error as error:
            raise _UnusableError(f"bad regex, {str(error).partition(' at position')[0]}") from None
        except Exception:  # Its parser lets others through, as for flags that exclude each other or deep nesting.
            raise _UnusableError("bad regex") from None
        # Setting a timeout costs more than a simple search does.
        self._timeout = _MOST_SECONDS_FOR_A_ROW if _MAY_BACKTRACK.search(text) else None
        self._is_too_slow = False

    def matching(self, texts: Sequence[str], rows: Sequence[int]) -> list[int]:
        """Once it has been too slow, it is not tried again for each new picture."""
        if not self._is_too_slow:
            with contextlib.suppress(TimeoutError, MemoryError):
                return self._matching_in_time(texts, rows)
        self._is_too_slow = True
        raise _UnusableError("regex too slow, ignored")

    def _matching_in_time(self, texts: Sequence[str], rows: Sequence[int]) -> list[int]:
        found = []
        deadline = time.thread_time() + _MOST_SECONDS
        for count, row in enumerate(rows):
            # Handing over to the monitor's thread after each row would take far longer than the search.
            if self._pattern.search(texts[row], concurrent=False, timeout=self._timeout):
                found.append(row)
            if count % _ROWS_BETWEEN_CLOCKS == 0 and time.thread_time() > deadline:
                raise TimeoutError
        return found

    def marks(self, text: str) -> list[tuple[int, int]]:
        try:
            return [match.span() for match in self._pattern.finditer(text, timeout=_MOST_SECONDS_FOR_A_ROW / 10)]
        except TimeoutError:
            return []


_expression = lru_cache(maxsize=8)(_Expression)


def search_fields(typed: str, texts: Sequence[str], labels_of: LabelsOf) -> Found:
    """Every word must match. A row's text is in lower case, with a line for each field and its name on the first."""
    words, *selector = _LABEL_FLAG.split(typed, maxsplit=1)
    found = _with_labels(selector[0], len(texts), labels_of) if selector else Found(list(range(len(texts))))
    for word in _WORD.findall(words):
        narrowed = _with_term(word, texts, found.rows, labels_of)
        found = Found(narrowed.rows, found.fault or narrowed.fault)
    return found


def search_lines(typed: str, texts: Sequence[str], labels_of: LabelsOf | None) -> Found:
    """All that is typed is one term, spaces too. `labels_of` is None where no row has labels, as in a log."""
    if labels_of and (flag := _LABEL_FLAG.match(typed)):
        return _with_labels(typed[flag.end() :], len(texts), labels_of)
    return _with_term(typed, [text.lower() for text in texts], range(len(texts)), labels_of)


def _with_labels(selector: str, count: int, labels_of: LabelsOf) -> Found:
    if selector.strip():
        with contextlib.suppress(ValueError):
            return Found(_selected(selector.strip(), range(count), labels_of))
    return Found(list(range(count)), "-l takes k=v, k!=v, k in (a,b), k or !k")


def _selected(selector: str, rows: Sequence[int], labels_of: LabelsOf) -> list[int]:
    requirements = parse_selector(selector)
    return [row for row in rows if any(matches_all(requirements, labels) for labels in labels_of(row))]


def _with_term(term: str, texts: Sequence[str], rows: Sequence[int], labels_of: LabelsOf | None) -> Found:
    text = term.removeprefix("!")
    try:
        found = _matching(text, texts, rows, labels_of)
    except _UnusableError as error:
        return Found(list(rows), str(error))
    if text == term:
        return found
    matching = set(found.rows)
    return Found([row for row in rows if row not in matching])


def _matching(term: str, texts: Sequence[str], rows: Sequence[int], labels_of: LabelsOf | None) -> Found:
    lower = term.lower()
    if flag := _FUZZY.match(term):
        if not (letters := lower[flag.end() :]):
            raise _UnusableError("-f takes letters of a name")
        return Found([row for row in rows if _has_in_order(texts[row].partition("\n")[0], letters)])
    if not term:
        raise _UnusableError("! takes what to hide")
    # Text that occurs as it was typed means itself, so that `lr-0.1` and `[error]` need no backslashes.
    if not any(lower in text for text in texts):
        if labels_of and "=" in term:
            with contextlib.suppress(ValueError):
                return Found(_selected(term, rows, labels_of))
        if _SPECIAL.search(term):
            expression = _expression(term)
            return Found(expression.matching(texts, rows), marks=expression.marks)
    return Found([row for row in rows if lower in texts[row]], marks=lambda text: _occurrences(term, text))


def _has_in_order(name: str, letters: str) -> bool:
    at = 0
    for letter in letters:
        at = name.find(letter, at) + 1
        if not at:
            return False
    return True


def _occurrences(term: str, text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(re.escape(term), text, re.IGNORECASE)]
