"""Styled lines. All text reaches a terminal through `safe`, so nothing from a cluster can act on it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

Role = Literal["", "dim", "strong", "accent", "title", "good", "busy", "warn", "bad", "track", "borrowed", "match"]
Span = tuple[str, Role]
Line = list[Span]

# Control characters, marks that change the direction of text, line separators and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII = str.maketrans("■□╌┄█▁▂▃▄▅▆▇×…·▸▾├└│─›●★∞–≤", "#o?~#_.,-=*%x~-+v|`|->*+*-<")
_WORD_WITH_ITS_SPACES = re.compile(r"\S+ *| +")


def _escaped(found: re.Match[str]) -> str:
    character = found.group()
    return " " if character in "\n\r\t" else character.encode("unicode_escape").decode()


def safe(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return _UNSAFE.sub(_escaped, text)


def to_ascii(text: str) -> str:
    """Keeps every character's width."""
    text = text.translate(_ASCII)
    if text.isascii():
        return text
    return "".join(character if character.isascii() else "?" * cell_len(character) for character in text)


def cell(text: str, role: Role = "") -> Line:
    """A line that is all in one style, as most cells of a table are."""
    return [(text, role)]


def styled(texts: Iterable[str], role: Role = "") -> Line:
    return [(text, role) for text in texts]


def joined(parts: Iterable[Span], separator: str = ", ") -> Line:
    line: Line = []
    for part in parts:
        if line:
            line.append((separator, "dim"))
        line.append(part)
    return line


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(safe(text)) for text, _ in line)


def as_text(line: Iterable[Span]) -> str:
    return "".join(safe(text) for text, _ in line).rstrip()


def fit(line: Sequence[Span], width: int, right: bool = False) -> Line:
    """Makes a line exactly this wide, by padding it or by cutting it with an ellipsis."""
    spans = [(safe(text), role) for text, role in line]
    spare = width - sum(cell_len(text) for text, _ in spans)
    if spare < 0:
        return _cut(spans, width)
    padding = cell(" " * spare)
    return padding + spans if right else spans + padding


def _cut(line: Line, width: int) -> Line:
    if width <= 0:
        return []
    kept: Line = []
    for text, role in line:
        if cell_len(text) >= width:
            return [*kept, (set_cell_size(text, width - 1) + "…", role)]
        kept.append((text, role))
        width -= cell_len(text)
    return kept


def shortened(name: str, width: int) -> str:
    """Cuts from the middle, because runs of one sweep differ only at the end."""
    tail = min(6, width // 3)
    if len(name) <= width or not tail:
        return name
    head = width - tail - 1
    return f"{name[:head]}…{name[-tail:]}"


def _words(line: Sequence[Span], widest: int) -> Iterator[Span]:
    """A word that is too wide for any row is chopped into pieces."""
    for text, role in line:
        for word in _WORD_WITH_ITS_SPACES.findall(safe(text)):
            if cell_len(word.rstrip()) > widest:
                yield from styled(chop_cells(word, max(1, widest)), role)
            else:
                yield word, role


def wrap(line: Sequence[Span], width: int, indent: int = 0) -> Iterator[Line]:
    """Every row but the first is indented."""
    margin = min(indent, width // 2)
    row: Line = []
    used = 0
    for word, role in _words(line, width - margin):
        if used > margin and used + cell_len(word.rstrip()) > width:
            yield row
            row = cell(" " * margin)
            used = margin
        row.append((word, role))
        used += cell_len(word)
    if row:
        last_word, role = row.pop()
        row.append((last_word.rstrip(), role))
    yield row


def highlighted(line: Sequence[Span], marks: Callable[[str], Iterable[tuple[int, int]]]) -> Line:
    """`marks` gives the start and end of each match in a text."""
    marked: Line = []
    for text, role in line:
        at = 0
        for start, end in marks(text):
            marked += [(text[at:start], role), (text[start:end], "match")]
            at = end
        marked.append((text[at:], role))
    return marked


class Column(NamedTuple):
    title: str
    width: int
    """With 0, the column takes whatever it needs, which suits only the last."""
    right: bool = False


def table_row(columns: Sequence[Column], cells: Sequence[Line], gap: int = 2) -> Line:
    line: Line = []
    for index, (column, content) in enumerate(zip(columns, cells, strict=True)):
        if index:
            line.append((" " * gap, ""))
        line += fit(content, column.width, column.right) if column.width else content
    return line


def table_header(columns: Sequence[Column], gap: int = 2) -> Line:
    return table_row(columns, [cell(column.title, "dim") for column in columns], gap)


def aligned(titles: Sequence[str], rows: Sequence[Sequence[Line]], widest: int = 60) -> list[Line]:
    """A small table sized to its contents, header first. A title that starts with > is set to the right."""
    columns = []
    for index, marked_title in enumerate(titles):
        title = marked_title.removeprefix(">")
        right = title != marked_title
        is_last = index == len(titles) - 1
        needed = max([len(title), *(width_of(row[index]) for row in rows)])
        columns.append(Column(title, 0 if is_last and not right else min(widest, needed), right))
    return [table_header(columns), *(table_row(columns, row) for row in rows)]
