"""`xfer setup` on a runtime that is too old for its settings."""

import os

from runtimes import write


def test_setup_leaves_a_claude_code_alone_that_would_ignore_its_users_deny_rules(machine):
    old = {"PATH": os.pathsep.join([os.environ["XFER_TEST_OLD_RUNTIMES"], machine.env["PATH"]])}
    assert machine.output("claude", "--version", **old).startswith("2.1.98 ")
    settings = machine.home / ".claude/settings.json"
    write(settings, {"permissions": {"deny": ["Bash(rm:*)"]}})
    before = settings.read_text()

    refused = machine.run("xfer", "setup", "claude", **old)
    assert refused.returncode == 1
    assert "2.1.101 or later" in refused.stderr
    assert settings.read_text() == before

    # One that was set up under a later version is found out, and can be undone.
    machine.output("xfer", "setup", "claude")
    assert "2.1.101 or later" in machine.run("xfer", "doctor", **old).stderr
    machine.output("xfer", "setup", "--remove", "claude", **old)
    assert settings.read_text() == before
