"""The extension that `xfer setup` installs, in the real pi."""

import json

import pytest
from processes import REPO
from scenes import assert_keeper_ran


@pytest.fixture
def app(machine):
    app = machine.checkout("app")
    machine.output("xfer", "setup", "pi")
    return app


@pytest.fixture
def pi(machine, app):
    session = machine.session("pi", app, XFER_NAME="worker")
    machine.wait_until_online("worker")
    return session


@pytest.fixture
def busy_turn(pi):
    pi.prompt("Work on something long")
    return pi.next_turn()


def test_an_idle_agent_is_woken_and_acks_once_the_model_has_answered(machine, app, pi):
    note = machine.notify("worker", "Fix the login")
    turn = pi.next_turn()
    assert turn.times_shown(note) == 1
    assert machine.online_in(app, "busy") == "worker"
    assert machine.state(note) == "delivered"
    turn.say("Done")
    machine.wait_for_state(note, "acked")

    note = machine.notify("worker", "And the logout")
    assert pi.next_turn().times_shown(note) == 1


def test_mail_comes_at_a_stop_unless_it_was_cancelled(machine, pi, busy_turn):
    withdrawn = machine.send("worker", "Never mind")
    machine.xfer("cancel", withdrawn)
    wanted = machine.send("worker", "This instead")
    busy_turn.say("Done")
    turn = pi.next_turn()
    assert (turn.times_shown(withdrawn), turn.times_shown(wanted)) == (0, 1)


def test_mail_survives_an_interrupt(machine, pi, busy_turn):
    task = machine.send("worker", "Fix the login")
    pi.escape()
    assert pi.next_turn().times_shown(task) == 1


def test_mail_that_the_model_never_answered_comes_again_in_a_new_session(machine, app, pi):
    task = machine.send("worker", "Fix the login")
    pi.next_turn().fail()
    machine.online_in(app, "idle")
    assert machine.state(task) == "delivered"

    pi.prompt("/new")
    pi.wait_for("New session")
    pi.prompt("Try again")
    turn = pi.next_turn()
    assert turn.times_shown(task) == 1
    turn.say("Done")
    machine.wait_for_state(task, "acked")


def test_two_sessions_have_two_names_and_each_is_itself_in_its_shell(machine, app, pi):
    second = machine.session("pi", app, XFER_NAME="worker")
    machine.wait_until_online("worker-2")
    second.prompt("Who are you?")
    second.next_turn().shell("xfer name")
    turn = second.next_turn()
    assert turn.news.strip() == "worker-2"
    turn.xfer("send", recipient="worker", document="Hello")
    news = second.next_turn().news + pi.next_turn().news
    assert "[Xfer from worker-2]" in news


def test_a_one_shot_takes_no_mail(machine, app):
    name = machine.output("xfer", "name", cwd=app).strip()
    machine.xfer("agents", "add", name)
    task = machine.send(name, "Fix the login")
    run = machine.one_shot("pi", app, "Say hello")
    turn = machine.models["pi"].next_turn()
    assert turn.times_shown(task) == 0
    turn.say("Hello")
    assert (run.wait(), machine.state(task)) == (0, "queued")
    assert_keeper_ran(machine, "pi")


def test_a_lead_lists_its_tasks_waits_for_them_and_is_told_of_a_rejection(machine, pi, busy_turn):
    machine.xfer("agents", "add", "bob")
    turn = busy_turn
    for document in ("First job", "Second job"):
        turn.xfer("send", recipient="bob", document=document)
        turn = pi.next_turn()
    turn.xfer("tasks")
    turn = pi.next_turn()
    assert "First job" in turn.news and "Second job" in turn.news

    first, second = (machine.xfer("recv", "--as", "bob", "--no-ack")[0] for _ in range(2))
    ids = [first["handoff"]["id"], second["handoff"]["id"]]
    machine.xfer("reply", "--as", "bob", ids[0], "-m", "The first is done")
    machine.xfer("ack", "--as", "bob", ids[1], "--reject", "Not my repository")
    turn.xfer("wait", ids=ids)
    turn = pi.next_turn()
    assert "The first is done" in turn.news and "Not my repository" in turn.news


def test_it_fails_a_task_and_is_woken_by_a_notice(machine, pi):
    task = machine.send("worker", "Fix the login")
    pi.next_turn().xfer("reply", id=task, document="No such page", failed=True)
    pi.next_turn().say("Done")
    assert machine.run("xfer", "wait", "--as", "lead", task).returncode == 1

    own = machine.xfer("send", "--as", "worker", "lead", "-m", "Which page?")[0]["id"]
    machine.xfer("ack", "--as", "lead", own, "--reject", "Too late")
    news = pi.next_turn().news
    assert "[Xfer notice]" in news and "Too late" in news


def test_it_runs_from_a_checkout_and_in_rpc_mode_without_setup(machine):
    machine.up()
    extension = ["-e", REPO / "examples/pi", "--mode", "rpc"]
    rpc = machine.spawn("pi", *extension, XFER_NAME="worker", PI_OFFLINE="1")
    machine.wait_until_online("worker")
    task = machine.send("worker", "Fix the login")
    assert machine.models["pi"].next_turn().times_shown(task) == 1
    assert json.loads(rpc.line_with("agent_start"))["type"] == "agent_start"
