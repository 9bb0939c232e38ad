"""The monitor waits for a key to be answered, and never for a screen that has stalled."""

import threading

import pytest

from ktop.monitor import right_of_way
from tests.lab import manifests as m
from tests.lab.world import World


@pytest.fixture(autouse=True)
def released():
    yield
    right_of_way.release()


def test_a_change_waits_until_the_screen_is_done(monkeypatch):
    monkeypatch.setattr(right_of_way, "_LONGEST_CLAIM_SECONDS", 60)
    world = World()
    adding = threading.Thread(target=world.add, args=(m.job("ml", "train"),))
    right_of_way.claim()
    adding.start()
    adding.join(0.2)
    assert adding.is_alive()
    right_of_way.release()
    adding.join()
    assert len(world.picture().jobs) == 1


def test_a_claim_that_is_never_released_runs_out():
    world = World()
    right_of_way.claim()
    world.add(m.job("ml", "train"))
    assert len(world.picture().jobs) == 1
