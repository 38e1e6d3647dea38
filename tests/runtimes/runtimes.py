"""What is particular to each runtime: signing in to the mock, trusting a folder, and starting.

Nothing here changes a permission or a sandbox.
"""

import json
import re

from formats import Chat, GenerateContent, Messages, Responses
from processes import wait_for

KEY = "a-key-that-only-the-mock-sees"


def write(file, contents):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(contents if isinstance(contents, str) else json.dumps(contents, indent=2))


def read(file):
    return json.loads(file.read_text()) if file.exists() else {}


class Claude:
    format = Messages
    one_shot = ("-p",)
    resume = ("--continue",)

    def sign_in(self, home, url):
        state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        write(home / ".claude.json", state)
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}

    def trust(self, home, folder):
        state = read(home / ".claude.json")
        state.setdefault("projects", {})[str(folder)] = {"hasTrustDialogAccepted": True}
        write(home / ".claude.json", state)

    def wait_until_ready(self, _home, terminal):
        wait_for(lambda: re.search("(mode|edits) on", terminal.screen()))


class Codex:
    format = Responses
    one_shot = ("exec",)
    resume = ("resume", "--last")

    def sign_in(self, home, url):
        provider = f'name = "mock"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
        config = f'model = "mock"\nmodel_provider = "mock"\n\n[model_providers.mock]\n{provider}'
        write(home / ".codex/config.toml", config)
        return {}

    def trust(self, home, folder):
        with (home / ".codex/config.toml").open("a") as config:
            config.write(f'\n[projects."{folder}"]\ntrust_level = "trusted"\n')

    def wait_until_ready(self, home, terminal):
        """Trusts new hooks, as `xfer setup` tells the user to."""
        trusted = "trusted_hash" in (home / ".codex/config.toml").read_text()
        if (home / ".codex/hooks.json").exists() and not trusted:
            terminal.choose("Trust all and continue")
        terminal.wait_for(" default · ")


class Gemini:
    format = GenerateContent
    one_shot = ("-p",)
    resume = ("--resume", "latest")

    def sign_in(self, home, url):
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        write(home / ".gemini/settings.json", settings | {"model": {"name": "gemini-2.5-pro"}})
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}

    def trust(self, home, folder):
        file = home / ".gemini/trustedFolders.json"
        write(file, read(file) | {str(folder): "TRUST_FOLDER"})

    def wait_until_ready(self, _home, terminal):
        terminal.wait_for("Type your message")


class Pi:
    format = Chat
    one_shot = ("-p",)
    resume = ("--continue",)

    def sign_in(self, home, url):
        provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY}
        provider["models"] = [{"id": "mock"}]
        write(home / ".pi/agent/models.json", {"providers": {"mock": provider}})
        return {"PI_OFFLINE": "1"}

    def trust(self, home, folder):
        """pi asks only where a project has settings of its own."""

    def wait_until_ready(self, _home, terminal):
        terminal.wait_for("(auto)")


RUNTIMES = {"claude": Claude(), "codex": Codex(), "gemini": Gemini(), "pi": Pi()}
