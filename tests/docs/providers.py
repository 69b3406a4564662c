"""One loopback server that answers as OpenAI, Anthropic and Ollama do."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import OFFLINE

PIECES = ("Hello ", "there.")
REPLY = "".join(PIECES)
_MESSAGE = {"role": "assistant", "content": REPLY}


def _openai(request):
    base = {"id": "1", "created": 0, "model": request["model"]}
    if not request.get("stream"):
        choice = {"index": 0, "message": _MESSAGE, "finish_reason": "stop"}
        return "application/json", json.dumps({**base, "object": "chat.completion", "choices": [choice]})
    chunks = [
        {**base, "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": piece}}]}
        for piece in PIECES
    ]
    return "text/event-stream", "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))


def _responses(request):
    content = [{"type": "output_text", "text": REPLY, "annotations": []}]
    message = {"id": "1", "type": "message", "role": "assistant", "status": "completed", "content": content}
    base = {"id": "1", "object": "response", "created_at": 0, "model": request["model"]}
    return "application/json", json.dumps({**base, "status": "completed", "output": [message]})


def _anthropic(request):
    return "application/json", json.dumps(
        {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [{"type": "text", "text": REPLY}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }
    )


def _ollama(request):
    return "application/json", json.dumps({"model": request["model"], "message": _MESSAGE, "done": True})


_ROUTES = {
    "/v1/chat/completions": _openai,
    "/v1/responses": _responses,
    "/v1/messages": _anthropic,
    "/api/chat": _ollama,
}


@contextmanager
def serving():
    """Gives the environment that points the SDKs here, and the list of the requests that arrive."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append(request)
            content_type, text = _ROUTES[self.path](request)
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        environment = {
            **OFFLINE,
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "test",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "test",
            "OLLAMA_HOST": url,
        }
        try:
            yield environment, requests
        finally:
            server.shutdown()
