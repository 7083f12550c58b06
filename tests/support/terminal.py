"""The real program in a pseudo-terminal, with an emulator to read its screen."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager

import pyte

from kestrel.cli.caller import AGENT_PREFIX, AGENT_VARIABLES

PATIENCE = 45
ENTER, ESC, TAB, UP, RIGHT, PAGE_DOWN, CTRL_C, CTRL_D = (
    "\r",
    "\x1b",
    "\t",
    "\x1b[A",
    "\x1b[C",
    "\x1b[6~",
    "\x03",
    "\x04",
)
# Gives the program the terminal as its own, so that Ctrl-C and a resize reach it as they would from a shell.
ADOPT = "import fcntl, signal, termios; fcntl.ioctl(1, termios.TIOCSCTTY); signal.signal(2, signal.default_int_handler)"


class Terminal:
    def __init__(self, master, slave, process, size):
        self._master, self._slave, self.process, self.raw = master, slave, process, b""
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)

    @property
    def text(self):
        return "\n".join(self._screen.display)

    @property
    def modes(self):
        return termios.tcgetattr(self._slave)

    def read(self, seconds):
        if ready := bool(select.select([self._master], [], [], seconds)[0]):
            self.raw += (data := os.read(self._master, 1 << 16))
            self.arrived = time.perf_counter()
            self._stream.feed(data)
        return ready

    def sees(self, *words, gone=None):
        deadline = time.monotonic() + PATIENCE
        while not all(each in self.text for each in words) or (gone and gone in self.text):
            assert time.monotonic() < deadline, f"waited for {words} on:\n{self.text}"
            assert self.read(0.1) or self.process.poll() is None, f"it exited before {words}:\n{self.text}"
        return self.text

    def type(self, *keys):
        os.write(self._master, "".join(keys).encode())

    def resize(self, columns, rows):
        self._screen.resize(rows, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def exits(self):
        deadline = time.monotonic() + PATIENCE
        while self.read(0.05) or self.process.poll() is None:
            assert time.monotonic() < deadline, f"it did not exit:\n{self.text}"
        return self.process.returncode


@contextmanager
def terminal(*arguments, size=(100, 30), before="", stdin=None, **variables):
    """`before` is Python to run in the program's process first."""
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
    plain = {
        name: value
        for name, value in os.environ.items()
        if name not in (*AGENT_VARIABLES, "COLUMNS", "LINES") and not name.startswith(AGENT_PREFIX)
    }
    environment = {**plain, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", **variables}
    command = [sys.executable, "-c", f"{ADOPT}\n{before}\nfrom kestrel.cli import main\nmain()", *map(str, arguments)]
    untouched = termios.tcgetattr(slave)
    with subprocess.Popen(
        command, stdin=stdin or slave, stdout=slave, stderr=slave, env=environment, start_new_session=True
    ) as process:
        shown = Terminal(master, slave, process, size)
        shown.untouched = untouched
        try:
            yield shown
        finally:
            process.send_signal(signal.SIGKILL)
            os.close(master)
            os.close(slave)
