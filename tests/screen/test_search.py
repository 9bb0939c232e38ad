"""What `/` takes: words, and the filters of k9s."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktop.report.filters import filters_in_words, queue_filter_in_words
from ktop.report.lens import Lens, Selection
from ktop.report.pages.index import label_finder
from ktop.report.reading import searched, text_sheet
from ktop.report.search import PLACEHOLDER, search_lines
from ktop.report.sheet import Link
from ktop.report.text import as_text
from tests.lab import manifests as m
from tests.lab.screen import screen
from tests.lab.tapes import at, pod, saved, tape
from tests.lab.world import World

LABELS = {
    "train-7": {"app": "train", "tier": "gold", "user": "ana"},
    "train-70": {"app": "train", "tier": "Tin", "user": "wei"},
    "pretrain-lr-0.1": {"app": "tune"},
    "pretrain-lr-001": {},
}
ALL = " ".join(LABELS)


@pytest.fixture(scope="module")
def world():
    world = World(m.node("big", {"cpu": 8}, {"pool": "a"}), m.node("small", {"cpu": 1}, {"pool": "b"}))
    for name, labels in LABELS.items():
        world.run(m.job("ml" if name.startswith("train") else "lab", name, labels=labels))
    for namespace in ("ml", "lab"):
        world.quota(namespace, {"pods": 9}, {"pods": 2})
    return world


def jobs(world, text):
    selection = Selection(world.picture(), Lens(text=text))
    return " ".join(sorted((view.job.name for view in selection.shown.values()), key=list(LABELS).index)), selection


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TRAIN wei running", "train-70"),
        ("ml/train", "train-7 train-70"),
        ("lr-0.1", "pretrain-lr-0.1"),
        ("-lr", "pretrain-lr-0.1 pretrain-lr-001"),
        ("^train", "train-7 train-70"),
        ("-7$", "train-7"),
        (r"^TRA.N-\d\S", "train-70"),
        ("ana|wei", "train-7 train-70"),
        ("!pre", "train-7 train-70"),
        ("^train !-7$", "train-70"),
        ("!ana|wei", "pretrain-lr-0.1 pretrain-lr-001"),
        ("-l app=train", "train-7 train-70"),
        ("-lapp=train,tier=Tin", "train-70"),
        ("-l app in (tune, train), tier != gold", "train-70 pretrain-lr-0.1"),
        ("-l !app", "pretrain-lr-001"),
        ("pre -l app", "pretrain-lr-0.1"),
        ("tier=gold", "train-7"),
        ("-f ptl001", "pretrain-lr-001"),
        ("-f t7 ana", "train-7"),
    ],
)
def test_jobs(world, text, expected):
    shown, selection = jobs(world, text)
    assert shown == expected
    assert filters_in_words(selection).startswith(f"/{text}")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("(train", "bad regex, missing )"),
        ("![a", "bad regex, unterminated character set"),
        ("(?au)x", "bad regex"),
        ("((a{999}){999}){999}", "too many repeats"),
        ("!", "! takes"),
        ("-f ", "-f takes"),
        ("-l", "-l takes"),
        ("-l app in (a", "-l takes"),
    ],
)
def test_what_is_half_typed_hides_nothing_and_says_why(world, text, fault):
    shown, selection = jobs(world, text)
    assert shown == ALL and filters_in_words(selection).startswith(fault)


def test_an_expression_that_would_take_for_ever_is_given_up():
    found = search_lines(r"^(a|aa|\w)+\1\d$", ["a" * 100] * 50_000, None)
    assert len(found.rows) == 50_000 and "too slow" in found.fault


@given(st.lists(st.sampled_from([*r"!-lf =,()[]{}\|?*+^$.a1İ<>:", "-l ", "-f ", "(?"]), max_size=12).map("".join))
def test_nothing_typed_is_an_error(world, text):
    shown, selection = jobs(world, text)
    assert shown == ALL or "hidden" in filters_in_words(selection)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("!^ml", "lab"), ("^compute$", "lab ml"), ("-l tier=gold", "ml"), ("-f mcp", "ml"), ("(", "lab ml"), ("z", "")],
)
def test_queues(world, text, expected):
    selection = Selection(world.picture(), Lens(queue_text=text))
    assert " ".join(row.key.namespace for row in selection.queue_rows) == expected
    note = queue_filter_in_words(selection)
    assert ("bad regex" in note, "no queue matches" in note) == (text == "(", not expected)


@pytest.mark.parametrize(
    ("text", "expected", "marked"),
    [
        ("[error]", [1], ["[ERROR]"]),
        ("step 1", [0], ["step 1"]),
        (r"loss \d$", [0], ["loss 2"]),
        ("!step", [1, 2], []),
        ("ls -l", [2], ["ls -l"]),
        ("-l a=b", [2], ["-l a=b"]),
    ],
)
def test_a_log(text, expected, marked):
    lines = ["step 1: loss 2", "[ERROR] 1 line", "ls -l a=b"]
    found = searched(text_sheet("", lines, 0, ""), text, lambda link: None).lines()
    assert [as_text(line) for line in found] == [lines[index] for index in expected]
    assert [piece for line in found for piece, role in line if role == "match"] == marked


def test_the_labels_of_the_rows_of_a_page():
    world = World(m.node("big", {"cpu": 8}))
    job = world.add(m.job("ml", "train", labels={"app": "train"}))
    world.pod(job, "train-0", job["spec"]["template"], "big", {"rank": "0"})
    uid, pod_uid = job["metadata"]["uid"], world.find("Pod", "train-0")["metadata"]["uid"]
    picture = world.picture()
    assert label_finder(picture)(Link("pod", (uid, pod_uid))) == {"rank": "0"}
    assert label_finder(picture)(Link("job", uid)) == {"app": "train"}


async def test_a_job_that_is_gone_is_found_by_its_labels(tmp_path):
    ended = [pod(name, phase="Succeeded", app=name) for name in ("first", "second")]
    events = [(time, type, each) for time, type in ((0, "ADDED"), (10, "DELETED")) for each in ended]
    async with screen(*saved(tmp_path, tape(0, 60, *events)), "--at", at(50)) as ui:
        await ui.burst("H", "slash", *"-l app=first")
        assert "second" not in await ui.see("app=first: 1 of")


async def test_on_the_screen(world, tmp_path):
    async with screen("-f", world.dump(tmp_path / "dump.json"), size=(80, 24)) as ui:
        assert PLACEHOLDER in await ui.press("2", "slash")
        await ui.burst(*"(ana")
        assert "train-70" in await ui.see("bad regex, missing )")
        await ui.burst(*"|x)")
        assert "train-70" not in await ui.see("3 hidden")
        await ui.burst("escape", "o", "slash", *"-l pool=b")
        assert "big" not in await ui.see("pool=b: 1 of") and "small" in ui.text
