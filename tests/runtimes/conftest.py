"""Runs each test again in a pytest of its own, inside new network and process namespaces.

There a runtime reaches nothing but the test's mock, and its daemons end with the test.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import install
import pytest
from machine import Machine
from processes import binaries

# Set only inside the namespaces.
PROGRAMS = os.environ.get("XFER_TEST_RUNTIMES")
BUBBLEWRAP = "bwrap --dev-bind / / --unshare-net --unshare-pid --proc /proc --die-with-parent"


class Isolated(pytest.Item):
    def runtest(self):
        env = {
            "PATH": os.environ["PATH"],
            "XFER_BIN_DIR": binaries(),
            "XFER_TEST_RUNTIMES": self.programs,
            "XFER_TEST_OLD_RUNTIMES": self.old_programs,
        }
        options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
        options += ["--capture", self.config.getoption("capture")]
        command = [*BUBBLEWRAP.split(), sys.executable, "-m", "pytest", *options, self.nodeid]
        if subprocess.run(command, env=env, cwd=self.config.rootpath).returncode != 0:
            pytest.fail("see its output", pytrace=False)

    def reportinfo(self):
        return self.path, None, self.name


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if not PROGRAMS:
        Isolated.programs = install.programs()
        Isolated.old_programs = install.programs(install.HERE / "old")
        items[:] = [Isolated.from_parent(item.parent, name=item.name) for item in items]


@pytest.fixture
def machine():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a network namespace"
    # Codex's sandbox may write to /tmp, which would hide faults.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as home,
        closing(Machine(Path(home).resolve(), Path(PROGRAMS))) as machine,
    ):
        yield machine
