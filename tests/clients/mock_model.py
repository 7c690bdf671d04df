"""A model on loopback that plays a script, in the four protocols that real MCP clients speak."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    """Text for `arguments` makes it a call to a free-form tool, which only Responses has."""

    name: str
    arguments: dict | str


class Anthropic:
    path = "/v1/messages"

    def results(self, body):
        parts = [m["content"] for m in body["messages"] if isinstance(m["content"], list)]
        return [b["content"] for each in parts for b in each if b["type"] == "tool_result"]

    def events(self, step, number, tokens):
        if isinstance(step, Call):
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": step.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
        usage = {"input_tokens": tokens, "output_tokens": 10}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
        stop = {"stop_reason": "tool_use" if isinstance(step, Call) else "end_turn"}
        return [
            {"type": "message_start", "message": message | {"model": "mock", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses:
    path = "/v1/responses"

    def results(self, body):
        return [each["output"] for each in body["input"] if "output" in each]

    def events(self, step, number, tokens):
        if not isinstance(step, Call):
            content = [{"type": "output_text", "text": step}]
            item = {"type": "message", "role": "assistant", "content": content}
        elif isinstance(step.arguments, str):
            item = {"type": "custom_tool_call", "name": step.name, "input": step.arguments}
        else:
            item = {"type": "function_call", "name": step.name}
            item["arguments"] = json.dumps(step.arguments)
        item |= {"call_id": f"call_{number}"} if isinstance(step, Call) else {}
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
        ]


class Gemini:
    path = ":streamGenerateContent"

    def results(self, body):
        parts = (part for turn in body["contents"] for part in turn["parts"])
        return [
            part["functionResponse"]["response"] for part in parts if "functionResponse" in part
        ]

    def events(self, step, number, tokens):
        part = {"text": step}
        if isinstance(step, Call):
            part = {"functionCall": {"name": step.name, "args": step.arguments}}
        answer = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 10}
        return [{"candidates": [answer], "usageMetadata": usage}]


class Chat:
    path = "/v1/chat/completions"

    def results(self, body):
        return [each["content"] for each in body["messages"] if each["role"] == "tool"]

    def events(self, step, number, tokens):
        delta, reason = {"role": "assistant", "content": step}, "stop"
        if isinstance(step, Call):
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
            delta, reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        usage = {"prompt_tokens": tokens, "completion_tokens": 10}
        return [
            {"choices": [{"index": 0, "delta": delta}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
        ]


class MockModel(ThreadingHTTPServer):
    """Answers with the script's next step, and at its end with "done".

    A step is a `Call`, or a function from the results so far to one. The server also stands in
    for the clients' proxy, and refuses all that they would send elsewhere.

    Attributes:
        requests: The body of each request of the conversation. Those for a title are left out.
        results: What the client has said that each call gave, as JSON text.
    """

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.results = list(script), [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def step_for(self, protocol, body):
        if not (body.get("tools") or protocol.path == Responses.path):
            return "done"
        self.requests.append(body)
        self.results = [json.dumps(each, ensure_ascii=False) for each in protocol.results(body)]
        step = [*self.script[len(self.results) :], "done"][0]
        return step(self.results) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, protocols = self.path.partition("?")[0], (Anthropic(), Responses(), Gemini(), Chat())
        protocol = next((each for each in protocols if path.endswith(each.path)), None)
        if protocol is None or not path.startswith("/"):
            return self.send_error(404)
        step = self.server.step_for(protocol, json.loads(data))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in protocol.events(step, len(self.server.requests), len(data) // 4):
            kind = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())
        return self.wfile.write(b"data: [DONE]\n\n" * isinstance(protocol, Chat))

    def log_message(self, *_):
        pass
