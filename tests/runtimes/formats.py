"""The wire formats of the vendors' models, each as far as its runtime needs."""

import json
import uuid

from mock_model import Turn


def _unique(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


class Messages(Turn):
    """Anthropic's, for Claude Code."""

    def answer_if_aside(self):
        if "count_tokens" in self.path:
            self.answer.put((200, "application/json", '{"input_tokens": 1}'))
        elif "</block>" in self.request.get("stop_sequences", []):
            # Auto mode asks a model about each call that no rule allows. This one finds no harm.
            content = [{"type": "text", "text": "<block>no</block>"}]
            message = self._message() | {"content": content, "stop_reason": "end_turn"}
            self.answer.put((200, "application/json", json.dumps(message)))
        elif not self.request.get("tools"):
            self.say("Untitled")

    def say(self, text):
        self._block({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def call(self, tool, /, **arguments):
        block = {"type": "tool_use", "id": _unique("toolu"), "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        self._block(block, delta, "tool_use")

    def xfer(self, tool, /, **arguments):
        self.call(f"mcp__xfer__{tool}", **arguments)

    def shell(self, command):
        self.call("Bash", command=command)

    def _message(self):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": _unique("msg"), "type": "message", "role": "assistant", "content": []}
        return message | {"model": self.request["model"], "usage": usage}

    def _block(self, block, delta, reason):
        message = self._message()
        usage = message["usage"]
        self.stream(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        )


class Responses(Turn):
    """OpenAI's, for Codex."""

    history = "input"

    def answer_if_aside(self):
        if "format" in self.request.get("text", {}):
            self.say('{"title": "Untitled"}')

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        self._item({"type": "message", "role": "assistant", "content": content})

    def call(self, tool, /, **arguments):
        self._function({"name": tool}, arguments)

    def xfer(self, tool, /, **arguments):
        self._function({"namespace": "mcp__xfer", "name": tool}, arguments)

    def shell(self, command):
        self.call("exec_command", cmd=command, login=False, yield_time_ms=30_000)

    def script(self, code, yield_ms=30_000):
        """How a current model calls tools. The script runs on after it has yielded."""
        code = f'// @exec: {{"yield_time_ms": {yield_ms}}}\n{code}'
        call = {"type": "custom_tool_call", "call_id": _unique("call"), "name": "exec"}
        self._item(call | {"input": code})

    def _function(self, name, arguments):
        call = {"type": "function_call", "call_id": _unique("call")}
        self._item(call | name | {"arguments": json.dumps(arguments)})

    def _item(self, item):
        response = {"id": _unique("resp")}
        self.stream(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item | {"id": _unique("item")}},
            {"type": "response.completed", "response": response},
        )


class GenerateContent(Turn):
    """Google's, for Gemini CLI."""

    history = "contents"

    def answer_if_aside(self):
        if ":streamGenerateContent" not in self.path:
            body = self._candidate({"text": "{}"}) | {"totalTokens": 1}
            self.answer.put((200, "application/json", json.dumps(body)))

    def say(self, text):
        self.stream(self._candidate({"text": text}))

    def call(self, tool, /, **arguments):
        self.stream(self._candidate({"functionCall": {"name": tool, "args": arguments}}))

    def xfer(self, tool, /, **arguments):
        self.call(f"mcp_xfer_{tool}", **arguments)

    def shell(self, command):
        self.call("run_shell_command", command=command)

    def _candidate(self, part):
        content = {"role": "model", "parts": [part]}
        return {"candidates": [{"content": content, "finishReason": "STOP"}]}


class Chat(Turn):
    """OpenAI's older one, for pi."""

    def say(self, text):
        self._choose({"delta": {"content": text}, "finish_reason": "stop"})

    def call(self, tool, /, **arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call-{len(self.texts)}", "function": function}
        self._choose({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"})

    def _choose(self, choice):
        chunk = {"object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}
        self.stream(chunk, end="data: [DONE]\n\n")

    def xfer(self, tool, /, **arguments):
        self.call(f"mcp__xfer__{tool}", **arguments)

    def shell(self, command):
        self.call("bash", command=command)
