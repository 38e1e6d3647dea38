"""Mail reaches the model, and is acked only once it has."""

import pytest
from processes import wait_for
from scenes import (
    HOOK_RUNTIMES,
    add_claude_hook,
    assert_stays_quiet,
    set_up,
    started,
    wait_until,
)


def assert_shown_once_and_acked(machine, session, task):
    turn = session.next_turn()
    assert turn.times_shown(task) == 1
    turn.say("Seen")
    machine.wait_for_state(task, "acked")


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_mail_arrives_after_the_next_tool_call_and_at_a_stop(machine, runtime):
    app, name = set_up(machine)
    session = machine.session(runtime, app)
    session.prompt("Do a long job")
    turn = session.next_turn()
    wait_until(machine, name, "busy")
    correction = machine.notify(name, "Use the other branch")
    turn.xfer("agents")
    turn = session.next_turn()
    assert turn.times_shown(correction) == 1
    assert machine.state(correction) == "delivered"
    session.wait_for("xfer: a note from lead: Use the other branch")

    late = machine.notify(name, "And the docs")
    turn.say("Finished")
    turn = session.next_turn()
    assert (turn.times_shown(correction), turn.times_shown(late)) == (1, 1)
    turn.say("That too")
    machine.wait_for_state(correction, "acked")
    machine.wait_for_state(late, "acked")
    wait_until(machine, name, "idle_until_prompted" if runtime == "gemini" else "idle")
    assert_stays_quiet(session)


@pytest.mark.parametrize("runtime", ["claude", "gemini"])
def test_mail_that_waited_at_the_start_outlasts_a_clear(machine, runtime):
    app, name = set_up(machine)
    task = machine.send(name, "Fix the login")
    session = machine.session(runtime, app)
    if runtime == "claude":
        session.next_turn()
        session.escape()
    machine.wait_until_online(name)
    session.prompt("/clear")
    assert machine.state(task) != "acked"
    session.prompt("Tell me the news")
    assert_shown_once_and_acked(machine, session, task)


def test_mail_outlasts_a_prompt_that_another_hook_blocks(machine):
    app, name = set_up(machine)
    add_claude_hook(machine, "UserPromptSubmit", "grep -q Forbidden && exit 2 || exit 0")
    # With no wake-ups, it is the blocked prompt that takes the mail.
    session = machine.session("claude", app, XFER_MAX_WAKES="0")
    task = machine.send(name, "Fix the login")
    session.prompt("Forbidden words")
    wait_for(lambda: machine.xfer("show", task)[0].get("attempts"))
    wait_until(machine, name, "idle_until_prompted")
    assert machine.state(task) == "delivered"
    # The blocked prompt is put back in the editor.
    session.type("\x15")
    session.prompt("Allowed words")
    assert_shown_once_and_acked(machine, session, task)


def test_mail_at_a_ninth_stop_in_a_row_is_still_seen(machine):
    app, name = set_up(machine)
    session = machine.session("claude", app)
    session.prompt("Do a job")
    turn = session.next_turn()
    for number in range(10):
        task = machine.send(name, f"Task {number}")
        turn.say("Finished")
        turn = session.next_turn()
        assert turn.times_shown(task) >= 1
        assert machine.state(task) == "delivered"
    turn.say("Finished")
    machine.wait_for_state(task, "acked")


def test_gemini_acks_nothing_when_its_model_fails(machine):
    app, name = set_up(machine)
    task = machine.send(name, "Fix the login")
    session = machine.session("gemini", app)
    session.prompt("Tell me the news")
    turn = session.next_turn()
    assert turn.times_shown(task) == 1
    turn.fail()
    wait_until(machine, name, "idle_until_prompted")
    assert machine.state(task) == "delivered"
    session.prompt("Try again")
    assert f"**Handoff**: `{task}`" in session.next_turn().texts[-1]


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_the_next_session_is_told_once_of_a_task_that_a_killed_one_took(machine, runtime):
    app, name = set_up(machine)
    session = started(machine, runtime, app)
    session.prompt("Do a job")
    turn = session.next_turn()
    task = machine.send(name, "Fix the login")
    turn.xfer("agents")
    session.next_turn().xfer("read", id=task)
    session.next_turn()
    machine.wait_for_state(task, "acked")
    session.kill()
    wait_until(machine, name, "offline")

    session = machine.session(runtime, app)
    for prompt, is_told in [("Hello again", True), ("Once more", False)]:
        session.prompt(prompt)
        turn = session.next_turn()
        assert (f"`{task}` from lead" in turn.news) == is_told
        if is_told:
            turn.say("Later")
            turn = session.next_turn()
            assert "have not answered" in turn.news
        turn.say(f"Answer to {prompt}")
        session.wait_for(f"Answer to {prompt}")
