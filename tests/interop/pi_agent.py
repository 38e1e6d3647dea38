"""The real pi, with the example extension, driven through its RPC mode."""

import json
import uuid

from processes import REPO

EXTENSION = REPO / "cli/pi"


class PiAgent:
    def __init__(self, deployment, model, cwd, *args, extension=EXTENSION):
        provider = {
            "baseUrl": f"{model.url}/v1",
            "api": "openai-completions",
            "apiKey": "unused",
            "models": [{"id": "mock"}],
        }
        settings = deployment.home / ".pi/agent"
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "models.json").write_text(json.dumps({"providers": {"mock": provider}}))
        self.process = deployment.spawn(
            EXTENSION / "node_modules/.bin/pi",
            *("--offline", "--no-session", "--mode", "rpc", "--provider", "mock"),
            *("--model", "mock", "--extension", extension, *args),
            cwd=cwd,
            XFER_NAME="worker",
        )

    def command(self, kind, **fields):
        request = uuid.uuid4().hex
        line = json.dumps({"id": request, "type": kind, **fields})
        print(line, file=self.process.child.stdin, flush=True)
        response = json.loads(self.process.line_with(request))
        assert response["success"], response
