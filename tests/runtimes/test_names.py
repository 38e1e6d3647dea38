"""A session is one agent, in its hooks, its tools and its shell, wherever it goes."""

import re

import pytest
from scenes import HOOK_RUNTIMES, WITH_SHELL, last_sent, set_up, started, wait_until


def name_of(session):
    """As its MCP tools see it."""
    session.prompt("Say who you are")
    session.next_turn().xfer("agents")
    turn = session.next_turn()
    name = re.search(r"You are (\S+?)\.(\n|\\n)", turn.news)[1]
    turn.say(f"I am {name}!")
    session.wait_for(f"I am {name}!")
    return name


@pytest.mark.parametrize("runtime", HOOK_RUNTIMES)
def test_of_two_sessions_in_a_checkout_the_one_that_asked_gets_the_answer(machine, runtime):
    app, name = set_up(machine)
    machine.xfer("agents", "add", "helper")
    first = started(machine, runtime, app)
    second = machine.session(runtime, app)
    assert name_of(second) == f"{name}-2"

    first.prompt("Ask the helper")
    first.next_turn().xfer("send", recipient="helper", document="Which port?", id="question")
    asker = first.next_turn()
    [answer] = machine.xfer("reply", "question", "-m", "8080")
    second.prompt("Tell me the news")
    assert second.next_turn().times_shown(answer["id"]) == 0
    asker.say("Asked")
    turn = first.next_turn()
    assert "Ask the helper" in "".join(turn.texts)
    assert turn.times_shown(answer["id"]) == 1


def test_a_second_codex_never_has_the_name_that_the_first_was_given(machine):
    app, _ = set_up(machine)
    first = started(machine, "codex", app, XFER_NAME="a")
    second = machine.session("codex", machine.checkout("shop"), XFER_NAME="b")
    name = name_of(second)
    assert name.startswith("shop-")
    second.prompt("Ask your shell")
    second.next_turn().shell("xfer name")
    turn = second.next_turn()
    assert turn.news.split()[-1] == name

    task = machine.send("a", "Fix the login")
    assert "Ask your shell" not in "".join((woken := first.next_turn()).texts)
    assert woken.times_shown(task) == 1


def test_a_worker_in_its_leads_checkout_is_still_itself(machine):
    app, lead = set_up(machine)
    session = started(machine, "claude", machine.checkout("tools"), *WITH_SHELL, "--add-dir", app)
    worker = name_of(session)
    leads_mail = machine.send(lead, "For the lead")
    session.prompt("Work there")
    session.next_turn().shell(f"cd {app} && xfer send {lead} -m Hello; xfer recv")
    assert f"no mail for {worker}" in session.next_turn().news
    sent = last_sent(machine)
    assert (sent["sender"], sent["agent"]["cwd"]) == (worker, str(app))
    assert machine.state(leads_mail) == "queued"


def test_geminis_shell_is_its_session(machine):
    app, name = set_up(machine)
    session = started(machine, "gemini", app, "--allowed-tools", "run_shell_command")
    session.prompt("Take a name")
    session.next_turn().shell("cd .. && xfer name tester")
    session.next_turn().say("Renamed")
    session.wait_for("Renamed")
    assert name_of(session) == "tester"
    assert machine.output("xfer", "name", cwd=app).strip() == name


def test_a_session_that_enters_a_worktree_stamps_it(machine):
    app, name = set_up(machine)
    machine.xfer("agents", "add", "helper")
    session = machine.session("claude", app, "--permission-mode", "manual")
    session.prompt("Work apart")
    session.next_turn().call("EnterWorktree", name="topic")
    session.next_turn().xfer("send", recipient="helper", document="Review this")
    session.next_turn()
    sent = last_sent(machine)
    assert (sent["sender"], sent["agent"]["root"]) == (name, str(app / ".claude/worktrees/topic"))


def test_codex_keeps_its_name_when_it_changes_directory(machine):
    app, name = set_up(machine)
    shop = machine.checkout("shop")
    session = started(machine, "codex", app)
    session.prompt(f"/cd {shop}")
    session.wait_for("~/shop")
    assert name_of(session) == name


def test_a_session_that_is_resumed_in_a_renamed_folder_gets_its_mail(machine):
    app, name = set_up(machine)
    conversation = "7d0c5c1e-52b4-4c8e-9d53-0f6f3f1f2a10"
    started(machine, "claude", app, "--session-id", conversation).kill()
    wait_until(machine, name, "offline")
    task = machine.send(name, "Fix the login")

    shop = machine.checkout("shop")
    machine.output("rm", "-rf", shop)
    app.rename(shop)
    session = machine.session("claude", shop, "--resume", conversation)
    assert session.next_turn().times_shown(task) == 1
