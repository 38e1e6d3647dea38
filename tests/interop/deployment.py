"""The two real services in a scratch home, and the `xfer` command that talks to them."""

import json
import os
import subprocess

from processes import PATIENCE, Process, binaries, wait_for


class Deployment:
    def __init__(self, home):
        self.home = home
        self.env = {
            "PATH": f"{binaries()}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "XFER_HOME": str(home / "xfer"),
        }
        self.services = {}
        self.tcp = {}
        self._processes = []

    def spawn(self, *command, cwd=None, **env):
        self._processes.append(Process(command, self.env | env, cwd or self.home))
        return self._processes[-1]

    def run(self, *command, cwd=None, stdin="", **env):
        return subprocess.run(
            command,
            env=self.env | env,
            cwd=cwd or self.home,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )

    def output(self, *command, **options):
        done = self.run(*command, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def close(self):
        for process in reversed(self._processes):
            process.stop()

    def checkout(self, name):
        """Makes a git checkout of the project `name`, on the branch `fix/login`."""
        folder = self.home / name
        self.output("git", "init", "--initial-branch=fix/login", folder)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        self.output("git", *identity, "commit", "--allow-empty", "-m", "Start", cwd=folder)
        return folder

    def socket(self, service):
        """Unlike the TCP port, this address outlives a restart."""
        return f"unix:{self.home}/xfer/{service}.sock"

    def start(self, service, *flags):
        listen = ["--listen", self.socket(service), "--listen", "127.0.0.1:0"]
        process = self.spawn(f"{service}-svc", *listen, *flags, "--log-format", "json")
        self.services[service] = process
        listening = json.loads(process.line_with('"address":"http://'))
        self.tcp[service] = listening["address"].removeprefix("http://")

    def kill(self, service):
        self.services[service].child.kill()
        self.services[service].wait()

    @property
    def token(self):
        return (self.home / "xfer/token").read_text().strip()

    def xfer(self, *args, cwd=None):
        """Returns the messages that `xfer --json` printed."""
        lines = self.output("xfer", "--json", *args, cwd=cwd).splitlines()
        return [json.loads(line) for line in lines]

    def send(self, recipient, document, *flags, cwd=None):
        """Sends a task as `lead`, and returns its id."""
        sent = self.xfer("send", "--as", "lead", recipient, "-m", document, *flags, cwd=cwd)
        return sent[0]["id"]

    def notify(self, recipient, document):
        """As `send`, for mail that needs no answer, and so brings no reminder."""
        return self.send(recipient, document, "--notify")

    def receive(self, name):
        return self.xfer("recv", "--as", name, "--wait", f"{PATIENCE - 5}s")[0]

    def state(self, handoff):
        return self.xfer("show", handoff)[0]["state"].removeprefix("STATE_").lower()

    def wait_for_state(self, handoff, state):
        wait_for(lambda: self.state(handoff) == state)

    def wait_until_online(self, name):
        wait_for(lambda: name in [a["agent"]["name"] for a in self.xfer("agents") if "online" in a])
