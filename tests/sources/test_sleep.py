"""A machine that has slept has lost its connections, and one that was only busy has not."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from ktop.sources import cluster


@pytest.mark.parametrize(
    ("seconds", "cpu_seconds", "is_asleep"), [(2, 0, False), (20, 0, True), (40, 15, False), (600, 15, True)]
)
async def test_a_long_pause_is_sleep_unless_work_explains_it(monkeypatch, seconds, cpu_seconds, is_asleep):
    clock = SimpleNamespace(time=lambda: 0, process_time=lambda: 0)
    reasons = []

    async def pass_the_time_once(_):
        if clock.time():
            raise asyncio.CancelledError
        clock.time, clock.process_time = lambda: seconds, lambda: cpu_seconds

    async def interrupt(reason, since):
        reasons.append(reason)

    monkeypatch.setattr(cluster, "time", clock)
    monkeypatch.setattr(cluster, "asyncio", SimpleNamespace(sleep=pass_the_time_once))
    watched = SimpleNamespace(connection=SimpleNamespace(now=lambda: 0), _interrupt=interrupt)
    with contextlib.suppress(asyncio.CancelledError):
        await cluster.Cluster._notice_sleep(watched)
    assert reasons == ["this machine was asleep"] * is_asleep
