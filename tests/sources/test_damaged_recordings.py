"""A recording gives up only its damaged part."""

import gzip
import json
import random
import zlib

import msgspec
import pytest

from ktop.kube.kind import SYNCED
from ktop.kube.pod import PODS
from ktop.sources.input_file import InputFile
from ktop.sources.recording import Recorder
from ktop.sources.recording_index import contents_of
from ktop.sources.salvage import GZIP_WBITS, MAX_LINE
from ktop.sources.stream import SetState
from tests.conftest import ktop
from tests.lab.tapes import at, pod, tape, text_of
from tests.lab.world import SETUP, START

HOUR = tape(0, 3600, (0, "ADDED", pod("train", user="張三")))


def recorded(path, start, pods=6):
    """The bytes that the recorder writes, flushing now and then."""
    recorder = Recorder(str(path), SETUP.decoder, overwrite=True)
    recorder.begin(start, "east", "ml", ("張三",))
    for kind in SETUP.decoder.kinds:
        if kind.access == "watch":
            recorder.add(start, SetState(kind, SYNCED), is_new=True)
    for number in range(pods):
        raw = msgspec.Raw(json.dumps(pod(f"p{number}-{start}", user="張三")))
        recorder.add(start + number, SETUP.decoder.change(PODS, raw), is_new=True)
        if number % 2:
            recorder.flush(start + number)
    recorder.close(start + pods)
    return path.read_bytes()


def whole_lines(data, is_gzip):
    """Of one undamaged beginning of a file. A line is whole without its line feed."""
    *ended, last = (zlib.decompressobj(GZIP_WBITS).decompress(data) if is_gzip else data).split(b"\n")
    lines = [json.loads(line) for line in ended]
    try:
        return [*lines, json.loads(last)]
    except ValueError:
        return lines


def facts(time, type, content):
    return time, type, content and content["metadata"]["name"]


def read_back(path):
    """The lines of each recording in the file."""
    return [
        [facts(at(timed.time - START), timed.line.type, json.loads(bytes(timed.line.object))) for timed in r.lines()]
        for r in contents_of(InputFile(str(path))).recordings
    ]


def check_cut_padded_and_joined(path, first, cut, zeros, second):
    (first_bytes, first_is_gzip), (second_bytes, second_is_gzip) = first, second
    path.write_bytes(first_bytes[:cut] + bytes(zeros) + second_bytes)
    # Zeros that the padding adjoins cannot be told from it, so the damage begins with them.
    before_damage = first_bytes[:cut].rstrip(b"\0") if zeros else first_bytes[:cut]
    parts = (whole_lines(before_damage, first_is_gzip), whole_lines(second_bytes, second_is_gzip))
    expected = [[facts(line["time"], line["type"], line.get("object")) for line in part] for part in parts if part]
    found = read_back(path)
    if first_is_gzip and 0 < zeros < 5:
        # So few zeros pass for compressed data, which may complete or spoil the line that was cut.
        ended = zlib.decompressobj(GZIP_WBITS).decompress(before_damage).count(b"\n")
        assert not ended or found[0][:ended] == expected[0][:ended], (cut, zeros)
        assert not second_bytes or found[-1] == expected[-1], (cut, zeros)
    else:
        assert found == expected, (cut, zeros)
    if second_bytes and cut % 50 == 0:
        assert f"p5-{START + 600}" in ktop("status", "-f", path, "-o", "json").out


@pytest.mark.parametrize("then", ["nothing", "b.jsonl", "b.jsonl.gz"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_cut_padded_and_joined_at_any_byte_it_keeps_every_whole_line(tmp_path, name, then):
    first = recorded(tmp_path / name, START), name.endswith(".gz")
    second = (b"" if then == "nothing" else recorded(tmp_path / then, START + 600)), then.endswith(".gz")
    chance, size = random.Random(name + then), len(first[0])
    for cut in [*range(20), *chance.sample(range(size), 250), *range(size - 20, size + 1)]:
        zeros = chance.choice([0, 0, 1, 3, 5, 4096, 70_000])
        check_cut_padded_and_joined(tmp_path / "joined", first, cut, zeros, second)


def test_damage_inside_a_long_gzip_file_costs_one_member(tmp_path, monkeypatch):
    monkeypatch.setattr("ktop.sources.recording.GZIP_MEMBER_BYTES", 4000)
    data = bytearray(recorded(path := tmp_path / "r.gz", START, pods=80))
    [whole] = read_back(path)
    assert len(whole) == len(gzip.decompress(data).splitlines())
    data[len(data) // 2 : len(data) // 2 + 20] = bytes(20)
    path.write_bytes(data)
    [rest] = read_back(path)
    assert rest[-20:] == whole[-20:] and len(whole) - 15 < len(rest) < len(whole)
    assert "is damaged after" in ktop("status", "-f", path).err


DAMAGED_LINES = {
    "cut short": b'{"time": "2026-',
    "not UTF-8": text_of(HOUR[2:3]).encode().replace("三".encode(), "三".encode()[:2]).strip(),
    "no object": json.dumps({"time": at(1800), "type": "ADDED", "object": {"a": 1}}).encode(),
    "too deep": b'{"time": "%b", "type": "ADDED", "object": %b}' % (at(1800).encode(), b"[" * 10**4 + b"]" * 10**4),
    "zeros": bytes(5000),
    "too long": b"x" * (MAX_LINE + 200_000),
}


@pytest.mark.parametrize("damage", DAMAGED_LINES)
def test_a_damaged_line_is_a_gap_and_the_user_is_told(tmp_path, damage):
    lines = text_of(HOUR).encode().split(b"\n")
    lines[[line["time"] for line in HOUR].index(at(1800))] = DAMAGED_LINES[damage]
    (path := tmp_path / "r").write_bytes(b"\n".join(lines))
    usage = ktop("usage", "-f", path, "-o", "json")
    assert [(gap["from"][:19], gap["seconds"]) for gap in usage.json["gaps"]] == [(at(1770)[:19], 60)]
    assert usage.json["rows"][0]["gpu_hours"] == pytest.approx(59 / 60)
    status = ktop("status", "-f", path)
    assert status.status == 0 and "train" in status.out
    assert f"is damaged after {at(1770)[:19]}" in usage.err and usage.err == status.err


def test_a_damaged_header_costs_only_itself(tmp_path):
    (path := tmp_path / "r").write_text(text_of(HOUR)[9:])
    status = ktop("status", "-f", path, "-o", "json")
    assert "damaged at its start" in status.err and [job["name"] for job in status.json["jobs"]] == ["train"]
    assert {"resource": "nodes", "reason": "not in the recording"} in status.json["unreadable"]

    path.write_text(text_of(HOUR) + text_of(tape(7200, 7300, (7200, "ADDED", pod("later"))))[9:])
    assert [job["name"] for job in ktop("status", "-f", path, "-o", "json").json["jobs"]] == ["later"]


SAVED_AS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "two with marks": lambda text: 2 * text.encode("utf-8-sig"),
    "CRLF and blank lines": lambda text: text.replace("\n", "\r\n\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "gzipped UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
    "gzip that does not compress": lambda text: gzip.compress(text.encode(), compresslevel=0),
    "gzip in blocks": lambda text: gzip.compress(text.encode()[:999]) + gzip.compress(text.encode()[999:]),
    "no last line feed": lambda text: text.strip().encode(),
    "sorted keys": lambda text: text_of(dict(sorted(line.items())) for line in HOUR).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_as_people_save_it_it_reads_like_a_clean_one(tmp_path, form):
    (tmp_path / "clean").write_bytes(text_of(HOUR).encode())
    (tmp_path / "saved").write_bytes(SAVED_AS[form](text_of(HOUR)))
    clean, saved = (ktop("usage", "-f", tmp_path / name, "--by", "user") for name in ("clean", "saved"))
    assert saved == clean and "張三" in clean.out and not clean.err
