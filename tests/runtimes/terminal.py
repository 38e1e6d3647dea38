"""A program on a pseudo-terminal, and what its screen shows."""

import os
import re
import shutil
import signal
import threading
import time
from contextlib import suppress

import pyte
from processes import wait_for
from ptyprocess import PtyProcessUnicode

ROWS, COLUMNS = 60, 200
CURSOR = "[\u276f\u203a\u25cf]"
# Keyboard protocols, and other private sequences that pyte would print as text.
UNKNOWN = re.compile(r"\x1b\[[<>=][0-9;]*[a-z]|\x1b\[\?[0-9;]*([nu]|\$p)|\x1b[P_].*?\x1b\\")


class _Colourless(pyte.Screen):
    def select_graphic_rendition(self, *_, **__):
        """pyte fails on a query of this kind, and no test looks at colours."""


class Terminal:
    def __init__(self, program, args, env, cwd):
        self.child = PtyProcessUnicode.spawn(
            [shutil.which(program, path=env["PATH"]), *map(str, args)],
            env=env | {"TERM": "xterm-256color"},
            cwd=cwd,
            dimensions=(ROWS, COLUMNS),
        )
        self._screen = _Colourless(COLUMNS, ROWS)
        self._screen.write_process_input = self.type
        self._drawing = threading.Lock()
        threading.Thread(target=self._draw, daemon=True).start()

    def _draw(self):
        stream = pyte.Stream(self._screen)
        with suppress(EOFError):
            while True:
                output = UNKNOWN.sub("", self.child.read(1 << 16))
                with self._drawing:
                    stream.feed(output)

    def screen(self):
        with self._drawing:
            rows = [self._screen.buffer[y] for y in range(ROWS)]
            lines = ["".join(row[x].data for x in range(COLUMNS)).rstrip() for row in rows]
        return "\n".join(filter(None, lines))

    def choose(self, option):
        """Moves down a menu to `option`, and presses Enter."""

        def chosen():
            # A menu ignores keys just after it appears.
            time.sleep(1)
            line = next((line for line in self.screen().splitlines() if option in line), None)
            if line:
                self.type("\r" if re.search(CURSOR, line) else "\x1b[B")
            return not line

        self.wait_for(option)
        wait_for(chosen)

    def wait_for(self, text):
        wait_for(lambda: text in self.screen())

    def type(self, keys):
        self.child.write(keys)

    def kill(self):
        """`kill -9`. It goes to the group, since some programs are only launchers."""
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        wait_for(lambda: not self.child.isalive())
