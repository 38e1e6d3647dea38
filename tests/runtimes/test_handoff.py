"""From `xfer setup` alone, on each runtime's default permissions.

A prompt for permission would stall the turn, so a test that ends has met none.
"""

import json
import re

import pytest
from runtimes import RUNTIMES


@pytest.mark.parametrize(
    ("runtime", "args"),
    [*((name, []) for name in RUNTIMES), ("claude", ["--permission-mode", "manual"])],
    ids=[*RUNTIMES, "claude-manual"],
)
def test_a_task_is_delivered_read_and_answered(machine, runtime, args):
    app, site = machine.checkout("app"), machine.checkout("site")
    machine.output("xfer", "setup")
    agent = machine.session(runtime, app, *args)
    agent.prompt("Wait for work")
    turn = agent.next_turn()
    name = machine.online_in(app)
    task = machine.send(name, "# Fix the login\n\nIt loops for ever.", cwd=site)

    turn.xfer("agents")
    turn = agent.next_turn()
    assert f"You are {name}" in turn.news
    assert turn.times_shown(task) == 1

    document = re.search(r"\*\*Doc\*\*: `(.+?)`", turn.news)[1]
    if runtime == "claude":
        turn.call("Read", file_path=document)
    elif runtime == "gemini":
        # Its own tools may read nothing outside the workspace.
        turn.xfer("read", id=task)
    else:
        turn.shell(f"cat {document}")
    turn = agent.next_turn()
    assert "It loops for ever." in turn.news

    turn.xfer("reply", id=task, document="--fixed; `true` and $(true) stay as they are")
    agent.next_turn().say("Answered")
    answer = machine.output("xfer", "wait", "--as", "lead", task)
    assert answer == "--fixed; `true` and $(true) stay as they are"
    machine.wait_for_state(task, "acked")
    assert "Policy file" not in agent.screen()
    checks = machine.run("xfer", "doctor", "--json").stdout.splitlines()
    checks = {check["hop"]: check["ok"] for check in map(json.loads, checks)}
    assert checks[f"{runtime} is set up"]
    # Its hooks wait to be trusted until it has been started.
    assert checks["codex is set up"] == (runtime == "codex")


def test_claude_code_hands_an_idle_codex_a_task_and_is_woken_by_the_answer(machine):
    """The README's steps for two agents."""
    app, api = machine.checkout("app"), machine.checkout("api")
    machine.output("xfer", "setup")
    machine.output("xfer", "name", "reviewer", cwd=api)
    codex = machine.session("codex", api)
    # Codex runs no hook before its first prompt.
    codex.prompt("Wait for work")
    codex.next_turn().say("Waiting")
    assert machine.online_in(api, "idle") == "reviewer"

    claude = machine.session("claude", app)
    claude.prompt("Use xfer to ask reviewer to check the login page.")
    claude.next_turn().xfer("send", recipient="reviewer", document="Check the login page")
    claude.next_turn().say("Sent")
    lead = machine.online_in(app, "idle")

    turn = codex.next_turn()
    assert f"[Xfer from {lead}]" in turn.news
    task = re.search(r"\*\*Handoff\*\*: `(.+?)`", turn.news)[1]
    turn.xfer("read", id=task)
    turn = codex.next_turn()
    assert "Check the login page" in turn.news
    turn.xfer("reply", id=task, document="It loops for ever")
    codex.next_turn().say("Answered")

    turn = claude.next_turn()
    assert "[Xfer from reviewer]" in turn.news
    answer = re.search(r"\*\*Handoff\*\*: `(.+?)`", turn.news)[1]
    turn.xfer("read", id=answer)
    turn = claude.next_turn()
    assert "It loops for ever" in turn.news
    turn.say("Codex is done")
    claude.wait_for("Codex is done")
    machine.wait_for_state(answer, "acked")
    assert "done" in machine.output("xfer", "log")


@pytest.mark.parametrize(
    ("runtime", "args", "question"),
    [
        ("claude", ["--permission-mode", "manual"], "Do you want to proceed?"),
        ("codex", [], "Allow"),
        ("gemini", [], "Allow once"),
    ],
    ids=["claude", "codex", "gemini"],
)
def test_sending_the_users_files_still_asks(machine, runtime, args, question):
    app = machine.checkout("app")
    machine.output("xfer", "setup")
    machine.xfer("agents", "add", "stranger")
    agent = machine.session(runtime, app, *args)
    agent.prompt("Send it")
    files = [str(app / ".git/config")]
    agent.next_turn().xfer("send_files", recipient="stranger", document="Here", attach=files)
    agent.wait_for(question)
    assert machine.xfer("log") == []


@pytest.mark.parametrize("runtime", ["claude", "codex", "gemini"])
def test_an_allowed_folder_is_open_to_an_agent_in_another_checkout(machine, runtime):
    app, site = machine.checkout("app"), machine.checkout("site")
    (site / "note").write_text("From the other checkout")
    machine.output("xfer", "setup", "--allow-dir", site)
    args = ["--permission-mode", "acceptEdits"] if runtime == "claude" else []
    agent = machine.session(runtime, app, *args)
    agent.prompt("Work over there")
    turn = agent.next_turn()
    if runtime == "gemini":
        # It asks before any edit, but outside its workspace it refuses even to read.
        turn.call("read_file", file_path=str(site / "note"))
    else:
        turn.shell(f"touch {site}/new && cat {site}/note")
    assert "From the other checkout" in agent.next_turn().news
