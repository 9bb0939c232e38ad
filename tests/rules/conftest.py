import pytest

from ktop.systems.kueue.messages import parse_message


@pytest.fixture(autouse=True)
def no_remembered_messages():
    """mutmut forks each mutant from a process that has run the tests, and a warm cache would hide the mutant."""
    parse_message.cache_clear()
