"""What a pane or page shows: rows that are drawn only when they are visible."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ktop.monitor.answers import NO_ANSWERS, Answers
from ktop.monitor.picture import Picture
from ktop.report.lens import Lens, Selection
from ktop.report.text import Line, Role, Span, aligned, wrap


class Link(NamedTuple):
    """What a row stands for, and so where Enter goes."""

    view: str
    id: Hashable = None
    serial: int = 0
    """Tells apart rows that lead to the same place."""


@dataclass(frozen=True)
class Sheet:
    title: str = ""
    links: Sequence[Link | None] = ()
    """One for each row."""
    draw: Callable[[int], Line] = lambda index: []
    header: Line | None = None
    note: str = ""
    start: Link | None = None
    """Where the cursor begins."""
    newest_first: bool = False
    """A cursor on the first row stays there as rows arrive."""
    unfolded: Callable[[], "Sheet"] | None = None
    """Makes it with nothing folded away, which is what a search must look through."""
    fitted: Callable[[int], "Sheet"] | None = None
    """Makes it for a pane of so many rows, with what matters most in sight."""
    facts: Sequence[Span] = ()
    """They stand after the title, as far as there is room."""
    lead: int = 0
    """How many rows at its top are the answer, which even a small pane shows whole."""

    def lines(self) -> list[Line]:
        return [self.draw(index) for index in range(len(self.links))]


class Scene(NamedTuple):
    picture: Picture
    selection: Selection
    now: float
    width: int
    answers: Answers = NO_ANSWERS
    cluster_flags: Sequence[str] = ()
    """Those that make a kubectl line reach the cluster that is shown."""

    @property
    def lens(self) -> Lens:
        return self.selection.lens

    @property
    def sees_jobs(self) -> bool:
        """Whether a count of jobs means anything."""
        return self.picture.has_jobs and (bool(self.selection.in_scope) or self.picture.reads_jobs(self.lens.namespace))


@dataclass
class Page:
    """Builds a sheet from the top down."""

    width: int
    _rows: list[Line | Callable[[], Line]] = field(default_factory=list)
    _links: list[Link | None] = field(default_factory=list)
    _lead: int = 0

    def row(self, line: Line | Callable[[], Line], link: Link | None = None) -> None:
        """A row that is given as a function is drawn only when it is visible."""
        self._rows.append(line)
        self._links.append(link)

    def paragraph(self, line: Line, link: Link | None = None, indent: int = 0) -> None:
        first, *rest = wrap(line, self.width, indent)
        self.row(first, link)
        for row in rest:
            self.row(row)

    def say(self, text: str, role: Role = "") -> None:
        """An empty text adds no row."""
        if text:
            self.paragraph([(text, role)])

    def end_lead(self) -> None:
        self._lead = len(self._rows)

    def heading(self, text: str) -> None:
        if self._rows:
            self.row([])
        self.row([(text, "strong")])

    def table(self, titles: Sequence[str], rows: Sequence[Sequence[Line]], links: Iterable[Link | None] = ()) -> None:
        header, *lines = aligned(titles, rows, widest=max(12, self.width // 2))
        if any(titles):
            self.row(header)
        targets = iter(links)
        for line in lines:
            self.row(line, next(targets, None))

    def sheet(self, title: str, start: Link | None = None, note: str = "", facts: Sequence[Span] = ()) -> Sheet:
        def draw(index: int) -> Line:
            row = self._rows[index]
            return row() if callable(row) else row

        return Sheet(title, self._links, draw, note=note, start=start, facts=facts, lead=self._lead)


def notice(title: str, text: str, width: int) -> Sheet:
    page = Page(width)
    page.say(text, "dim")
    return page.sheet(title)
