"""What ktop holds after days. These count objects; benchmarks/soak.py measures the process."""

import contextlib
import gc
import tracemalloc
import weakref

import pytest

from ktop.cli.arguments import parse
from ktop.cli.common import picture_once, scene_for, session_for
from ktop.kube.refusal import parse_refusal
from ktop.kube.shape import Shape
from ktop.monitor import history
from ktop.monitor.learning import past_runs
from ktop.report.job_table import job_table
from ktop.report.pages.index import page
from ktop.report.queue_table import queue_table
from ktop.report.sheet import Link
from tests.conftest import DATA
from tests.lab import manifests as m
from tests.lab.world import World
from tests.rules.test_kueue import kueue


@contextlib.contextmanager
def without_the_collector():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def draw_everything(scene):
    picture = scene.picture
    links = [Link(view) for view in ("nodes", "problems", "activity", "access")]
    links += [Link("job", uid) for uid in picture.jobs]
    links += [Link(view, key) for key in picture.queues for view in ("queue", "history")]
    for sheet in (job_table(scene, None), queue_table(scene), *(page(scene, link) for link in links)):
        sheet.lines()


@pytest.mark.parametrize("snapshot", sorted(DATA.glob("cases/*/snapshot.json.gz")), ids=lambda path: path.parent.name)
def test_an_old_picture_and_its_cluster_go_without_the_collector(snapshot):
    """The collector counts objects, not bytes: one small cycle could pin a whole picture, ten times a second."""
    args, gone = parse(["-f", str(snapshot)]), []
    with without_the_collector():
        for _ in range(3):  # the last two stay cached
            session = session_for(args)
            picture = picture_once(session)
            draw_everything(scene_for(args, picture))
            gone = gone or [weakref.ref(picture), weakref.ref(session.monitor.store)]
        assert [reference() for reference in gone] == [None, None]


def test_refusals_that_differ_only_in_the_pod_share_one_reading():
    first, second = (
        parse_refusal(f'pods "{pod}" is forbidden: exceeded quota: q, requested: cpu=1, used: cpu=5, limited: cpu=5')
        for pod in ("run-x7kqp", "run-b2zzt")
    )
    assert first is second and first.quota == "q"


def test_the_shapes_of_deleted_jobs_do_not_pile_up():
    world = World()

    def shapes_after(sizes):
        for size in sizes:
            job = world.add(m.job("x", "run", {"memory": size}))
            world.picture(estimates=False)
            world.remove(job)
        gc.collect()
        return sum(isinstance(o, Shape) for o in gc.get_objects())

    assert shapes_after(range(1, 501)) >= shapes_after(range(501, 1001))


def test_a_week_of_changes_leaves_memory_flat(monkeypatch):
    # Smaller bounds, so that a test's worth of jobs fills them within the first days.
    monkeypatch.setattr(history, "MAX_ACTIVITY", 200)
    monkeypatch.setattr(past_runs, "MAX_ONE_OFFS", 50)
    monkeypatch.setattr(past_runs, "KEPT_OF_A_WIDER_GROUP", 50)
    world = kueue(m.cluster_queue("x", {"a": {"cpu": 4}}))

    def days(count):
        for _ in range(count * 72):
            name = f"run{world.now}x"
            job = world.admit(m.job("x", name, {"cpu": 1}), "x", "a")
            world.picture()
            world.now += 600
            world.finish(job)
            world.picture()
            world.remove(job, *world.children(job))
            world.now += 600
        for cache in (o for o in gc.get_objects() if type(o).__name__ == "_lru_cache_wrapper"):
            if cache.cache_parameters()["maxsize"]:
                cache.cache_clear()  # bounded by its own size
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = days(2), days(5)
    finally:
        tracemalloc.stop()
    assert late - early < 60_000
    assert len(next(iter(world.picture().history.values())).samples) < 400


def test_the_repr_of_a_picture_does_not_spell_out_the_cluster():
    assert "train" not in repr(World(m.job("ml", "train")).picture())
