"""Steps that the tests of sessions share."""

import json
import queue

import pytest
from processes import wait_for
from runtimes import read, write

# How long a model must go uncalled for a test to say that nothing woke it.
QUIET = 4
HOOK_RUNTIMES = ["claude", "codex", "gemini"]
# Claude Code's default mode would ask the mock to judge each command.
WITH_SHELL = ("--permission-mode", "manual", "--allowedTools", "Bash")


def set_up(machine):
    """Returns a checkout, on a machine where `xfer setup` has run, and the checkout's name."""
    app = machine.checkout("app")
    machine.output("xfer", "setup", *HOOK_RUNTIMES)
    name = machine.output("xfer", "name", cwd=app).strip()
    machine.xfer("agents", "add", name, cwd=app)
    return app, name


def assert_keeper_ran(machine, runtime):
    """A hook that has failed shows no mail either, so a test of that needs this too."""
    log = (machine.home / ".local/state/xfer/keepers.log").read_text()
    assert f"keeps a {runtime} session" in log


def add_claude_hook(machine, event, command):
    file = machine.home / ".claude/settings.json"
    settings = read(file)
    settings["hooks"][event].append({"hooks": [{"type": "command", "command": command}]})
    write(file, settings)


def started(machine, runtime, cwd, *args, **env):
    """A session that has had one prompt, and is idle."""
    session = machine.session(runtime, cwd, *args, **env)
    session.prompt("Hello")
    session.next_turn().say("Ready for work")
    session.wait_for("Ready for work")
    return session


def activity(machine, name):
    """`busy`, `idle`, `idle_until_prompted` or `offline`."""
    found = [agent for agent in machine.xfer("agents") if agent["agent"]["name"] == name]
    word = found[0].get("activity", "offline") if found else "offline"
    return word.removeprefix("ACTIVITY_").lower()


def wait_until(machine, name, wanted):
    wait_for(lambda: activity(machine, name) == wanted)


def assert_stays_quiet(session):
    with pytest.raises(queue.Empty):
        print(session.model.turns.get(timeout=QUIET).news)


def last_sent(machine):
    return machine.xfer("log")[0]["handoff"]


def stream_prompt(process, text):
    """Gives a prompt to a `claude -p` that takes streamed input."""
    message = {"type": "user", "message": {"role": "user", "content": text}}
    process.child.stdin.write(json.dumps(message) + "\n")
    process.child.stdin.flush()
