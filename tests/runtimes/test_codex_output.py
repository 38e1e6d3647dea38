"""Codex does not always give its model what a tool or a hook returned."""

import pytest
from runtimes import write
from scenes import assert_stays_quiet, set_up, wait_until

WAIT = 'await tools.mcp__xfer__wait({ids: ["t1"]})'


def with_a_task_out(machine):
    """A session with a current model, in a turn that has sent the task `t1`."""
    app, name = set_up(machine)
    config = machine.home / ".codex/config.toml"
    write(config, config.read_text().replace('model = "mock"', 'model = "gpt-6.3-astra"'))
    machine.xfer("agents", "add", "worker")
    session = machine.session("codex", app)
    session.prompt("Ask the worker")
    send = 'await tools.mcp__xfer__send({recipient: "worker", document: "How many?", id: "t1"})'
    session.next_turn().script(send)
    return session, name, session.next_turn()


def answer(machine):
    return machine.xfer("reply", "t1", "-m", "Forty-two")[0]["id"]


def test_an_answer_that_a_script_prints_is_acked_and_not_shown_again(machine):
    session, name, turn = with_a_task_out(machine)
    turn.script(f"text({WAIT})")
    reply = answer(machine)
    turn = session.next_turn()
    assert "Forty-two" in turn.news
    turn.say("Thanks")
    machine.wait_for_state(reply, "acked")
    wait_until(machine, name, "idle")
    assert_stays_quiet(session)


@pytest.mark.parametrize("comes", ["before the turn ends", "after it"])
def test_an_answer_to_a_script_that_has_yielded_is_still_shown(machine, comes):
    session, name, turn = with_a_task_out(machine)
    turn.script(f"text({WAIT})", yield_ms=1000)
    turn = session.next_turn()
    assert "Script running" in turn.news
    if comes == "after it":
        turn.say("I will wait")
        wait_until(machine, name, "idle")
        reply = answer(machine)
    else:
        reply = answer(machine)
        session.wait_for("Called xfer.wait")
        turn.say("I will wait")

    turn = session.next_turn()
    assert turn.times_shown(reply) >= 1
    assert machine.state(reply) != "acked"
    turn.say("Thanks")
    machine.wait_for_state(reply, "acked")
    wait_until(machine, name, "idle")


@pytest.mark.parametrize("hook", ["after a tool", "at a stop"])
def test_mail_that_a_noisy_shell_spoils_is_not_acked_and_the_person_is_told_why(machine, hook):
    app, name = set_up(machine)
    # bash reads this file as zsh reads ~/.zshenv.
    noise = {"BASH_ENV": str(machine.home / "noise")}
    write(machine.home / "noise", "echo Welcome\n")
    session = machine.session("codex", app, **noise)
    session.prompt("Do a job")
    turn = session.next_turn()
    task = machine.send(name, "Fix the login")
    if hook == "after a tool":
        turn.xfer("agents")
        turn = session.next_turn()
        assert turn.times_shown(task) == 0
    turn.say("Finished")

    turn = session.next_turn()
    session.wait_for("start-up files")
    assert turn.times_shown(task) == 1
    assert machine.state(task) == "delivered"
    assert "start-up files" in machine.run("xfer", "doctor", **noise).stderr
