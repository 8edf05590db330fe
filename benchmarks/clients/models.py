"""Scripted stand-ins for four model APIs. Each makes the listed calls, and keeps what came back."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Step = tuple[str, Json]  # a tool, and its arguments

MOST_TURNS = 20


class Model(ThreadingHTTPServer):
    def __init__(self, script: list[Step]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.results = script, list[str]()
        self.first_request_chars = 0
        self.turns = 0
        self._awaits_result = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request: Json) -> list[Json]:
        """Events of the reply. A request with no tools is the client's own, such as for a title."""
        if not self.tools(request):
            return self.say("Done.")
        self.turns += 1
        self.first_request_chars = self.first_request_chars or len(json.dumps(request))
        if self._awaits_result:
            self.results.append(json.dumps(self.last_result(request)))
        self._awaits_result = False
        if len(self.results) == len(self.script) or self.turns > MOST_TURNS:
            return self.say("Done.")
        tool, arguments = self.script[len(self.results)]
        by_proxy = "call_write_tool", {"name": tool, "arguments": arguments}
        for wanted, sent in ((tool, arguments), by_proxy):
            if name := next((n for n in self.tools(request) if n.endswith(f"_{wanted}")), None):
                self._awaits_result = True
                return self.call(name, sent)
        return self.load(tool)

    def tools(self, request: Json) -> list[str]:
        raise NotImplementedError

    def last_result(self, request: Json) -> object:
        raise NotImplementedError

    def call(self, name: str, arguments: Json) -> list[Json]:
        raise NotImplementedError

    def say(self, text: str) -> list[Json]:
        raise NotImplementedError

    def load(self, tool: str) -> list[Json]:
        """Have a client that loads tools on demand offer this one."""
        return self.say(f"{tool} is not on offer.")


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events = self.server.answer(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Messages(Model):
    def tools(self, request: Json) -> list[str]:
        return [tool["name"] for tool in request.get("tools", ())]

    def last_result(self, request: Json) -> object:
        blocks = [b for m in request["messages"] for b in m["content"] if isinstance(b, dict)]
        return [block for block in blocks if block["type"] == "tool_result"][-1]

    def call(self, name: str, arguments: Json) -> list[Json]:
        block = {"type": "tool_use", "id": f"toolu_{self.turns}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._message(block, delta, "tool_use")

    def say(self, text: str) -> list[Json]:
        delta = {"type": "text_delta", "text": text}
        return self._message({"type": "text", "text": ""}, delta, "end_turn")

    def load(self, tool: str) -> list[Json]:
        return self.call("ToolSearch", {"query": f"select:mcp__alpacon__{tool}"})

    def _message(self, block: Json, delta: Json, stop_reason: str) -> list[Json]:
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{self.turns}", "type": "message", "role": "assistant"}
        message |= {"model": "scripted", "content": [], "usage": usage}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses(Model):
    def tools(self, request: Json) -> list[str]:
        offered = [*request.get("tools", ())]
        offered += [tool for item in request["input"] for tool in item.get("tools", ())]
        plain = [tool.get("name", tool["type"]) for tool in offered]
        return plain + [f"{t['name']}/_{n['name']}" for t in offered for n in t.get("tools", ())]

    def last_result(self, request: Json) -> object:
        return [item for item in request["input"] if item["type"].endswith("call_output")][-1]

    def call(self, name: str, arguments: Json) -> list[Json]:
        namespace, _, tool = name.partition("/_")
        item = {"type": "function_call", "namespace": namespace, "name": tool}
        return self._response(item | {"arguments": json.dumps(arguments)})

    def say(self, text: str) -> list[Json]:
        content = [{"type": "output_text", "text": text}]
        return self._response({"type": "message", "role": "assistant", "content": content})

    def load(self, tool: str) -> list[Json]:
        time.sleep(2)  # Codex starts its servers in the background, while a real model thinks
        search = {"type": "tool_search_call", "execution": "client", "arguments": {"query": tool}}
        return self._response(search)

    def _response(self, item: Json) -> list[Json]:
        response = {"id": f"resp_{self.turns}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item | {"call_id": f"c{self.turns}"}},
            {"type": "response.completed", "response": response},
        ]


class Gemini(Model):
    def tools(self, request: Json) -> list[str]:
        groups = request.get("tools", ())
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations", ())]

    def last_result(self, request: Json) -> object:
        return request["contents"][-1]["parts"]

    def call(self, name: str, arguments: Json) -> list[Json]:
        return self._candidate({"functionCall": {"name": name, "args": arguments}})

    def say(self, text: str) -> list[Json]:
        return self._candidate({"text": text})

    def _candidate(self, part: Json) -> list[Json]:
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class ChatCompletions(Model):
    def tools(self, request: Json) -> list[str]:
        return [tool["function"]["name"] for tool in request.get("tools", ())]

    def last_result(self, request: Json) -> object:
        return [message for message in request["messages"] if message["role"] == "tool"][-1]

    def call(self, name: str, arguments: Json) -> list[Json]:
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"c{self.turns}", "type": "function", "function": function}
        return self._choice({"tool_calls": [call]}, "tool_calls")

    def say(self, text: str) -> list[Json]:
        return self._choice({"content": text}, "stop")

    def _choice(self, delta: Json, finish_reason: str) -> list[Json]:
        choice = {"index": 0, "delta": {"role": "assistant"} | delta}
        return [{"id": "chat", "choices": [choice | {"finish_reason": finish_reason}]}]
