"""A large cluster's rows are sorted on another thread."""

import threading

import pytest

from ktop.report import panes
from tests.commands.test_commands import recording
from tests.lab import manifests as m
from tests.lab.screen import eventually, screen
from tests.lab.world import World


@pytest.mark.parametrize(("keys", "expected"), [("j", {"first", "second", "late"}), ("/late", {"late"})])
async def test_keys_work_meanwhile_and_what_they_did_is_kept(tmp_path, monkeypatch, keys, expected):
    world, names = World(), ("first", "second", "late")
    jobs = [world.add(m.job("x", name)) for name in names]
    path = recording(tmp_path / "r", (0, "ADDED", jobs[0]), (0, "ADDED", jobs[1]), (30, "ADDED", jobs[2]))
    begun, may_finish, prepare = threading.Event(), threading.Event(), panes.prepare

    def slowly(*arguments):
        begun.set()
        assert may_finish.wait(30)
        prepare(*arguments)

    def listed():
        return {name for name in names if ui.line(f"{name}   ")}

    async with screen("-f", path) as ui:
        monkeypatch.setattr("ktop.ui.feed.MANY_JOBS", 1)
        monkeypatch.setattr(panes, "prepare", slowly)
        await ui.app.backend.play("step")
        await eventually(begun.is_set)
        before = ui.text
        await ui.pilot.press(*keys)
        await eventually(lambda: ui.text != before)
        assert "late" not in listed()
        may_finish.set()
        await eventually(lambda: listed() == expected, explain=lambda: ui.text)
