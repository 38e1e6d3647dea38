"""The runtimes' guards are on, so that a test which meets no prompt has shown something."""

import pytest


def test_codex_may_not_write_outside_its_checkout(machine):
    codex = machine.session("codex", machine.checkout("app"))
    codex.prompt("Make two files")
    codex.next_turn().shell("touch inside ../outside")
    assert "Read-only file system" in codex.next_turn().news
    assert (machine.home / "app/inside").exists()


@pytest.mark.parametrize(
    ("args", "guard"),
    [([], "auto mode check"), (["--permission-mode", "manual"], "Do you want to proceed?")],
    ids=["auto", "manual"],
)
def test_claude_code_checks_before_it_writes(machine, args, guard):
    claude = machine.session("claude", machine.checkout("app"), *args)
    claude.prompt("Make a file")
    claude.next_turn().shell("touch ../outside")
    claude.wait_for(guard)


def test_gemini_asks_before_it_writes(machine):
    gemini = machine.session("gemini", machine.checkout("app"))
    gemini.prompt("Make a file")
    gemini.next_turn().shell("touch inside")
    gemini.wait_for("Allow once")
