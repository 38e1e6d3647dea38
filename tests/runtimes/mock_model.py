"""A model's server on loopback, whose every answer the test gives."""

import json
import queue
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from processes import PATIENCE


class Turn:
    """One request. The agent stays busy until it is answered.

    `texts` has the text of each message. Each format adds the answers: `say`, `call` for
    any tool, `xfer` for one of xfer's, and `shell`.
    """

    history = "messages"

    def __init__(self, path, request):
        self.path, self.request = path, request
        self.answer = queue.Queue()
        self.texts = [_text_of(message) for message in request.get(self.history, [])]

    def times_shown(self, handoff):
        return sum(text.count(f"**Handoff**: `{handoff}`") for text in self.texts)

    @property
    def news(self):
        """What came after the model last spoke: a prompt, a tool's result, a hook's text."""
        messages = self.request[self.history]
        spoken = [at for at, message in enumerate(messages) if _is_the_models(message)]
        return "\n".join(self.texts[max(spoken, default=-1) + 1 :])

    def fail(self):
        """Answers with an error that is not worth trying again."""
        error = {"type": "invalid_request_error", "code": 400, "message": "The mock refused"}
        self.answer.put((400, "application/json", json.dumps({"error": error})))

    def hit_limit(self):
        """Answers with a 429."""
        error = {"type": "rate_limit_error", "code": 429, "message": "Too many requests"}
        self.answer.put((429, "application/json", json.dumps({"type": "error", "error": error})))

    def stream(self, *events, end=""):
        def encode(event):
            name = f"event: {event['type']}\n" if "type" in event else ""
            return f"{name}data: {json.dumps(event)}\n\n"

        self.answer.put((200, "text/event-stream", "".join(map(encode, events)) + end))

    def answer_if_aside(self):
        """Answers a request that is no part of the conversation, such as for a title."""


def _is_the_models(message):
    return message.get("role") in ("assistant", "model") or message.get("type") == "function_call"


def _text_of(content):
    """The text of a message, however its format nests parts and the results of tools."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    if isinstance(content, dict):
        keys = ("text", "content", "output", "parts", "functionResponse", "response", "error")
        return _text_of([content.get(key) for key in keys])
    return content or ""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(json.dumps(request))
        turn = self.server.format(self.path, request)
        turn.answer_if_aside()
        if turn.answer.empty():
            self.server.turns.put(turn)
        # A test may leave a turn unanswered, and an agent may abort one.
        with suppress(ConnectionError):
            status, kind, body = turn.answer.get()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            if status == 429:
                # Otherwise Claude Code asks again for some minutes.
                self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class MockModel(ThreadingHTTPServer):
    def __init__(self, format):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.format = format
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = queue.Queue()
        # Every one, also those that are no part of a conversation.
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def next_turn(self):
        try:
            return self.turns.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"the model was not called in {PATIENCE} s") from None
