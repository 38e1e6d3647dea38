"""Work that goes between two machines for several rounds, on default permissions and sandboxes.

Each model knows only what its envelopes and its tools' results say.
"""

import re
from contextlib import closing
from pathlib import Path

import pytest
from machine import Machine
from processes import wait_for
from runtimes import write
from scenes import started

ORIGIN = "https://git.example/acme/app.git"


class Agent:
    """A session whose model is in the middle of a turn."""

    def __init__(self, session):
        self.session, self.turn = session, None

    def wake(self):
        """Returns the id of the handoff that woke it, and the envelope."""
        self.turn = self.session.next_turn()
        return found(r"\*\*Handoff\*\*: `(.+?)`", self.turn.news), self.turn.news

    def rest(self):
        self.turn.say("Over to them")

    def xfer(self, tool, **arguments):
        self.turn.xfer(tool, **arguments)
        return self._result()

    def write(self, file, text):
        if self.session.runtime == "codex":
            self.turn.shell(f"printf %s '{text}' >{file}")
        else:
            self.turn.call("Read", file_path=str(file))
            self._result()
            self.turn.call("Write", file_path=str(file), content=text)
        said = self._result()
        assert file.read_text() == text, said

    def _result(self):
        session = self.session

        def has_returned():
            # Codex asks before a tool sends or changes files, and Claude Code tells of auto mode.
            if "Allow for this session" in session.screen():
                session.choose("Allow for this session")
            elif "enter to continue" in session.screen():
                session.type("\r")
            return not session.model.turns.empty()

        wait_for(has_returned)
        self.turn = self.session.next_turn()
        return self.turn.news


def found(pattern, text):
    match = re.search(pattern, text)
    assert match, f"{pattern} is not in:\n{text}"
    return match[1]


@pytest.fixture
def laptop(machine):
    """A second machine of the same person, which has joined the first one's hub."""
    home = machine.home / "laptop"
    home.mkdir()
    machine.spawn("xfer", "up", "--share", "127.0.0.1").line_with("xfer is up")
    code = machine.output("xfer", "invite", "laptop", "--mine").strip()
    with closing(Machine(home, machine.programs)) as laptop:
        laptop.output("xfer", "join", code)
        yield laptop


@pytest.mark.parametrize(("leads", "works"), [("claude", "codex"), ("codex", "claude")])
def test_three_rounds_and_a_question_stay_in_one_worktree(machine, laptop, leads, works):
    mine, theirs = laptop.checkout("app"), machine.checkout("app")
    machine.output("git", "fetch", mine, cwd=theirs)
    machine.output("git", "reset", "--hard", "FETCH_HEAD", cwd=theirs)
    sessions = []
    for host, checkout, runtime in ((laptop, mine, leads), (machine, theirs, works)):
        host.output("git", "remote", "add", "origin", ORIGIN, cwd=checkout)
        host.output("git", "update-ref", "refs/remotes/origin/main", "HEAD", cwd=checkout)
        # The tools have to find this file too, though it is not in the usual place.
        write(host.home / "moved/git/ignore", "*.private\n")
        host.output("xfer", "setup", runtime)
        sessions.append(started(host, runtime, checkout, XDG_CONFIG_HOME=str(host.home / "moved")))
    lead, worker = map(Agent, sessions)
    name = machine.online_in(theirs, "idle")

    lead.session.prompt("Have the dev box work on the plan")
    lead.turn = lead.session.next_turn()
    lead.write(mine / "plan", "lead 1")
    lead.write(mine / "lead.private", "stays")
    lead.xfer("send_files", recipient=name, document="Work on the plan", with_changes=True)
    lead.rest()

    worktrees = set()
    for number in (1, 2, 3):
        task, envelope = worker.wake()
        place = found(f"run `xfer apply {task}` in `(.+?)`", envelope)
        assert place in (worktrees or {str(theirs)})
        worktree = Path(found(r"are in (\S+)\. Work", worker.xfer("apply", id=task, cwd=place)))
        worktrees.add(str(worktree))
        assert (worktree / "plan").read_text() == f"lead {number}"
        if number == 2:
            assert "`kind`: `task`" in envelope
            worker.xfer("reply", id=task, document="Which plan?", kind="task")
            worker.rest()
            question, asked = lead.wake()
            assert "It is a question about your task" in asked
            lead.xfer("reply", id=question, document="The only one")
            lead.rest()
            assert found("go on with task `(.+?)`", worker.wake()[1]) == task
        for file in ("plan", f"round-{number}", "worker.private"):
            worker.write(worktree / file, f"worker {number}")
        assert "`send_files` tool with `reply_to`, `with_changes` and that `cwd`" in envelope
        worker.xfer(
            "send_files", reply_to=task, document="Done", with_changes=True, cwd=str(worktree)
        )
        worker.rest()

        answer, envelope = lead.wake()
        place = found(f"run `xfer apply {answer} --here` in `(.+?)`", envelope)
        assert "Merged 2 files" in lead.xfer("apply", id=answer, here=True, cwd=place)
        assert (mine / "plan").read_text() == f"worker {number}"
        if number < 3:
            lead.write(mine / "plan", f"lead {number + 1}")
            assert "To send your edits along" in envelope
            lead.xfer(
                "send_files", reply_to=answer, document="More", kind="task", with_changes=True
            )
        lead.rest()

    assert len(worktrees) == 1
    both = {".git", "plan", "round-1", "round-2", "round-3"}
    assert {file.name for file in mine.iterdir()} == both | {"lead.private"}
    assert {file.name for file in worktree.iterdir()} == both | {"worker.private"}
    assert machine.output("git", "status", "--porcelain", cwd=theirs) == ""
    assert machine.xfer("tasks", "--as", name) == []
