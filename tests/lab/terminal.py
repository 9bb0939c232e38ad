"""A program in a real pty."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time

import pyte

KTOP = (sys.executable, "-m", "ktop")
_UNSET = ("NO_COLOR", "TMUX", "LC_ALL", "LC_CTYPE", "COLUMNS", "LINES", "VTE_VERSION")


class Terminal:
    def __init__(self, *command, size=(100, 30), env=None, stdin=None):
        self.output = bytearray()
        self._size = size
        self._master, self.tty = os.openpty()
        self.resize(*size)
        self.modes_at_start = termios.tcgetattr(self.tty)
        inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
        environment = inherited | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"} | (env or {})
        self.began = time.monotonic()
        self.process = subprocess.Popen(
            [str(part) for part in command],
            stdin=stdin or self.tty,
            stdout=self.tty,
            stderr=self.tty,
            env=environment,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for descriptor in (self._master, self.tty):
            with contextlib.suppress(OSError, TypeError):
                os.close(descriptor)

    def resize(self, columns, rows):
        self._size = columns, rows
        self._drawn, self._screen = len(self.output), pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def hang_up(self):
        os.close(self._master)
        self._master = None

    def send(self, keys):
        os.write(self._master, keys if isinstance(keys, bytes) else keys.encode())

    def read(self, seconds):
        """Returns as soon as there is output."""
        if select.select([self._master], [], [], max(0, seconds))[0]:
            self.output += os.read(self._master, 1 << 16)

    def drain(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    @property
    def screen(self):
        self._stream.feed(bytes(self.output[self._drawn :]))
        self._drawn = len(self.output)
        return "\n".join(self._screen.display)

    def expect(self, text, seconds=30):
        deadline = time.monotonic() + seconds
        while text not in self.screen:
            assert time.monotonic() < deadline, f"{text!r} never appeared:\n{self.screen}"
            self.read(0.1)

    def expect_bytes(self, marker, start=0, seconds=30):
        """Cheaper than `expect`, for measuring. Returns when it came."""
        deadline = time.monotonic() + seconds
        while self.output.find(marker, start) < 0:
            assert time.monotonic() < deadline, f"{marker!r} never appeared:\n{self.screen}"
            self.read(0.1)
        return time.monotonic()

    def exit_status(self, seconds=10):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            self.read(0.02) if self._master else time.sleep(0.02)
        if self._master:
            self.drain(0.05)
        return self.process.poll()
