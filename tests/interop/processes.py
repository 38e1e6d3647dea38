"""Child processes whose output a test can wait on."""

import os
import subprocess
import threading
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
PATIENCE = 90


def binaries():
    """The folder of the programs under test."""
    folder = Path(os.environ.get("XFER_BIN_DIR", REPO / "target/debug")).resolve()
    for program in ("xfer", "sender-svc", "receiver-svc"):
        # Otherwise an installed copy, further down PATH, would be tested.
        assert (folder / program).is_file(), f"no {program} in {folder}; build it"
    return folder


def wait_for(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {PATIENCE} s"
        time.sleep(0.05)
    return value


class Process:
    """Runs in the background. `lines` gathers its standard output and error."""

    def __init__(self, command, env, cwd):
        self.lines = []
        self.child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.child.stdout as output:
            for line in output:
                self.lines.append(line.rstrip("\n"))
                # pytest shows this if the test fails.
                print(f"[{self.child.pid}] {line[:300].rstrip()}")

    def line_with(self, text):
        return wait_for(lambda: next((line for line in self.lines if text in line), None))

    def wait(self):
        code = self.child.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def stop(self):
        self.child.terminate()
        try:
            self.wait()
        finally:
            self.child.kill()
            self.child.stdin.close()
