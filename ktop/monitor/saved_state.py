"""Saves an object with all that it leads to, so that it can be restored later, any number of times.

It follows references as pickle does, so a new subscriber or table in the monitor is saved without saying so. What never
changes is not copied, and is shared between the original and everything that is restored. The bytes never leave this
process.
"""

import io
import itertools
import pickle
import sys
from functools import _lru_cache_wrapper, cache, lru_cache
from types import CellType, CodeType, FunctionType, NoneType
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from ktop.kube.kind import Kind
from ktop.kube.meta import Record, Wire
from ktop.kube.shape import Shape
from ktop.model.system import System
from ktop.monitor.setup import Setup
from ktop.sources.files import Files
from ktop.sources.recording_index import Recording

T = TypeVar("T")
UNCHANGING = (str, bytes, type, CodeType, Record, Wire, Kind, Shape, System, Setup, Files, Recording)
"""A type that is compared by identity, and that records or constants refer to, must be listed here."""
_SCALARS = frozenset({int, float, bool, NoneType})


class CannotSaveError(Exception):
    """Something in the state, such as a generator or an open file, cannot be copied."""


class SavedState(Generic[T]):
    def __init__(self, original: T) -> None:
        stream = io.BytesIO()
        saver = _Saver(stream)
        try:
            saver.dump(original)
        except (pickle.PicklingError, TypeError, RecursionError) as error:
            raise CannotSaveError(str(error)) from error
        self._copied = stream.getvalue()
        self._shared = saver.shared
        self.size = saver.references
        """How many references it holds, which both its memory and the time to save it go by."""

    def restored(self) -> T:
        restored: T = _Loader(io.BytesIO(self._copied), self._shared).load()
        return restored


@cache
def _is_unchanging(of_type: type) -> bool:
    # A bare object is a marker, which means something only by being itself.
    return of_type is object or of_type in _SCALARS or issubclass(of_type, UNCHANGING)


def _never_changes(value: Any) -> bool:
    of_type: type = type(value)
    if _is_unchanging(of_type):
        return True
    if isinstance(value, tuple):
        return all(map(_never_changes, value))
    return of_type is FunctionType and not value.__closure__


class _Saver(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.shared: list[object] = []
        self.references = 0

    def persistent_id(self, value: Any) -> int | None:
        self.references += 1
        if type(value) in _SCALARS or not _never_changes(value):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: Any) -> Any:
        """How to make again what pickle refuses, or would leave tied to the original."""
        if isinstance(value, FunctionType):
            return _closure, (value.__code__, value.__globals__["__name__"], value.__defaults__, value.__closure__)
        if isinstance(value, CellType):
            # It is filled after it is made, since a closure may lead back to itself.
            return CellType, (), [value.cell_contents], None, None, _fill_cell
        if isinstance(value, _lru_cache_wrapper):
            return _empty_cache, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, WeakKeyDictionary | WeakValueDictionary):
            return type(value), (), None, None, iter(list(value.items()))
        if isinstance(value, itertools.count):
            # Python 3.14 no longer pickles a counter, and only its repr tells how far it has come.
            return itertools.count, tuple(map(int, repr(value).removeprefix("count(").removesuffix(")").split(",")))
        return NotImplemented


class _Loader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, shared: list[object]) -> None:
        super().__init__(stream)
        self._shared = shared

    def persistent_load(self, index: int) -> object:
        return self._shared[index]


def _closure(
    code: CodeType, module: str, defaults: tuple[Any, ...] | None, cells: tuple[CellType, ...]
) -> FunctionType:
    return FunctionType(code, vars(sys.modules[module]), argdefs=defaults, closure=cells)


def _fill_cell(cell: CellType, contents: list[object]) -> None:
    [cell.cell_contents] = contents


def _empty_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
