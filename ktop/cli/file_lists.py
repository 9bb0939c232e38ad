"""Reads `-f a.json b.json`, which is what the shell makes of `-f *.json`."""

import os

_FLAGS = ("-f", "--filename")
_DUMP_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".gz")


def _could_be_input(word: str, only_dumps: bool) -> bool:
    if word.startswith("-"):
        return False
    if only_dumps:
        return word.endswith(_DUMP_SUFFIXES) and os.path.isfile(word)
    return os.path.exists(word)


def with_a_flag_for_each_file(words: list[str], most: int, only_dumps: bool = False) -> list[str]:
    """Puts `-f` before the existing files that follow `-f FILE`, but before no more than `most` of them."""
    result: list[str] = []
    follows_a_file = False
    for word in words:
        if follows_a_file and most > 0 and _could_be_input(word, only_dumps):
            result.append("-f")
            most -= 1
        is_the_flags_value = bool(result) and result[-1] in _FLAGS
        has_its_value_attached = word not in _FLAGS and word.startswith(("-f", "--filename="))
        follows_a_file = is_the_flags_value or has_its_value_attached
        result.append(word)
    return result
