"""Styled lines. All text reaches a terminal through `safe`, so nothing from a cluster can act on it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

Role = Literal["", "dim", "strong", "accent", "good", "busy", "warn", "bad", "track", "borrowed", "match"]
Span = tuple[str, Role]
Line = list[Span]

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ASCII = str.maketrans("█▉▊▋▌▍▎▏▓▒░▚▁▂▃▄▅▆▇×…·▸▾├└│─›●★∞–≤", "#####...+?.!_.,-=*%x~->v|`|->*+*-<")


def safe(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: " " if found[0] in "\n\r\t" else ascii(found[0])[1:-1], text)


def to_ascii(text: str) -> str:
    """Keeps every character's width."""
    text = text.translate(_ASCII)
    return text if text.isascii() else "".join(c if c.isascii() else "?" * cell_len(c) for c in text)


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(safe(text)) for text, _ in line)


def as_text(line: Iterable[Span]) -> str:
    return "".join(safe(text) for text, _ in line).rstrip()


def fit(line: Sequence[Span], width: int, right: bool = False) -> Line:
    """Exactly this wide: padded, or cut with an ellipsis."""
    spans = [(safe(text), role) for text, role in line]
    spare = width - sum(cell_len(text) for text, _ in spans)
    if spare >= 0:
        return [(" " * spare, ""), *spans] if right else [*spans, (" " * spare, "")]
    cut: Line = []
    for text, role in spans if width > 0 else ():
        if cell_len(text) >= width:
            return [*cut, (set_cell_size(text, width - 1) + "…", role)]
        cut.append((text, role))
        width -= cell_len(text)
    return cut


def shortened(name: str, width: int) -> str:
    """Cuts from the middle, because runs of one sweep differ only at the end."""
    tail = min(6, width // 3)
    return name if len(name) <= width or not tail else f"{name[: width - tail - 1]}…{name[-tail:]}"


def wrap(line: Sequence[Span], width: int, indent: int = 0) -> Iterator[Line]:
    row: Line = []
    used, margin = 0, min(indent, width // 2)
    for text, role in line:
        for word in re.findall(r"\S+ *| +", safe(text)):
            for piece in (
                chop_cells(word, max(1, width - margin)) if cell_len(word.rstrip()) > width - margin else (word,)
            ):
                if used + cell_len(piece.rstrip()) > width and used > margin:
                    yield row
                    row, used = [(" " * margin, "")], margin
                row.append((piece, role))
                used += cell_len(piece)
    yield [*row[:-1], (row[-1][0].rstrip(), row[-1][1])] if row else row


def highlighted(line: Sequence[Span], search: str) -> Line:
    pattern = re.compile(f"({re.escape(search)})", re.IGNORECASE)
    return [
        (piece, "match" if number % 2 else role)
        for text, role in line
        for number, piece in enumerate(pattern.split(text))
    ]


def styled(texts: Iterable[str], role: Role = "") -> Line:
    return [(text, role) for text in texts]


def joined(parts: Iterable[Span], separator: str = ", ") -> Line:
    line: Line = []
    for part in parts:
        line += [(separator, "dim"), part] if line else [part]
    return line


class Column(NamedTuple):
    title: str
    width: int
    right: bool = False


def table_row(columns: Sequence[Column], cells: Sequence[Line], gap: int = 2) -> Line:
    """A last column of width 0 takes whatever it needs."""
    line: Line = []
    for column, cell in zip(columns, cells, strict=True):
        line += [*(fit(cell, column.width, column.right) if column.width else cell), (" " * gap, "")]
    return line[:-1]


def table_header(columns: Sequence[Column], gap: int = 2) -> Line:
    return table_row(columns, [[(column.title, "dim")] for column in columns], gap)


def aligned(titles: Sequence[str], rows: Sequence[Sequence[Line]], widest: int = 60) -> list[Line]:
    """A small table sized to its contents, header first. A title that starts with > is set to the right."""
    widths = [
        min(widest, max([len(title.lstrip(">")), *(width_of(row[n]) for row in rows)]))
        for n, title in enumerate(titles)
    ]
    columns = [
        Column(title.lstrip(">"), width, title.startswith(">")) for title, width in zip(titles, widths, strict=True)
    ]
    if not columns[-1].right:
        columns[-1] = Column(columns[-1].title, 0)
    return [table_header(columns), *(table_row(columns, row) for row in rows)]
