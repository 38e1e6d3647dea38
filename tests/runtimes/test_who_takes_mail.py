"""One-shots and subagents leave mail alone."""

import re

import pytest
from runtimes import write
from scenes import (
    HOOK_RUNTIMES,
    WITH_SHELL,
    assert_keeper_ran,
    last_sent,
    set_up,
    started,
    stream_prompt,
    wait_until,
)
from terminal import Terminal


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_a_one_shot_runs_as_without_xfer_and_leaves_a_task_waiting(machine, runtime):
    app, name = set_up(machine)
    if runtime == "codex":
        # Only its terminal interface can trust hooks.
        machine.session("codex", app).kill()
    task = machine.send(name, "Fix the login")
    run = machine.one_shot(runtime, app, "Say hello")
    turn = machine.models[runtime].next_turn()
    assert turn.times_shown(task) == 0
    turn.say("Hello")
    assert run.wait() == 0
    assert machine.state(task) == "queued"
    assert_keeper_ran(machine, runtime)


@pytest.mark.parametrize("is_piped", [True, False])
def test_without_proc_a_piped_gemini_is_still_told_from_a_session(machine, is_piped):
    app, name = set_up(machine)
    # As on a Mac, the hook cannot see which files its runtime has open.
    hide = "for p in /proc/[0-9]*/fd; do mount -t tmpfs none $p 2>/dev/null; done"
    wrapper = machine.home / "wrapper"
    write(wrapper, f'#!/bin/sh\nexec unshare --mount sh -c \'{hide}; exec "$@"\' sh "$@"\n')
    wrapper.chmod(0o755)
    file = machine.home / ".gemini/settings.json"
    write(file, re.sub(r'("command": ")([^"]* hook )', rf"\1{wrapper} \2", file.read_text()))

    task = machine.send(name, "Fix the login")
    if is_piped:
        command = ["-c", "echo Review this | gemini; sleep 600"]
        terminal = Terminal("sh", command, machine.env | machine._keys["gemini"], app)
    else:
        terminal = machine.session("gemini", app)
        terminal.prompt("Review this")
    turn = machine.models["gemini"].next_turn()
    assert turn.times_shown(task) == (0 if is_piped else 1)
    turn.say("Looks fine")
    terminal.wait_for("Looks fine")
    machine.wait_for_state(task, "queued" if is_piped else "acked")
    assert_keeper_ran(machine, "gemini")


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_a_one_shot_with_a_name_of_its_own_takes_its_mail_and_ends(machine, runtime):
    app, _ = set_up(machine)
    if runtime == "codex":
        machine.session("codex", app).kill()
    machine.xfer("agents", "add", "worker", cwd=app)
    note = machine.notify("worker", "Fix the login")
    run = machine.one_shot(runtime, app, "See to your mail", XFER_NAME="worker")
    turn = machine.models[runtime].next_turn()
    assert turn.times_shown(note) == 1
    turn.say("Seen")
    assert run.wait() == 0
    machine.wait_for_state(note, "acked")
    wait_until(machine, "worker", "offline")


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_what_a_handlers_agent_sends_passes_its_task_on(machine, runtime):
    app, name = set_up(machine)
    machine.xfer("agents", "add", "worker", cwd=app)
    task = machine.send("worker", "Fix the login")
    run = machine.one_shot(runtime, app, "Pass it on", XFER_NAME="worker", XFER_ID=task)
    machine.models[runtime].next_turn().xfer("send", recipient=name, document="Yours")
    machine.models[runtime].next_turn().say("Passed on")
    assert run.wait() == 0
    assert last_sent(machine)["replyTo"] == task


def test_a_streamed_run_is_a_session_from_its_second_prompt_and_still_ends(machine):
    app, name = set_up(machine)
    note, model = machine.notify(name, "Fix the login"), machine.models["claude"]
    formats = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    run = machine.spawn("claude", "-p", *formats, cwd=app, **machine._keys["claude"])
    for times, answer in enumerate(["First answer", "Second answer"]):
        stream_prompt(run, "Go on")
        turn = model.next_turn()
        assert turn.times_shown(note) == times
        turn.say(answer)
        run.line_with(f'"result":"{answer}"')
    run.child.stdin.close()
    assert run.wait() == 0
    machine.wait_for_state(note, "acked")


def start_subagent(runtime, turn):
    prompt = "Look around"
    if runtime == "claude":
        turn.call("Agent", description="Look", prompt=prompt)
    elif runtime == "codex":
        turn._function({"namespace": "multi_agent_v1", "name": "spawn_agent"}, {"message": prompt})
    else:
        turn.call("invoke_agent", agent_name="generalist", prompt=prompt)


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_a_subagent_leaves_its_parents_task(machine, runtime):
    app, name = set_up(machine)
    session = started(machine, runtime, app, *(WITH_SHELL if runtime == "claude" else ()))
    session.prompt("Delegate it")
    start_subagent(runtime, session.next_turn())
    # Only Gemini's parent waits for its subagent.
    turns = [session.next_turn() for _ in range(1 if runtime == "gemini" else 2)]
    [child] = [turn for turn in turns if "Delegate it" not in "".join(turn.texts)]

    task = machine.send(name, "Fix the login")
    child.xfer("receive")
    child = session.next_turn()
    assert "A subagent takes no mail" in child.news
    assert child.times_shown(task) == 0
    assert machine.state(task) == "queued"

    if runtime == "gemini":
        child.call("complete_task", result={"response": "Nothing here"})
    else:
        [parent] = [turn for turn in turns if "Delegate it" in "".join(turn.texts)]
        parent.xfer("agents")
    parent = session.next_turn()
    assert "Delegate it" in "".join(parent.texts)
    assert parent.times_shown(task) == 1
