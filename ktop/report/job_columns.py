"""Which columns a table of jobs has. On the screen, the others give way to WHY."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ktop.model.priority import priority_of
from ktop.monitor.picture import JobView
from ktop.report import units
from ktop.report.lens import Fold
from ktop.report.outlook import asks
from ktop.report.text import Column

Row = JobView | Fold
_ROOMY_WIDTH = 100
_NARROWEST_WITH_WHY = 50
_NARROWEST_WHY = 12
_MARK_WIDTH = 2
_SHORT_NAME = 17
_ESSENTIAL = ("#", "NAMESPACE", "ASKS", "USER")
_ROWS_MEASURED = 1000
"""Wording every cell of a longer list would be slow, so its columns get widths that suit nearly all."""
_ORDER = ("#", "NAMESPACE", "JOB", "KIND", "QUEUE", "USER", "PRI", "ASKS", "BUSY", "USING", "FOR", "OUTLOOK", "WHY")


class Format(NamedTuple):
    """All that the columns depend on, apart from the rows."""

    width: int
    is_wide: bool
    """The user has asked for more columns."""
    lists_all_queues: bool
    has_metrics: bool
    has_gpu_use: bool
    has_marks: bool
    sorts_by_priority: bool
    on_screen: bool
    """Only the screen cuts what is long. Printed output keeps every name whole."""

    @property
    def is_roomy(self) -> bool:
        return self.width >= _ROOMY_WIDTH

    @property
    def gap(self) -> int:
        return 2 if self.is_roomy else 1


def position_of(view: JobView) -> str:
    return str(view.position) if view.position else ""


def priority_in_brief(view: JobView) -> str:
    if view.job.outcome:
        return ""
    value = priority_of(view.job).value
    return "?" if value is None else units.short(value)


def queue_name(view: JobView) -> str:
    return view.queue.title if view.queue else ""


def asks_in_brief(view: JobView, form: Format) -> str:
    return asks(view.job) if form.is_roomy else asks(view.job).replace(" × ", "×")


def member_count(fold: Fold) -> str:
    return f" ×{len(fold.views)}"


def columns_for(rows: Sequence[Row], form: Format) -> list[Column]:
    sizer = _Sizer(rows, form)
    columns = _on_screen(sizer, form) if form.on_screen else _in_print(sizer, form)
    return sorted(columns, key=lambda column: _ORDER.index(column.title))


class _Sizer:
    def __init__(self, rows: Sequence[Row], form: Format) -> None:
        self.views = [row.views[0] if isinstance(row, Fold) else row for row in rows]
        self._rows = rows
        self._form = form

    def sized(self, title: str, texts: Iterable[str], most: int, right: bool = False) -> Column:
        needed = max(map(len, {title, *texts}))
        return Column(title, min(needed, most) if self._form.on_screen else needed, right)

    @cached_property
    def namespaces(self) -> set[str]:
        return {view.job.namespace for view in self.views}

    @cached_property
    def users(self) -> set[str]:
        return {view.job.user for view in self.views}

    @cached_property
    def priorities(self) -> set[str]:
        return set(map(priority_in_brief, self.views[:_ROWS_MEASURED] if self._form.on_screen else self.views))

    @cached_property
    def queues(self) -> set[str]:
        return {key.title if key else "" for key in {view.queue for view in self.views}}

    @cached_property
    def last_position(self) -> int:
        return max(view.position or 0 for view in self.views)

    @cached_property
    def has_namesakes(self) -> bool:
        """Some rows differ in nothing but their namespace."""
        owners = {(view.job.name, view.job.user, view.job.namespace) for view in self.views[:_ROWS_MEASURED]}
        return len({(name, user) for name, user, _ in owners}) < len(owners)

    @cached_property
    def has_waiters(self) -> bool:
        return any(view.finding for view in self.views)

    @property
    def priorities_differ(self) -> bool:
        return len(self.priorities - {"", "?"}) > 1

    def job(self) -> Column:
        widths = sorted(map(_name_width, self._rows))
        needed = max(8, widths[-1])
        if self._form.on_screen and not self._form.is_roomy:  # A few long names are not worth the room in every row.
            needed = min(needed, max(_SHORT_NAME, widths[len(widths) * 3 // 4] + 1))
        if self._form.has_marks:
            needed += _MARK_WIDTH
        most = max(14, self._form.width // 4)
        return Column("JOB", min(needed, most) if self._form.on_screen else needed)

    def position(self) -> Column:
        return self.sized("#", [str(self.last_position)], most=6, right=True)

    def namespace(self) -> Column:
        return self.sized("NAMESPACE", self.namespaces, most=18 if self._form.is_roomy else 11)

    def kind(self) -> Column:
        return self.sized("KIND", (view.job.ref.kind for view in self.views), most=12)

    def user(self) -> Column:
        return self.sized("USER", self.users, most=12 if self._form.is_roomy else 7)

    def priority(self) -> Column:
        unmeasured = ["-10000"] if self._form.on_screen and len(self.views) > _ROWS_MEASURED else []
        return self.sized("PRI", [*self.priorities, *unmeasured], most=6, right=True)

    def queue_and_position(self) -> Column:
        name = self.sized("QUEUE", self.queues, most=18 if self._form.is_roomy else 10)
        return name._replace(width=name.width + (len(f" #{self.last_position}") if self.last_position else 0))

    def asks(self) -> Column:
        texts = [asks_in_brief(view, self._form) for view in self.views[:_ROWS_MEASURED]]
        if len(self.views) > _ROWS_MEASURED:
            texts.append("128 × 16 CPU" if self._form.is_roomy else "64×16 CPU")
        return self.sized("ASKS", texts, most=14 if self._form.is_roomy else 11, right=True)


def _name_width(row: Row) -> int:
    if isinstance(row, Fold):
        return _MARK_WIDTH + len(row.family.name + member_count(row))
    return len(row.job.name)


def _on_screen(sizer: _Sizer, form: Format) -> list[Column]:
    columns = [sizer.job(), Column("OUTLOOK", 12 if form.is_roomy else 11)]
    if form.sorts_by_priority:
        columns.append(sizer.priority())
    if form.width < _NARROWEST_WITH_WHY:
        return [*columns, Column("FOR", 4, right=True)]
    for_why = form.width - sum(column.width + form.gap for column in columns)
    for column in _most_useful_first(sizer, form):
        if for_why - column.width - form.gap < _least_for_why(form, column, has_waiters=sizer.has_waiters):
            break
        for_why -= column.width + form.gap
        columns.append(column)
    # It may run into the margin.
    return [*columns, Column("WHY", for_why + 1)] if for_why >= _NARROWEST_WHY else columns


def _least_for_why(form: Format, beside: Column, has_waiters: bool) -> int:
    if form.is_wide:
        return 0
    is_essential = beside.title in _ESSENTIAL or (beside.title == "QUEUE" and form.is_roomy)
    if is_essential or not has_waiters:
        return 26
    return max(34, min(52, form.width * 3 // 10))


def _most_useful_first(sizer: _Sizer, form: Format) -> Iterator[Column]:
    # A position means nothing without its queue, so among several queues it stands beside that.
    has_several_queues = len(sizer.queues - {""}) > 1
    if sizer.last_position and not has_several_queues:
        yield sizer.position()
    if sizer.has_namesakes:
        yield sizer.namespace()
    yield sizer.asks()
    if any(sizer.users):
        yield sizer.user()
    yield Column("FOR", 4, right=True)
    if has_several_queues or (form.is_wide and form.lists_all_queues):
        yield sizer.queue_and_position()
    if not sizer.has_namesakes and _wants_namespaces(sizer, form, has_several_queues):
        yield sizer.namespace()
    if form.has_gpu_use:
        yield Column("BUSY", 4, right=True)
    if not form.sorts_by_priority and (form.is_wide or sizer.priorities_differ):
        yield sizer.priority()
    if form.is_wide:
        yield sizer.kind()
    if form.has_metrics:
        yield Column("USING", 22, right=True)


def _wants_namespaces(sizer: _Sizer, form: Format, shows_queues: bool) -> bool:
    if len(sizer.namespaces) < 2:
        return False
    if form.is_wide or not shows_queues:
        return True
    # Many clusters name a team's queue as they name its namespace.
    pairs = {(view.queue, view.job.namespace) for view in sizer.views}
    return any(queue and namespace not in (queue.name, queue.namespace) for queue, namespace in pairs)


def _in_print(sizer: _Sizer, form: Format) -> Iterator[Column]:
    """Printed output has room for every column, and a script may rest on their order."""
    yield from (sizer.position(), sizer.job(), Column("ASKS", 14, right=True), Column("FOR", 4, right=True))
    yield from (Column("OUTLOOK", 12), Column("WHY", 0))
    if len(sizer.namespaces) > 1:
        yield sizer.namespace()
    if form.is_wide:
        yield sizer.kind()
    if form.is_wide and form.lists_all_queues:
        yield sizer.sized("QUEUE", sizer.queues, most=16)
    if any(sizer.users):
        yield sizer.user()
    if form.is_wide or form.sorts_by_priority or sizer.priorities_differ:
        yield sizer.priority()
    if form.has_gpu_use:
        yield Column("BUSY", 4, right=True)
    if form.has_metrics:
        yield Column("USING", 22, right=True)
