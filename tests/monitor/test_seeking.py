"""A seek starts from a checkpoint, and must end in the state that reading from the start does."""

import gc
import gzip
import itertools
import math
import threading
from collections import deque
from enum import Enum
from random import Random
from types import FunctionType, ModuleType

import pytest

from ktop.cli.arguments import parse
from ktop.cli.common import session_for
from ktop.monitor import checkpoints
from ktop.monitor.monitor import Monitor
from ktop.monitor.saved_state import UNCHANGING, SavedState
from ktop.monitor.setup import Setup
from ktop.monitor.subscriber import Subscriber
from ktop.sources.files import Files
from tests.conftest import DATA
from tests.lab import manifests as m
from tests.lab.gpu_use import gpu_source, pod_gpus
from tests.lab.screen import screen
from tests.lab.tapes import at, pod, saved, tape, text_of
from tests.lab.world import SETUP, START

END = 1500
GPUS = 3


def life_of_a_pod(name, created, started, ended, phase, busy):
    def in_phase(phase):
        found = pod(name, phase=phase)
        found["metadata"]["creationTimestamp"] = at(created)
        ran = {"startedAt": at(started)}
        state = {"running": ran} if phase == "Running" else {"terminated": ran | {"finishedAt": at(ended)}}
        found["status"] = {"phase": phase, "containerStatuses": [{"name": "m", "state": state}]}
        return found

    waiting = in_phase("Pending") | {"status": {"phase": "Pending"}}
    del waiting["spec"]["nodeName"]
    return [
        (created, "ADDED", waiting),
        (started, "MODIFIED", in_phase("Running")),
        (started + 5, "ADDED", pod_gpus(waiting, busy)),
        (ended, "MODIFIED", in_phase(phase)),
        (ended, "DELETED", pod_gpus(waiting)),
        (ended + 60, "DELETED", waiting),
    ]


def busy_cluster(seed):
    """More pods come than a node has GPUs for, in two families, and some of them fail."""
    random = Random(seed)
    quota = m.quota("ml", {"gpu": 100})
    events = [(0, "ADDED", each) for each in (m.node("n", {"gpu": GPUS}), quota, gpu_source())]
    free_at, created = [0] * GPUS, 5
    for number in range(30):
        created += random.randint(0, 60)
        started = max(created + 1, free_at.pop(0))
        ended = started + random.randint(60, 180)
        free_at = sorted([*free_at, ended])
        name, phase = f"{random.choice(['train', 'eval'])}-{number}", random.choice(["Succeeded"] * 4 + ["Failed"])
        events += life_of_a_pod(name, created, started, ended, phase, busy=random.random())
    return sorted(events, key=lambda event: event[0])


def recorded(events, start, end):
    """As a recorder writes it that begins by listing what there is."""
    present = {}
    for _, type, body in (event for event in events if event[0] <= start):
        present[body["kind"], body["metadata"]["name"]] = None if type == "DELETED" else body
    listed = [(start, "ADDED", body) for body in present.values() if body]
    changes = [event for event in events if start < event[0] <= end]
    return tape(start, end, *listed, *changes, kinds=("pods", "nodes", "resourcequotas"))


def plain(events):
    return [text_of(recorded(events, 0, END)).encode()]


def gzipped(events):
    lines = recorded(events, 0, END)
    return [gzip.compress(text_of(lines[:150]).encode()) + gzip.compress(text_of(lines[150:]).encode())]


def overlapping_and_apart(events):
    return [text_of(recorded(events, *period)).encode() for period in ((0, 500), (300, 800), (1000, END))]


def damaged_with_a_wrong_clock(events):
    lines = recorded(events, 0, END)
    lines[60] = lines[60] | {"time": at(-3600)}
    return [text_of(lines[:120]).encode() + b'{"time": "2026\0\0\0' + text_of(lines[120:]).encode()]


def bare_watch_events(events):
    lines = [line for line in recorded(events, 0, END) if "object" in line]
    are_pods = [[line for line in lines if (line["object"]["kind"] == "Pod") == wanted] for wanted in (True, False)]
    return [text_of(part).encode() for part in are_pods]


FORMS = [plain, gzipped, overlapping_and_apart, damaged_with_a_wrong_clock, bare_watch_events]


def files_of(folder, form, seed=1):
    paths = []
    for number, content in enumerate(form(busy_cluster(seed))):
        paths.append(folder / f"{number}.jsonl")
        paths[-1].write_bytes(content)
    return [str(path) for path in paths]


def opened(paths, seconds):
    session = session_for(parse(["--at", at(seconds), "-f", *paths]), for_the_screen=True)
    session.cue()
    return session


@pytest.fixture
def many_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "_FEWEST_MOMENTS_APART", 10)
    monkeypatch.setattr(checkpoints, "_REFERENCES_SAVED_PER_MOMENT", 10**9)


def differences(ours, theirs, path, seen):
    """Goes through all attributes, so that it covers whatever is added to the monitor."""
    if ours is theirs or (id(ours), id(theirs)) in seen:
        return
    seen[id(ours), id(theirs)] = ours, theirs
    # Revisions never repeat, and the estimates show whether the schedulers are the same.
    if path.endswith(("revision", ".new_scheduler")) or callable(ours) or isinstance(ours, Setup):
        return
    if isinstance(ours, itertools.count):
        ours, theirs = repr(ours), repr(theirs)
    if hasattr(ours, "_asdict") and type(ours) is type(theirs):
        ours, theirs = ours._asdict(), theirs._asdict()
    elif isinstance(ours, list | tuple | deque) and isinstance(theirs, list | tuple | deque):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    elif hasattr(ours, "__dict__") and not isinstance(ours, dict) and type(ours) is type(theirs):
        ours, theirs = vars(ours), vars(theirs)
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        for key in ours:
            yield from differences(ours[key], theirs[key], f"{path}.{key}", seen)
    elif ours != theirs:
        yield path


def state_of(session):
    return {"clock": session.now(), "picture": session.picture, "monitor": session.monitor}


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_a_seek_ends_in_the_state_of_reading_from_the_start(tmp_path, many_checkpoints, monkeypatch, seed, form):
    paths, random = files_of(tmp_path, form, seed), Random(seed)
    session, pictures = opened(paths, END), []
    monkeypatch.setattr(checkpoints, "_FEWEST_MOMENTS_APART", math.inf)
    for earliest in (1050, 200, 550):
        seconds = random.randint(earliest, earliest + 200)
        session.seek(START + seconds)
        assert list(differences(state_of(session), state_of(opened(paths, seconds)), "", {})) == []
        pictures.append(session.picture)
        # What is played, judged and estimated for the screen must leave no mark on the next seek.
        session.play_to(session.now() + 45)
        session.control("step")
    for field in ("jobs", "activity", "history", "estimates", "gpu_use"):
        assert any(getattr(picture, field) for picture in pictures), f"no picture had {field} to compare"


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_of_the_cursor_goes_on_with_the_next_moment(tmp_path, form):
    timeline = Files(files_of(tmp_path, form), SETUP.decoder).timeline
    cursor, moments, copies = timeline.new_cursor(), [], {}
    for moment in timeline.moments(cursor):
        moments.append(moment)
        if cursor.can_resume:
            copies[len(moments)] = SavedState(cursor)
    assert len(copies) > 0.9 * len(moments)
    for read, copy in copies.items():
        assert list(itertools.islice(timeline.moments(copy.restored()), 3)) == moments[read : read + 3]


@pytest.fixture
def applied(monkeypatch):
    """The monitors that have been given a moment, once for each."""
    monitors, apply = [], Monitor.apply
    monkeypatch.setattr(Monitor, "apply", lambda self, changes: (monitors.append(self), apply(self, changes)))
    return monitors


@pytest.mark.parametrize("has_played", [False, True], ids=["opened at the end", "played to the end"])
def test_a_step_back_reads_only_from_the_last_checkpoint(tmp_path, many_checkpoints, applied, has_played):
    session = opened(files_of(tmp_path, plain), 0 if has_played else END)
    while session.now() < session.end:
        session.play_to(session.now() + 100)
    applied.clear()
    session.seek(START + 1000)
    assert len(applied) <= 15


def test_checkpoints_are_thinned_to_stay_within_their_memory(tmp_path, many_checkpoints, applied, monkeypatch):
    paths = files_of(tmp_path, plain)
    unbounded = opened(paths, END)._checkpoints.references
    whole_recording = len(applied)
    monkeypatch.setattr(checkpoints, "MOST_REFERENCES", unbounded // 3)
    session = opened(paths, END)
    assert 0 < session._checkpoints.references <= unbounded // 3
    applied.clear()
    session.seek(START + 1000)
    assert len(applied) < whole_recording / 3


def test_state_that_cannot_be_saved_only_makes_a_seek_slower(tmp_path, many_checkpoints, monkeypatch):
    class Locked(Subscriber):
        def __init__(self):
            self.lock = threading.Lock()

    paths, new_subscribers = files_of(tmp_path, plain), Setup.new_subscribers
    expected = opened(paths, 700).picture
    monkeypatch.setattr(Setup, "new_subscribers", lambda *given: [*new_subscribers(*given), Locked()])
    session = opened(paths, END)
    session.seek(START + 700)
    assert not session._checkpoints.references
    assert list(differences(session.picture, expected, "", {})) == []


def changeable_parts(root):
    """By id, all that it leads to, short of what is declared never to change."""
    found, pending = {}, [root]
    while pending:
        value = pending.pop()
        if id(value) in found or isinstance(value, (*UNCHANGING, ModuleType)):
            continue
        found[id(value)] = value
        if isinstance(value, FunctionType):
            pending += [value.__closure__, value.__defaults__]
        else:
            pending += gc.get_referents(value)

    def can_change(value):
        is_ours = type(value).__module__.startswith("ktop") and not isinstance(value, tuple | Enum)
        return is_ours or isinstance(value, dict | list | set | deque)

    return {key: value for key, value in found.items() if can_change(value)}


@pytest.mark.parametrize("source", [["--demo"], ["-f", str(DATA / "lab" / "evictions.json.gz")]], ids=["demo", "lab"])
def test_a_restored_monitor_shares_nothing_that_can_change(source):
    """This fails when a monitor, a subscriber or a scheduler is given state that a checkpoint cannot hold."""
    session = session_for(parse(source), for_the_screen=True)
    session.cue()
    original = session.monitor
    copy = SavedState(original).restored()
    ours, theirs = changeable_parts(original), changeable_parts(copy)
    assert id(original.store) in ours and id(copy.store) in theirs
    assert [ours[key] for key in ours.keys() & theirs.keys()] == []
    later = session.now() + 60
    assert list(differences(copy.snapshot(later), original.snapshot(later), "", {})) == []


def test_the_clock_stays_with_the_picture_while_a_seek_is_under_way(tmp_path, monkeypatch):
    session, shown = opened(files_of(tmp_path, plain), 1200), set()

    def after_a_look(work):
        def look_and_work(*arguments):
            shown.add((session.now(), session.picture.time))
            return work(*arguments)

        return look_and_work

    monkeypatch.setattr(Monitor, "apply", after_a_look(Monitor.apply))
    monkeypatch.setattr(Monitor, "picture", after_a_look(Monitor.picture))
    session.control("back")
    assert shown == {(START + 1200, START + 1200)}
    assert session.now() == session.picture.time == START + 1140


async def test_a_replay_that_is_opened_at_a_time_waits_there_and_can_play_on(tmp_path):
    lines = tape(0, 600, (10, "ADDED", pod("early")), (400, "ADDED", pod("late")))
    async with screen(*saved(tmp_path, lines), "--at", at(300)) as ui:
        assert "early" in await ui.see("paused") and "late" not in ui.text
        assert ui.app.backend.now() == START + 300
        await ui.press(*["plus"] * 8, "space")
        await ui.see("ended")
        await ui.see("late")
