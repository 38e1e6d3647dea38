"""A sender learns that nobody is on its task, and is not alarmed while somebody is."""

import re
import time

import pytest
from processes import wait_for
from scenes import WITH_SHELL, assert_stays_quiet, set_up, started, wait_until

MANUAL = ("--permission-mode", "manual")
REMINDER = "have not answered"
JOBS = {
    "api": "Add the export endpoint",
    "docs": "Document the export",
    "search": "Index exported files",
    "infra": "Add a bucket for exports",
    "web": "Add the export button",
}


def stall(machine, task):
    """Its cause, or None."""
    cause = machine.xfer("show", task)[0].get("stall", {}).get("cause")
    return cause and cause.removeprefix("STALL_CAUSE_").lower()


def wait_for_stall(machine, task, cause):
    wait_for(lambda: stall(machine, task) == cause)


def take_task(session):
    """Has the model read the task that woke it. Returns the task's id, and the turn after that."""
    turn = session.next_turn()
    task = re.search(r"\*\*Handoff\*\*: `([^`]+)` \(task\)", turn.news)[1]
    turn.xfer("read", id=task)
    return task, session.next_turn()


def finish(session, turn, task):
    turn.xfer("reply", id=task, document="Done")
    session.next_turn().say("Answered")


def at_work(machine, runtime, *args):
    """A session that has read a task. Returns it with its name, the task and its present turn."""
    app, name = set_up(machine)
    machine.output("xfer", "setup", "pi")
    session = machine.session(runtime, app, *args)
    session.prompt("Do a job")
    turn = session.next_turn()
    machine.send(name, "Fix the login")
    turn.xfer("agents")
    return session, name, *take_task(session)


def listen(lead, *wanted):
    """Lets the lead take what wakes it, calling no tool, until it is told all of `wanted`."""
    told = ""
    while not all(re.search(pattern, told) for pattern in wanted):
        turn = lead.next_turn()
        told += turn.news
        turn.say("Noted")
    return told


def test_a_lead_that_polls_nothing_is_told_the_truth_of_five_tasks(machine):
    checkouts = {name: machine.checkout(name) for name in ["lead", *JOBS]}
    machine.output("xfer", "setup", "claude")
    sessions = {
        name: machine.claude_apart(checkout, *MANUAL, XFER_NAME=name)
        for name, checkout in checkouts.items()
    }
    lead, api, docs, search, infra, web = sessions.values()
    lead.prompt("Hand out the work")
    for name, job in JOBS.items():
        wait_until(machine, name, "idle")
        lead.next_turn().xfer("send", recipient=name, document=job, own_checkout=True)
    lead.next_turn().say("Handed out")
    taken = {name: take_task(sessions[name]) for name in JOBS}
    tasks = {name: task for name, (task, _) in taken.items()}
    turns = {name: turn for name, (_, turn) in taken.items()}

    began = time.monotonic()
    docs.kill()
    turns["search"].xfer("reply", id=tasks["search"], document="3 of 5 formats", progress=True)
    search.next_turn().hit_limit()
    turns["infra"].shell("touch ../bucket")
    finish(api, turns["api"], tasks["api"])
    turns["web"].say("All done")
    turn = web.next_turn()
    assert REMINDER in turn.news
    finish(web, turn, tasks["web"])

    causes = {"docs": "gone", "search": "error", "infra": "blocked"}
    notices = [rf"`{name}`, is stalled \({cause}\)" for name, cause in causes.items()]
    told = listen(lead, "Xfer from api", "Xfer from web", *notices)
    assert time.monotonic() - began < 60
    assert told.count("[Xfer notice]") == 3
    status = machine.output("xfer", "status", cwd="/")
    print(status)
    assert re.match(r"infra +needs its user +claude", status.splitlines()[1])
    assert all(f"stalled ({cause})" in status for cause in causes.values())

    lead.prompt("Give the dead worker's task to api")
    lead.next_turn().xfer("retry", id=tasks["docs"][-8:], to="api")
    lead.next_turn().say("Retried")
    again, turn = take_task(api)
    assert JOBS["docs"] in turn.news
    finish(api, turn, again)

    turn = search.next_turn()
    assert f"still owe `{tasks['search']}`" in turn.news
    finish(search, turn, tasks["search"])
    infra.choose("1. Yes")
    finish(infra, infra.next_turn(), tasks["infra"])

    rest = [again, tasks["search"], tasks["infra"]]
    assert "[Xfer notice]" not in listen(lead, *(f"in reply to `{task}`" for task in rest))
    for task in [*rest, tasks["api"], tasks["web"]]:
        assert machine.xfer("show", task)[0]["outcome"] == "OUTCOME_DONE"


@pytest.mark.parametrize("runtime", ["claude", "codex", "gemini", "pi"])
def test_an_agent_that_forgets_to_reply_is_reminded_once_and_then_stalls(machine, runtime):
    session, _, task, turn = at_work(machine, runtime)
    turn.say("All done")
    turn = session.next_turn()
    assert REMINDER in turn.news and stall(machine, task) is None
    turn.say("Yes, all done")
    wait_for_stall(machine, task, "stopped")
    session.prompt("Tell the lead")
    turn = session.next_turn()
    wait_for_stall(machine, task, None)
    # Each gets the error that it does not try again by itself.
    (turn.hit_limit if runtime == "claude" else turn.fail)()
    wait_for_stall(machine, task, "error")


def test_codex_is_woken_again_after_a_429_in_a_woken_turn(machine):
    app, name = set_up(machine)
    session = started(machine, "codex", app)
    wait_until(machine, name, "idle")
    task = machine.send(name, "Fix the login")
    session.next_turn().hit_limit()
    wait_for_stall(machine, task, "error")
    again, turn = take_task(session)
    assert again == task
    wait_for_stall(machine, task, None)

    turn.hit_limit()
    wait_for_stall(machine, task, "error")
    note = machine.notify(name, "Later mail")
    assert session.next_turn().times_shown(note) == 1


@pytest.mark.parametrize(
    ("runtime", "args", "approval"),
    [("claude", MANUAL, "1. Yes"), ("codex", (), "Yes, proceed"), ("gemini", (), "Allow once")],
    ids=["claude", "codex", "gemini"],
)
def test_a_prompt_blocks_a_task_until_it_is_approved_however_long_the_tool_runs(
    machine, runtime, args, approval
):
    session, name, task, turn = at_work(machine, runtime, *args)
    command = "touch ../outside && tail -f ../outside"
    if runtime == "codex":
        escalation = {"sandbox_permissions": "require_escalated", "justification": "It is outside"}
        turn.call("exec_command", cmd=command, yield_time_ms=30_000, **escalation)
    else:
        turn.shell(command)
    wait_for_stall(machine, task, "blocked")
    assert re.search(rf"{name} +{runtime} +needs its user", machine.output("xfer", "agents"))
    session.choose(approval)
    wait_for_stall(machine, task, None)
    assert session.model.turns.empty(), "the tool has ended"


def test_background_work_is_no_stall_and_the_reminder_comes_after_it(machine):
    session, name, task, turn = at_work(machine, "claude", *WITH_SHELL)
    turn.call("Bash", command="until [ -e built ]; do sleep 1; done", run_in_background=True)
    session.next_turn().say("The build is running")
    wait_until(machine, name, "idle")
    assert_stays_quiet(session)
    assert stall(machine, task) is None
    (machine.home / "app/built").touch()
    session.next_turn().say("It has built")
    assert REMINDER in session.next_turn().news
