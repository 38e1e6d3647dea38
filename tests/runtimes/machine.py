"""A user's machine with the four runtimes installed and signed in, and a session of one."""

import os
import time

from deployment import Deployment
from mock_model import MockModel
from processes import binaries, wait_for
from runtimes import RUNTIMES
from terminal import Terminal


class Machine(Deployment):
    """Each runtime has one mock model, in `models`, which all its sessions call."""

    def __init__(self, home, programs):
        super().__init__(home)
        self.programs = programs
        path = os.pathsep.join([str(binaries()), str(programs), os.environ["PATH"]])
        self.env = {"PATH": path, "HOME": str(home), "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        self.models = {name: MockModel(runtime.format) for name, runtime in RUNTIMES.items()}
        self._keys = {
            name: runtime.sign_in(home, self.models[name].url) for name, runtime in RUNTIMES.items()
        }
        self._sessions = []

    def checkout(self, name):
        """Makes a checkout that the user has told every runtime to trust."""
        folder = super().checkout(name)
        for runtime in RUNTIMES.values():
            runtime.trust(self.home, folder)
        return folder

    def online_in(self, checkout, activity=""):
        """Waits for a session in `checkout`, perhaps to be `idle` or `busy`. Returns its name."""

        def find():
            for status in self.xfer("agents"):
                agent, doing = status["agent"], status.get("activity", "").lower()
                is_there = agent.get("workspace", {}).get("cwd") == str(checkout)
                if is_there and doing and doing.endswith(activity):
                    return agent["name"]

        return wait_for(find)

    def up(self):
        hub = self.spawn("xfer", "up")
        hub.line_with("xfer is up")
        return hub

    def session(self, runtime, cwd, *args, **env):
        """Starts the terminal interface, and returns once it takes a prompt."""
        env = self.env | self._keys[runtime] | env
        session = Session(runtime, self.models[runtime], args, env, cwd)
        self._sessions.append(session)
        RUNTIMES[runtime].wait_until_ready(self.home, session)
        return session

    def claude_apart(self, cwd, *args, **env):
        """A Claude Code with a mock model of its own, so that its turns mix with no other's."""
        model = MockModel(RUNTIMES["claude"].format)
        session = self.session("claude", cwd, *args, ANTHROPIC_BASE_URL=model.url, **env)
        session.model = model
        return session

    def resume(self, runtime, cwd, **env):
        """As `session`, going on with the last conversation in `cwd`."""
        return self.session(runtime, cwd, *RUNTIMES[runtime].resume, **env)

    def one_shot(self, runtime, cwd, prompt, *args, **env):
        """Starts `claude -p PROMPT` or its like, and returns the process."""
        env = self._keys[runtime] | env
        process = self.spawn(runtime, *RUNTIMES[runtime].one_shot, prompt, *args, cwd=cwd, **env)
        process.child.stdin.close()
        return process

    def close(self):
        for session in self._sessions:
            # pytest shows this if the test fails.
            print(f"--- The screen of {session.runtime}\n{session.screen()}")
            session.kill()
        super().close()


class Session(Terminal):
    def __init__(self, runtime, model, args, env, cwd):
        super().__init__(runtime, args, env, cwd)
        self.runtime, self.model = runtime, model

    def prompt(self, text):
        """Types a prompt or a slash command, and presses Enter."""
        shown = self.screen().count(text)
        self.type(text)
        wait_for(lambda: self.screen().count(text) > shown)
        # An Enter that follows the text at once is taken for part of a paste.
        time.sleep(0.5)
        typed = self.screen()

        def submitted():
            # Gemini ignores it while it loads a conversation.
            self.type("\r")
            time.sleep(0.5)
            return self.screen() != typed

        wait_for(submitted)

    def escape(self):
        self.type("\x1b")

    def next_turn(self):
        return self.model.next_turn()
