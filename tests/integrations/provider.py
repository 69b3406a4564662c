"""A model behind a mocked transport, for Chat Completions and Responses."""

import json
from itertools import count

import httpx2
import openai

BASE_URL = "http://127.0.0.1:9/v1"
FAILURE = object()


def calls(name, **arguments):
    return name, json.dumps(arguments)


def text_of(item):
    content = item.get("content") or item.get("output") or ""
    return content if isinstance(content, str) else "\n\n".join(part.get("text", "") for part in content)


class Provider:
    """Answers with what `script` holds next: text, `calls(...)` or FAILURE. Else with "Reply N."."""

    def __init__(self):
        self.script, self.bodies = [], []
        self._ids, self._replies = count(1), count(1)
        transport = httpx2.MockTransport(self._answer)
        options = {"api_key": "test", "base_url": BASE_URL, "max_retries": 0}
        self.http, self.async_http = (
            httpx2.Client(transport=transport),
            httpx2.AsyncClient(transport=transport),
        )
        self.client = openai.OpenAI(http_client=self.http, **options)
        self.async_client = openai.AsyncOpenAI(http_client=self.async_http, **options)

    @property
    def requests(self):
        """The conversation of each request, without its system prompt."""
        held = (body.get("messages") or body.get("input", []) for body in self.bodies)
        return [[item for item in items if item.get("role") != "system"] for items in held]

    @property
    def texts(self):
        """Of the newest request."""
        return [text_of(item) for item in self.requests[-1]]

    def _answer(self, request):
        self.bodies.append(body := json.loads(request.content))
        reply = self.script.pop(0) if self.script else f"Reply {next(self._replies)}."
        if reply is FAILURE:
            return httpx2.Response(400, json={"error": {"message": "Not now."}})
        whole, events = (_chat if "messages" in body else _responses)(reply, next(self._ids))
        if not body.get("stream"):
            return httpx2.Response(200, json=whole)
        text = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, events), "[DONE]"))
        return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def _chat(reply, number):
    if isinstance(reply, str):
        message, deltas, reason = {"content": reply}, [{"content": reply[:3]}, {"content": reply[3:]}], "stop"
    else:
        function = {"name": reply[0], "arguments": reply[1]}
        message = {"tool_calls": [{"index": 0, "id": f"c{number}", "type": "function", "function": function}]}
        deltas, reason = [message], "tool_calls"

    def envelope(kind, **choice):
        choices = [{"index": 0, **choice}]
        return {"id": f"r{number}", "object": kind, "created": 1, "model": "m", "choices": choices}

    events = [envelope("chat.completion.chunk", delta={"role": "assistant", **delta}) for delta in deltas]
    events.append(envelope("chat.completion.chunk", delta={}, finish_reason=reason))
    message = {"role": "assistant", "content": None, **message}
    return envelope("chat.completion", message=message, finish_reason=reason), events


def _responses(reply, number):
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": f"c{number}", "name": reply[0], "arguments": reply[1]}
    output = [{"id": f"i{number}", "status": "completed", **item}]
    whole = {"id": f"resp_{number}", "object": "response", "status": "completed", "output": output}
    return whole, [{"type": "response.completed", "sequence_number": 0, "response": whole}]
