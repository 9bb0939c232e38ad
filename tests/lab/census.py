"""Counts the entries of every table that an object leads to, so that one which only grows can be named."""

import asyncio
import gc
import sys
from collections import Counter, deque
from functools import _lru_cache_wrapper
from types import FunctionType, ModuleType

import msgspec

_TABLES = (dict, list, set, frozenset, tuple, deque)
_NOT_STATE = (type, ModuleType, FunctionType, asyncio.AbstractEventLoop, str, bytes, int, float)


def census(*roots):
    """By the attribute through which each is first reached. The globals of ktop's modules are roots too."""
    _empty_the_bounded_caches()
    modules = [module for name, module in sys.modules.items() if name.startswith("ktop.")]
    pending = deque((root, "") for root in roots)
    for module in modules:
        pending += ((value, f"{module.__name__}.{name}") for name, value in vars(module).items() if name[:2] != "__")
    entries, seen = Counter(), {}
    while pending:
        value, place = pending.popleft()
        if id(value) in seen or isinstance(value, _NOT_STATE):
            continue
        seen[id(value)] = value
        if isinstance(value, _lru_cache_wrapper):
            entries[place] += value.cache_info().currsize
        elif isinstance(value, _TABLES):
            entries[place] += len(value)
            pending += ((each, place) for each in (*value, *(value.values() if isinstance(value, dict) else ())))
        elif isinstance(value, msgspec.Struct):
            pending += ((each, place) for each in msgspec.structs.astuple(value))
        elif type(value).__module__.startswith("ktop.") and hasattr(value, "__dict__"):
            pending += ((each, f"{type(value).__name__}.{name}") for name, each in vars(value).items())
        elif not type(value).__module__.startswith(("logging", "_pytest")):
            pending += ((each, place) for each in gc.get_referents(value))
    return entries


def _empty_the_bounded_caches():
    for each in gc.get_objects():
        if type(each) is _lru_cache_wrapper and each.cache_parameters()["maxsize"]:
            each.cache_clear()
    gc.collect()
