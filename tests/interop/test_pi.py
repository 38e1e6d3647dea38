"""cli/pi, in the real pi, against a mock model."""

from contextlib import closing
from pathlib import Path

import pytest
from mock_model import MockModel
from pi_agent import PiAgent
from processes import wait_for


@pytest.fixture
def model():
    with closing(MockModel()) as model:
        yield model


@pytest.fixture
def pi(deployment, model, checkout):
    agent = PiAgent(deployment, model, checkout)
    deployment.wait_until_online("worker")
    return agent


@pytest.fixture
def busy_turn(pi, model):
    pi.command("prompt", message="Work on something long")
    return model.next_turn()


def send_and_see_it_arrive(deployment, document):
    """Returns once `xfer listen` has saved the document, which it does just before it prints."""
    handoff = deployment.send("worker", document)
    wait_for((deployment.home / f"xfer/docs/pi-xfer-{handoff}.md").exists)
    return handoff


def test_an_idle_agent_is_woken_and_its_reply_reaches_the_sender(
    deployment, model, pi, make_checkout
):
    theirs = make_checkout("site")
    task = deployment.send("worker", "Fix the login", cwd=theirs)
    turn = model.next_turn()
    assert turn.texts[-1].startswith("📨 [Xfer from lead]")
    assert f"**Sender cwd**: `{theirs}`" in turn.texts[-1]
    deployment.wait_for_state(task, "acked")

    answer = "--fixed; `true` and $(true) stay as they are"
    turn.call("xfer_reply", id=task, document=answer)
    reply = deployment.receive("lead")["handoff"]
    assert (reply["sender"], reply["replyTo"]) == ("worker", task)
    assert reply["document"].endswith(f"-->\n{answer}")


def test_mail_for_a_busy_agent_is_acked_only_as_it_enters_the_conversation(
    deployment, model, busy_turn
):
    first = send_and_see_it_arrive(deployment, "First")
    second = send_and_see_it_arrive(deployment, "Second")
    assert (deployment.state(first), deployment.state(second)) == ("delivered", "delivered")

    busy_turn.say("Done")
    turn = model.next_turn()
    deployment.wait_for_state(first, "acked")
    assert (turn.times_shown(first), turn.times_shown(second)) == (1, 0)
    assert deployment.state(second) == "delivered"

    turn.say("Done")
    assert model.next_turn().times_shown(second) == 1
    deployment.wait_for_state(second, "acked")


def test_mail_survives_an_interrupt(deployment, model, pi, busy_turn):
    task = send_and_see_it_arrive(deployment, "Fix the login")
    # What Esc does in the terminal.
    pi.command("clear_queue")
    pi.command("abort")

    assert model.next_turn().times_shown(task) == 1
    deployment.wait_for_state(task, "acked")


def test_mail_that_pi_drops_is_offered_again(deployment, model, checkout):
    PiAgent(deployment, model, checkout, extension=Path(__file__).with_name("lossy_pi.js"))
    deployment.wait_until_online("worker")
    task = deployment.send("worker", "Fix the login")

    assert model.next_turn().times_shown(task) == 1
    deployment.wait_for_state(task, "acked")


def test_mail_that_comes_again_after_a_reconnect_is_shown_once(deployment, model, busy_turn):
    task = send_and_see_it_arrive(deployment, "Fix the login")
    deployment.kill("receiver")
    deployment.start("receiver")
    # Mail comes in order, so the repeat has arrived by the time that this has.
    last = send_and_see_it_arrive(deployment, "Last")

    busy_turn.say("Done")
    model.next_turn().say("Done")
    turn = model.next_turn()
    assert (turn.times_shown(task), turn.times_shown(last)) == (1, 1)


def test_mail_that_is_cancelled_while_it_waits_is_not_shown(deployment, model, busy_turn):
    withdrawn = send_and_see_it_arrive(deployment, "Never mind")
    deployment.xfer("cancel", withdrawn)
    wanted = send_and_see_it_arrive(deployment, "This instead")

    busy_turn.say("Done")
    turn = model.next_turn()
    assert (turn.times_shown(withdrawn), turn.times_shown(wanted)) == (0, 1)


def test_a_new_session_gets_the_mail_that_the_old_one_left(deployment, model, pi, busy_turn):
    task = send_and_see_it_arrive(deployment, "Fix the login")
    pi.command("new_session")

    turn = model.next_turn()
    assert turn.times_shown(task) == 1
    assert "Work on something long" not in turn.texts
    deployment.wait_for_state(task, "acked")


def test_the_model_sees_a_refusal_finds_the_name_and_sends(deployment, model, busy_turn, checkout):
    deployment.xfer("agents", "add", "reviewer")
    busy_turn.call("xfer_send", recipient="--help", document="Review this")
    turn = model.next_turn()
    assert "refused" in turn.texts[-1]

    turn.call("xfer_agents")
    turn = model.next_turn()
    assert "reviewer" in turn.texts[-1]

    turn.call("xfer_send", recipient="reviewer", document="Hi", summary="--web", own_checkout=True)
    handoff = deployment.receive("reviewer")["handoff"]
    assert (handoff["sender"], handoff["agent"]["cwd"]) == ("worker", str(checkout))
    assert (handoff["summary"], handoff["editTarget"]) == ("--web", "EDIT_TARGET_RECIPIENT")


def test_an_agent_is_told_when_another_takes_its_name(deployment, model, pi, checkout):
    PiAgent(deployment, model, checkout, "--take-over")
    assert "taken over" in pi.process.line_with("No mail until /reload")

    task = deployment.send("worker", "Fix the login")
    assert model.next_turn().times_shown(task) == 1
