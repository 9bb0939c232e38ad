"""Failure is never success, whatever happens to the output."""

import os
import shlex
import subprocess

import pytest
import yaml

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.terminal import KTOP

PRINTING_COMMANDS = [
    "status --demo -o yaml",
    "wait llava-full --demo",
    "usage --demo -o csv",
    "completion bash",
    "--help",
]


def in_shell(arguments, **options):
    return subprocess.run(["bash", "-c", f"{shlex.join(KTOP)} {arguments}"], text=True, **options)


@pytest.fixture
def pipe_with_no_reader():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("wait llava-full --demo", 3),
        ("fit huge.yaml --demo", 3),
        ("problems --demo", 4),
        ("why nobody --demo 2>&1", 1),
        ("status --demo -o json", 0),
        ("--help", 0),
    ],
)
def test_a_closed_pipe_leaves_the_status_alone(tmp_path, pipe_with_no_reader, arguments, status):
    (tmp_path / "huge.yaml").write_text(yaml.safe_dump(m.job("default", "huge", {"cpu": 100_000})))
    arguments = arguments.replace("huge.yaml", str(tmp_path / "huge.yaml"))
    done = in_shell(arguments, stdout=pipe_with_no_reader, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.parametrize("arguments", PRINTING_COMMANDS)
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left on device"), (">&-", "it is closed")])
def test_output_that_is_lost_is_an_error(arguments, redirection, cause):
    done = in_shell(f"{arguments} {redirection}", capture_output=True)
    assert done.returncode == 1
    assert done.stderr.endswith(f"ktop: Cannot write to standard output: {cause}. Redirect it elsewhere.\n")
    assert done.stderr.count("ktop:") == 1


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("usage --demo -o csv 2>&-", 1), ("usage --demo -o csv 2>/dev/full", 1), ("wait 2>&-", 2), ("--version 2>&-", 0)],
)
def test_a_lost_message_fails_the_command_and_stays_out_of_its_output(arguments, status):
    done = in_shell(arguments, capture_output=True)
    expected = ktop(*arguments.split()[:-1]).out
    assert (done.returncode, done.stdout.splitlines()) == (status, expected.splitlines())
