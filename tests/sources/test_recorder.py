import errno
import json
import os
import sys
from argparse import Namespace

import msgspec
import pytest

from ktop.cli.common import setup_for
from ktop.kube.errors import KtopError
from ktop.kube.pod import PODS
from ktop.sources.recording import Recorder
from tests.lab.world import START

DECODER = setup_for(Namespace(user_label=[])).decoder
POD = {"metadata": {"name": "p", "namespace": "x", "uid": "p"}, "spec": {"containers": [{"name": "m"}]}}


def record_a_pod(recorder, **header):
    recorder.begin(START, "east", "x", (), **header)
    recorder.add(START, DECODER.change(PODS, msgspec.Raw(json.dumps(POD))), is_new=True)
    recorder.flush(START)
    return recorder


def test_a_dash_is_standard_output(capfd):
    recorder = record_a_pod(Recorder("-", DECODER), cluster="abc")
    recorder.close(START + 1)
    lines = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert [line["type"] for line in lines] == ["HEADER", "ADDED", "TICK"]
    assert (lines[0]["cluster"], recorder.objects, recorder.fault) == ("abc", 1, "")


def test_a_broken_pipe_is_a_fault_and_saves_nothing(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        recorder = record_a_pod(Recorder("-", DECODER))
        recorder.close(START)
    assert "standard output stopped: Broken pipe" in recorder.fault and recorder.objects == 0


def test_a_second_recorder_is_refused_until_the_first_ends(tmp_path):
    path = tmp_path / "r"
    first = record_a_pod(Recorder(str(path), DECODER, overwrite=True))
    written = path.read_bytes()
    with pytest.raises(KtopError, match="Another ktop is recording"):
        Recorder(str(path), DECODER, overwrite=True)
    assert written and path.read_bytes() == written
    first.close(START)
    Recorder(str(path), DECODER, overwrite=True).close(START)
    assert path.read_bytes() == b""


def test_a_filesystem_without_locks_still_records(tmp_path, monkeypatch):
    def flock(file, operation):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", flock)
    (tmp_path / "r").write_text("old\n")
    record_a_pod(Recorder(str(tmp_path / "r"), DECODER, overwrite=True)).close(START)
    assert [json.loads(line)["type"] for line in (tmp_path / "r").read_text().splitlines()] == [
        "HEADER",
        "ADDED",
        "TICK",
    ]
