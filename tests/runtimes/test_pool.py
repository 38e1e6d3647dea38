"""A pool of real one-shots, started with the manual's lines and left to itself."""

import re
import threading
import time

import pytest
from processes import REPO, wait_for
from runtimes import write

COMMANDS = {
    "claude": "claude -p --permission-mode acceptEdits",
    "codex": "codex exec --sandbox workspace-write",
}
LISTEN = ["listen", "--as", "fixer", "--shared", "--worktree", "--reply", "--exec"]
OUTAGE = 70


class Pool:
    """A sender's checkout, a clone for each member, and a hub that no command starts by itself."""

    def __init__(self, machine):
        self.machine, self.members = machine, {}
        self.app = machine.checkout("app")
        self.start_hub()
        token = (machine.home / "hub/token").read_text().strip()
        sockets = [f'{s} = "unix:{machine.home}/hub/{s}.sock"\n' for s in ("sender", "receiver")]
        write(
            machine.home / ".local/state/xfer/config.toml", f'{"".join(sockets)}token = "{token}"'
        )
        machine.output("xfer", "setup", *COMMANDS)

    def start_hub(self):
        self.hub = self.machine.spawn("xfer", "up", XFER_HOME=str(self.machine.home / "hub"))
        self.hub.line_with("xfer is up")

    def join(self, runtime):
        machine, clone = self.machine, self.machine.home / runtime
        if not clone.exists():
            machine.output("git", "clone", self.app, clone)
        env = machine._keys[runtime]
        self.members[runtime] = machine.spawn("xfer", *LISTEN, COMMANDS[runtime], cwd=clone, **env)
        self.members[runtime].line_with("listening")

    def send(self, job):
        arguments = ["--as", "lead", "fixer", "--id", job, "-m", f"# Write\n\nMake {job}.txt"]
        self.machine.xfer("send", *arguments, cwd=self.app)

    def outcome(self, job):
        return self.machine.xfer("show", job)[0]["outcome"].removeprefix("OUTCOME_").lower()

    def replies(self, job, kind):
        sent = [status["handoff"] for status in self.machine.xfer("log", "--limit", "100")]
        return [h for h in sent if h.get("replyTo") == job and h["kind"] == f"KIND_{kind}"]

    def answer_question(self, job):
        question = wait_for(lambda: self.replies(job, "TASK"))[0]["id"]
        wait_for(lambda: self.outcome(job) == "working")
        self.machine.xfer("reply", "--as", "lead", question, "-m", "In green", cwd=self.app)

    def merge(self, job):
        """Checks that `job` has one answer, which brings its own file and nothing else."""
        [answer] = self.replies(job, "NOTIFICATION")
        assert self.machine.output("xfer", "show", answer["id"], "--doc").endswith(f"Made {job}\n")
        said = self.machine.output("xfer", "apply", answer["id"], "--here", cwd=self.app)
        assert said.strip().endswith(f"Merged 1 file: {job}.txt"), said
        assert (self.app / f"{job}.txt").read_text() == f"{job}\n"

    def worktrees(self):
        return sorted(path.name for path in self.machine.home.glob("*/.xfer-worktrees/*-xfer-*"))


def job_of(turn):
    return re.search(r"Make (\S+)\.txt", "\n".join(turn.texts))[1]


def has_begun(turn):
    return turn.news != "\n".join(turn.texts)


def work(runtime, turn, asks=False):
    """Plays a model that writes one file, and perhaps asks a question first."""
    job = job_of(turn)
    if asks and "In green" not in "\n".join(turn.texts):
        if has_begun(turn):
            turn.say("I have asked")
        else:
            turn.xfer("reply", id=job, kind="task", document="In which colour?")
    elif has_begun(turn):
        turn.say(f"Made {job}")
    elif runtime == "claude":
        turn.call("Write", file_path=f"{job}.txt", content=f"{job}\n")
    else:
        turn.shell(f"echo {job} >> {job}.txt")


def serve(machine, runtime, model):
    def run():
        while True:
            model(runtime, machine.models[runtime].turns.get())

    threading.Thread(target=run, daemon=True).start()


@pytest.mark.parametrize("runtime", COMMANDS)
def test_a_worker_asks_a_question_and_then_sends_back_its_edits(machine, runtime):
    for page in ("docs/handlers.md", "examples/workers.yaml"):
        assert COMMANDS[runtime] in (REPO / page).read_text()
    pool = Pool(machine)
    serve(machine, runtime, lambda runtime, turn: work(runtime, turn, asks=True))
    pool.join(runtime)
    pool.send("shed")
    pool.answer_question("shed")
    wait_for(lambda: pool.outcome("shed") == "done")
    pool.merge("shed")


@pytest.mark.timeout(900)
def test_twenty_jobs_outlast_a_night_of_trouble(machine):
    pool, jobs = Pool(machine), [f"job-{number}" for number in range(20)]
    kill_at, hub_goes_at, asking, hopeless = jobs[5], jobs[9], jobs[12], jobs[15]
    refusing, last_turns, finished = threading.Event(), {}, []

    def model(runtime, turn):
        job = job_of(turn)
        if refusing.is_set() or job == hopeless:
            turn.fail()
        elif job in (kill_at, hub_goes_at) and has_begun(turn) and job not in last_turns:
            last_turns[job] = runtime, turn
        else:
            finished.extend([job] if has_begun(turn) else [])
            work(runtime, turn, asks=job == asking)

    def paused():
        return [p for agent in machine.xfer("agents") for p in agent.get("paused", [])]

    refusing.set()
    for runtime in COMMANDS:
        serve(machine, runtime, model)
        pool.join(runtime)
    for job in jobs:
        pool.send(job)
    for member in pool.members.values():
        member.line_with("pausing for")
    assert "The mock refused" in wait_for(paused)[0]["cause"]
    refusing.clear()

    runtime, _ = wait_for(lambda: last_turns.get(kill_at))
    pool.members[runtime].child.kill()
    pool.join(runtime)

    runtime, turn = wait_for(lambda: last_turns.get(hub_goes_at))
    pool.hub.child.kill()
    work(runtime, turn)
    time.sleep(OUTAGE)
    pool.start_hub()

    pool.answer_question(asking)
    for job in jobs:
        wait_for(lambda job=job: pool.outcome(job) in ("done", "failed"))
    assert [job for job in jobs if pool.outcome(job) != "done"] == [hopeless]
    assert "The mock refused" in machine.xfer("show", hopeless)[0]["rejectReason"]
    assert hub_goes_at not in finished, "it ran again"
    for job in jobs:
        if job != hopeless:
            pool.merge(job)
    wait_for(lambda: len(pool.worktrees()) == 1)
    assert pool.worktrees()[0].endswith(hopeless)
