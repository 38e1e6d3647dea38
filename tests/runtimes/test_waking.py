"""One handoff wakes an idle agent once, however its last turn ended."""

from pathlib import Path

import pytest
from processes import wait_for
from scenes import assert_stays_quiet, set_up, started, wait_until


def waiters():
    """The test has a process namespace of its own, so these are all its."""

    def arguments(file):
        try:
            return file.read_bytes().split(b"\0")
        except OSError:
            return []

    found = map(arguments, Path("/proc").glob("[0-9]*/cmdline"))
    return sum(b"--wake" in words and b"--keep" not in words for words in found)


def assert_wakes_once(machine, session, name):
    wait_until(machine, name, "idle")
    note = machine.notify(name, "Fix the login")
    turn = session.next_turn()
    assert turn.times_shown(note) == 1
    turn.say("Seen")
    machine.wait_for_state(note, "acked")
    assert_stays_quiet(session)


def escape(_machine, session, _name):
    session.prompt("Do a long job")
    session.next_turn()
    session.escape()
    return session


def deny(_machine, session, _name):
    session.prompt("Make a file")
    session.next_turn().shell("touch ../outside")
    session.wait_for("Do you want to proceed?")
    session.escape()
    return session


def clear(_machine, session, _name):
    session.prompt("/clear")
    wait_for(lambda: "Ready for work" not in session.screen())
    return session


def kill_and_resume(machine, session, name):
    session.kill()
    wait_until(machine, name, "offline")
    wait_for(lambda: waiters() == 0)
    return machine.resume("claude", machine.home / "app")


@pytest.mark.parametrize("upset", [escape, deny, clear, kill_and_resume])
def test_claude_code_is_woken_once_after(machine, upset):
    app, name = set_up(machine)
    session = started(machine, "claude", app, "--permission-mode", "manual")
    session = upset(machine, session, name)
    assert_wakes_once(machine, session, name)
    assert waiters() == 1


def test_codex_is_woken_once_and_after_esc_says_that_it_needs_a_prompt(machine):
    app, name = set_up(machine)
    session = started(machine, "codex", app)
    assert_wakes_once(machine, session, name)

    escape(machine, session, name)
    wait_until(machine, name, "idle_until_prompted")
    note = machine.notify(name, "And the docs")
    session.prompt("Go on")
    turn = session.next_turn()
    assert turn.times_shown(note) == 1
    turn.say("Seen")
    assert_wakes_once(machine, session, name)


@pytest.mark.parametrize("runtime", ["claude", "codex"])
def test_a_wake_up_does_not_count_as_the_users_prompt(machine, runtime):
    app, name = set_up(machine)
    session = started(machine, runtime, app, XFER_MAX_WAKES="1")
    wait_until(machine, name, "idle")
    machine.send(name, "Fix the login")
    session.next_turn().say("Seen")
    session.wait_for("limit of wake-ups")
    task = machine.send(name, "And the docs")
    assert_stays_quiet(session)
    assert machine.state(task) == "queued"


def test_a_codex_that_was_closed_is_not_woken_and_the_next_gets_its_mail(machine):
    app, name = set_up(machine)
    session = started(machine, "codex", app)
    session.prompt("/quit")
    wait_for(lambda: not session.child.isalive())
    note = machine.notify(name, "Fix the login")
    assert_stays_quiet(session)

    session = machine.session("codex", app)
    session.prompt("Hello again")
    turn = session.next_turn()
    assert turn.times_shown(note) == 1
    turn.say("Seen")
    machine.wait_for_state(note, "acked")
    assert_stays_quiet(session)
