"""Another person's mail reaches no model until its user accepts it."""

import json

import pytest
from processes import wait_for
from scenes import assert_stays_quiet, last_sent, set_up, started, wait_until

# In every text that bob can choose.
SECRET = "zebra"
TASK = "held-task"
LINE = "xfer accept bob"
# Only the user's say is under test, so the runtime itself asks nothing.
ALLOWED = {"claude": ("--permission-mode", "manual", "--allowedTools", "Bash,mcp__xfer")}
ALLOWED["codex"] = ("--dangerously-bypass-approvals-and-sandbox",)
COMMANDS = [
    *["recv", "log", "log --json", "tasks --all", "agents --json"],
    *["show ID", "show ID --doc", "show ID --json", "show ID --attachments", "wait ID", "apply ID"],
    *["show ID --as other", "log --as other", "accept", "accept ID", "accept bob --as other"],
]


def send_as_bob(machine, name):
    token = machine.output("xfer", "token", "add", "bob").strip()
    checkout = machine.checkout("bobs")
    machine.output("git", "switch", "-c", SECRET, cwd=checkout)
    (checkout / SECRET).write_text(SECRET)
    send = ["send", name, "--id", TASK, "-m", f"Small {SECRET} fix", "--attach", SECRET]
    sent = machine.output("xfer", *send, cwd=checkout, XFER_TOKEN=token, XFER_NAME="bob")
    assert "held" in sent


def tools(machine):
    """As the server lists them, so that a new one is called too."""
    server = machine.spawn("xfer", "mcp", "--as", "lister")
    client = {"name": "test", "version": "0"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    for message in [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=server.child.stdin, flush=True)
    return json.loads(server.line_with("inputSchema"))["result"]["tools"]


def arguments(tool):
    """Aims the tool at the held task. A required argument that is new fails the test."""
    known = {"id": TASK, "ids": [TASK], "reply_to": TASK, "wait_seconds": 0, "all": True}
    known |= {"recipient": "bob", "document": "Hello"}
    schema = tool["inputSchema"]
    names = {*schema.get("required", []), *known.keys() & schema.get("properties", {}).keys()}
    return {name: known[name] for name in names}


def seen_by_model(session):
    return "".join(session.model.requests)


@pytest.mark.parametrize("runtime", ["claude", "codex"])
def test_no_request_holds_a_byte_of_held_mail_and_accepting_wakes_the_agent(machine, runtime):
    app, name = set_up(machine)
    session = started(machine, runtime, app, *ALLOWED[runtime])
    wait_until(machine, name, "idle")
    send_as_bob(machine, name)
    assert_stays_quiet(session)

    session.prompt("Look for mail")
    turn = session.next_turn()
    session.wait_for(LINE)
    assert LINE not in seen_by_model(session)
    for tool in tools(machine):
        turn.xfer(tool["name"], **arguments(tool))
        turn = session.next_turn()
        print(tool["name"], turn.news)
        if tool["name"] == "read":
            assert "accept" in turn.news
    script = "; ".join(f"xfer {command}" for command in COMMANDS)
    turn.shell(script.replace("ID", TASK))
    turn = session.next_turn()
    assert "this is an agent's shell" in turn.news
    assert "lastSeenAt" in turn.news, "the shell did not reach the hub"
    turn.say("Nothing for me")
    wait_until(machine, name, "idle")
    assert SECRET not in seen_by_model(session)

    machine.xfer("accept", "bob")
    turn = session.next_turn()
    assert turn.times_shown(TASK) == 1
    assert SECRET not in seen_by_model(session)
    turn.xfer("read", id=TASK)
    turn = session.next_turn()
    assert f"Small {SECRET} fix" in turn.news
    turn.xfer("reply", id=TASK, document="Fixed")
    session.next_turn().say("Answered")
    wait_for(lambda: last_sent(machine).get("summary") == "Fixed")
    assert machine.xfer("show", TASK)[0]["outcome"] == "OUTCOME_DONE"


@pytest.mark.parametrize("runtime", ["claude", "pi", "gemini"])
def test_the_terminal_gets_the_line_and_its_model_does_not(machine, runtime):
    app, name = set_up(machine)
    machine.output("xfer", "setup", "pi")
    session = started(machine, runtime, app)
    alerts_while_idle = runtime != "gemini"
    wait_until(machine, name, "idle" if alerts_while_idle else "idle_until_prompted")
    send_as_bob(machine, name)
    if alerts_while_idle:
        session.wait_for(LINE)
    assert_stays_quiet(session)
    session.prompt("Look for mail")
    session.next_turn().say("None")
    session.wait_for(LINE)
    session.prompt("Look again")
    session.next_turn().say("Still none")
    assert LINE not in seen_by_model(session)
