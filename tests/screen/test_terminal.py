"""The real program in a real pty."""

import base64
import re
import signal
import subprocess
import termios

import psutil
import pytest

from ktop.kube.meta import rfc3339
from tests.commands.test_commands import hostile_dump, one_hour_on_two_gpus, recording
from tests.lab import manifests as m
from tests.lab.terminal import KTOP, Terminal
from tests.lab.world import START
from tests.screen import scenes

LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"


@pytest.fixture
def command(tmp_path):
    return *KTOP, "-f", scenes.small().dump(tmp_path / "lab.json"), "--me", "ana"


def test_hang_up(command):
    with Terminal(*command) as terminal:
        terminal.expect("OUTLOOK")
        terminal.hang_up()
        assert terminal.exit_status(2) is not None


@pytest.mark.parametrize(("stop", "status"), [("q", 0), (signal.SIGTERM, 143)])
def test_it_leaves_the_terminal_as_it_found_it(command, stop, status):
    with Terminal(*command) as terminal:
        terminal.expect("OUTLOOK")
        terminal.send(stop) if stop == "q" else terminal.process.send_signal(stop)
        assert terminal.exit_status(2) == status
        assert LEAVE_ALTERNATE_SCREEN in terminal.output and termios.tcgetattr(terminal.tty) == terminal.modes_at_start


def test_a_stalled_link_catches_up_and_cannot_prevent_an_exit(command):
    with Terminal(*command) as terminal:
        terminal.expect("OUTLOOK")
        termios.tcflow(terminal.tty, termios.TCOOFF)
        terminal.send("jk" * 40 + "o")
        terminal.drain(1)
        termios.tcflow(terminal.tty, termios.TCOON)
        terminal.expect("LARGEST JOB")
        termios.tcflow(terminal.tty, termios.TCOOFF)
        terminal.send("jk" * 40)
        terminal.process.terminate()
        assert terminal.exit_status(2) == 143 and termios.tcgetattr(terminal.tty) == terminal.modes_at_start


@pytest.mark.parametrize("env", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "latin-1"}])
def test_outside_utf_8_it_is_ascii_and_survives_odd_keys(command, env):
    with Terminal(*command, env=env) as terminal:
        terminal.expect("OUTLOOK")
        terminal.send(b"\xe9")
        terminal.drain(0.2)
        terminal.send("o")
        terminal.expect("LARGEST JOB")
        assert terminal.output.isascii() and b"\\u" not in terminal.output


@pytest.mark.parametrize(
    ("env", "banned"),
    [({"NO_COLOR": "1"}, r"[34][0-8]|9[0-7]"), ({"TERM": "xterm", "COLORTERM": ""}, "[34]8")],
    ids=["NO_COLOR", "16"],
)
def test_few_colours(command, env, banned):
    with Terminal(*command, env=env) as terminal:
        terminal.expect("never fits")
        codes = {
            code
            for codes in re.findall(r"\x1b\[([\d;]*)m", terminal.output.decode(errors="ignore"))
            for code in codes.split(";")
        }
        assert not [code for code in codes if re.fullmatch(banned, code)]
        assert re.search("› *1 +resnet", terminal.screen)


def test_a_burst_does_what_its_keys_do_one_by_one(command):
    with Terminal(*command) as terminal:
        terminal.expect("OUTLOOK")
        terminal.send("s\r\r" + "\x1b\x1b\x1b" + "2" + "sname\r" + "o\x1b" + "/llava\r")
        terminal.expect("Why llava")
        terminal.expect("/llava ·")
        terminal.expect("by name")
        terminal.send("qs\r\r")
        assert terminal.exit_status() == 0


def test_a_click_and_the_key_after_it_keep_their_order(command):
    with Terminal(*command) as terminal:
        terminal.expect("llava")
        terminal.drain(0.5)
        lines = terminal.screen.splitlines()
        row = 1 + next(number for number, line in enumerate(lines) if "llava" in line)
        terminal.send(f"\x1b[<0;10;{row}M\x1b[<0;10;{row}m\r")
        terminal.expect("ktop › llava")


def test_resizing(command):
    with Terminal(*command, size=(160, 48)) as terminal:
        terminal.expect("OLDEST")
        terminal.resize(40, 10)
        terminal.expect("resnet")
        terminal.resize(160, 48)
        terminal.expect("OLDEST")


def test_only_changed_cells_are_sent_and_they_add_up_to_the_whole_screen(tmp_path):
    waiter = m.job("x", "train", {"gpu": 1}, labels={"user": "張偉"}, spec={"suspend": True})
    waiter["metadata"] |= {"uid": "1", "creationTimestamp": rfc3339(START)}
    path = recording(tmp_path / "r", *((seconds, "MODIFIED", waiter) for seconds in (0, 3000)))
    with Terminal(*KTOP, "-f", path) as terminal:
        terminal.expect("OUTLOOK")
        terminal.send(" ")
        terminal.expect("paused")
        terminal.drain(0.5)
        start = len(terminal.output)
        terminal.send("]]]")
        terminal.expect("3m blocked")
        terminal.drain(0.5)
        patched = terminal.screen
        assert "張".encode() not in terminal.output[start:] and b"train" not in terminal.output[start:]
        terminal.resize(101, 30)
        terminal.expect("OUTLOOK")
        terminal.drain(0.5)
        terminal.resize(100, 30)
        terminal.expect(patched, 5)


def test_hostile_text_is_shown_not_obeyed(tmp_path):
    with Terminal(*KTOP, "-f", hostile_dump(tmp_path / "f"), size=(200, 40)) as terminal:
        terminal.expect("張")
        terminal.expect(r"\x1b]0;owned\x07[bold]x[/]\u202e\x9b31m")
        assert (
            "張" in terminal.screen
            and b"\x1b]0;owned" not in terminal.output
            and "\u202e".encode() not in terminal.output
        )


def test_copy_and_the_title(command):
    with Terminal(*command) as terminal:
        terminal.expect("Why resnet")
        terminal.send("c")
        terminal.expect_bytes(b"\x1b]52;c;" + base64.b64encode(b"resnet"))
        assert b"\x1b]2;ktop: 3 running  3 waiting" in terminal.output


def test_following_rings_through_tmux(tmp_path):
    with Terminal(*KTOP, "-f", one_hour_on_two_gpus(tmp_path / "r"), env={"TMUX": "yes"}) as terminal:
        terminal.expect("OUTLOOK")
        terminal.send("f")
        terminal.expect("Following train")
        terminal.send("++++++")
        terminal.expect_bytes(b"\x07\x1bPtmux;\x1b\x1b]9;ktop: train started\x07\x1b\\")


def test_a_piped_dump_still_takes_keys(command):
    with (
        subprocess.Popen(["cat", command[-3]], stdout=subprocess.PIPE) as cat,
        Terminal(*KTOP, "-f", "-", stdin=cat.stdout) as terminal,
    ):
        terminal.expect("OUTLOOK")
        terminal.send("q")
        assert terminal.exit_status() == 0


def test_ctrl_z(command):
    with Terminal("bash", "--norc", "-i", env={"PS1": "shell> "}) as terminal:
        terminal.send(" ".join(command) + "\n")
        terminal.expect("OUTLOOK")
        terminal.send("\x1a")
        terminal.expect("Stopped")
        assert psutil.Process(terminal.process.pid).children()[0].status() == "stopped"
        terminal.send("fg\n")
        terminal.expect_bytes(b"OUTLOOK", len(terminal.output))
        terminal.send("o")
        terminal.expect("LARGEST JOB")
