"""Answers that outlast one judgement of a scope, so that the next need not work them out again."""

from typing import Any, NamedTuple


class _Table(NamedTuple):
    inputs: object
    answers: dict[Any, Any]


class Kept:
    """A verdict is the same with it as without it. An edit that touches EVERY_SCOPE empties it."""

    def __init__(self) -> None:
        self._tables: dict[str, _Table] = {}

    def table(self, name: str, inputs: object) -> dict[Any, Any]:
        """The table as the last judgement left it, or an empty one if `inputs` are no longer equal.

        An answer may rest only on its key, on `inputs`, and on objects whose edits touch EVERY_SCOPE.
        """
        table = self._tables.get(name)
        if table is None or table.inputs != inputs:
            table = self._tables[name] = _Table(inputs, {})
        return table.answers

    def drop_tables_larger_than(self, limit: int) -> None:
        """They would otherwise fill with answers about jobs that are long gone."""
        self._tables = {name: table for name, table in self._tables.items() if len(table.answers) <= limit}

    def fork(self) -> "Kept":
        """The two share each table for as long as its inputs are the same in both."""
        fork = Kept()
        fork._tables = dict(self._tables)
        return fork
