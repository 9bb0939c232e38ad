"""Once its bounds are reached, a session that is left open holds no more, however many jobs come and go."""

import gc

import pytest
from textual._styles_cache import StylesCache

from ktop.monitor import history
from ktop.monitor.learning import past_estimates, past_runs
from ktop.monitor.past import job_log, watching
from ktop.monitor.past.job_log import JobLog
from ktop.sources.history import trends
from ktop.sources.history.entries import JobQuery
from tests.lab import manifests as m
from tests.lab.census import census
from tests.lab.churn import CYCLE, Churn
from tests.lab.exporter import Exporter
from tests.lab.history import record, unreachable_server
from tests.lab.screen import screen
from tests.lab.world import START, World

# Every bound of a table that fills with time, made small enough for a test to reach.
BOUNDS = {
    history: {"MAX_ACTIVITY": 20, "_WAITS_KEPT": 3, "_THIN_EVERY": 1},
    trends: {"WEEK": 300},
    job_log: {"MOST_RECALLED": 10, "_FORGOTTEN_AT_ONCE": 0},
    watching: {"_SPANS_KEPT": 1},
    past_runs: {"MAX_ONE_OFFS": 10, "MAX_WIDER_GROUPS": 30, "KEPT_OF_A_WIDER_GROUP": 10},
    past_estimates: {"MAX_CLOSED": 1},
}


@pytest.fixture
def small_bounds(monkeypatch):
    for module, bounds in BOUNDS.items():
        for name, bound in bounds.items():
            monkeypatch.setattr(module, name, bound)


async def test_no_table_of_a_live_session_goes_on_growing(small_bounds, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with unreachable_server() as server, Exporter("big") as exporter:
        churn = Churn(tmp_path, server, exporter)
        session = churn.session
        await session.connect()
        session.keeper.begin_watching(is_narrowed=False)
        await churn.load()
        counts = []
        for cycles in (2, 1, 1):
            await churn.go_on(cycles * CYCLE)
            counts.append(census(session, churn.gpu_reader))
        session.close()
    # What two tables share counts for either, so a count wavers. A leak in even one system adds ten in each cycle.
    steady_growth = (counts[1] - counts[0]) & (counts[2] - counts[1])
    assert {place: growth for place, growth in steady_growth.items() if growth >= 5} == {}
    assert session.picture.gpu_use and session.picture.estimates and session.picture.past.is_cut
    assert session.recorder.objects and not session.archive.state.write_fault


def test_the_latest_ended_jobs_are_kept_and_so_are_the_latest_that_the_view_shows(small_bounds):
    monitor = World().monitor
    log = JobLog(monitor.store, monitor.graph, has_store=True)
    log.query = JobQuery(namespace="quiet")
    log.remember(record(f"new{n}", START + n) for n in range(15))
    log.remember(record(f"old{n}", START - 100 + n, "quiet") for n in range(12))
    log.remember(record(f"new{n}", START + n) for n in range(15, 40))
    kept = {each.name for each in log.added_to(monitor.picture(START)).past.ended.values()}
    assert kept == {f"old{n}" for n in range(2, 12)} | {f"new{n}" for n in range(30, 40)}


async def test_closed_pages_leave_nothing_that_they_painted(tmp_path):
    async def painted_after(ui, visits):
        for _ in range(visits):
            await ui.press("o", "escape")
        gc.collect()
        return sum(type(each) is StylesCache for each in gc.get_objects())

    world = World(m.node("big", {"cpu": 4}))
    world.run(m.job("ml", "train", {"cpu": 1}))
    async with screen("-f", world.dump(tmp_path / "dump.json")) as ui:
        assert await painted_after(ui, 1) >= await painted_after(ui, 2)
