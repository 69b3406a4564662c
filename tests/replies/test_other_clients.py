"""The real Gemini, Ollama and LangChain clients."""

import asyncio
import inspect
import json

import httpx
import ollama
import pytest
from google import genai
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage

from tests.formats.dialects import Interactions
from tests.replies.providers import BASE_URL, PIECES
from tests.support import said, user

ANSWERED = [("user", "Hi"), ("assistant", "Hello.")]


def finish(call):
    """Make a call of any kind, and read its result to the end."""

    async def main():
        result = call()
        result = await result if inspect.isawaitable(result) else result
        if hasattr(result, "__anext__"):
            return [chunk async for chunk in result]
        return list(result) if hasattr(result, "__next__") else result

    return asyncio.run(main())


def gemini(answer):
    transport = httpx.MockTransport(answer)
    options = {
        "base_url": BASE_URL,
        "httpx_client": httpx.Client(transport=transport),
        "httpx_async_client": httpx.AsyncClient(transport=transport),
    }
    return genai.Client(api_key="test", vertexai=False, http_options=options)


def events(*bodies):
    text = "".join(f"data: {json.dumps(body)}\n\n" for body in bodies)
    return httpx.Response(200, text=text, headers={"content-type": "text/event-stream"})


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("method", ["generate_content", "generate_content_stream"])
def test_gemini(timed, session, asynchronous, method):
    requests = []

    def body(text):
        parts = [{"text": "Hmm.", "thought": True}, {"text": text}]
        return {"candidates": [{"content": {"role": "model", "parts": parts}}]}

    def answer(request):
        requests.append(json.loads(request.content))
        if "stream" in request.url.path:
            return httpx.Response(200, text="".join(f"data: {json.dumps(body(p))}\n\n" for p in PIECES))
        return httpx.Response(200, json=body("Hello."))

    client = gemini(answer)
    generate = timed()(getattr((client.aio if asynchronous else client).models, method))
    block = session.block()
    finish(lambda: generate(model="m", contents=[genai.types.UserContent("Hi")]))
    assert requests[0]["contents"] == [{"role": "user", "parts": [{"text": "Hi"}, {"text": block}]}]
    assert said(session) == ANSWERED


@pytest.mark.parametrize("method", ["generate_content", "generate_content_stream"])
@pytest.mark.parametrize("ending", [{}, {"finishReason": "STOP"}])
def test_gemini_runs_a_function_itself(timed, session, method, ending):
    parts = [{"text": "Hello."}, {"functionCall": {"name": "weather", "args": {}}}]

    def weather() -> str:
        return "Sunny."

    def answer(request):
        body = {"candidates": [{"content": {"role": "model", "parts": [parts.pop()]}, **ending}]}
        return events(body) if "stream" in request.url.path else httpx.Response(200, json=body)

    client = gemini(answer)
    finish(
        lambda: timed()(getattr(client.models, method))(model="m", contents="Hi", config={"tools": [weather]})
    )
    assert said(session) == ANSWERED


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_gemini_interactions(timed, session, clock, asynchronous, stream):
    say, requests = Interactions(), []
    call = {"type": "function_call", "id": "a", "name": "f", "arguments": {"n": 1}}
    replies = [
        ("failed", {"type": "thought"}, []),
        ("requires_action", call, [{"type": "arguments_delta", "arguments": p} for p in ('{"n"', ":1}")]),
        ("completed", {"type": "model_output", "content": [say.text("Hello.")]}, map(say.text, PIECES)),
    ]

    def answer(request):
        requests.append(json.loads(request.content)["input"])
        status, step, deltas = replies.pop(0)
        if not stream:
            return httpx.Response(200, json={"id": "i", "status": status, "steps": [step]})
        start = {**step, "arguments": {}} if step is call else {"type": step["type"]}
        return events(
            {"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}},
            {"event_type": "step.start", "index": 0, "step": start},
            *({"event_type": "step.delta", "index": 0, "delta": delta} for delta in deltas),
            {"event_type": "step.stop", "index": 0},
            {"event_type": "interaction.completed", "interaction": {"id": "i", "status": status}},
        )

    client = gemini(answer)
    create = timed()((client.aio if asynchronous else client).interactions.create)
    block = session.block()
    for _ in range(2):
        finish(lambda: create(model="m", input=[say.text("Hi")], stream=stream))
    assert said(session) == [("user", "Hi")]
    clock.advance(minutes=5)
    session.prepare([say.user("Hi")])  # Another worker, with no reply yet.
    clock.advance(minutes=5)
    finish(lambda: create(model="m", input=[say.user("Hi"), call, *say.results({"a": "1"})], stream=stream))
    assert requests[0] == requests[1] == requests[2][:1] == [say.stamped("Hi", block)]
    assert said(session)[-1] == ("assistant", "Hello.")


def test_a_gemini_interaction_in_the_background_stores_no_empty_reply(timed, session):
    client = gemini(lambda request: httpx.Response(200, json={"id": "i", "status": "in_progress"}))
    timed()(client.interactions.create)(model="m", input="Hi", background=True)
    assert said(session) == [("user", "Hi")]


@pytest.mark.parametrize("client", [ollama.Client, ollama.AsyncClient])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("method", ["chat", "generate"])
def test_ollama(timed, session, client, stream, method):
    requests = []

    def body(text):
        if method == "generate":
            return {"response": text, "done": text != PIECES[0]}
        return {"message": {"role": "assistant", "content": text, "thinking": "Hmm."}}

    def answer(request):
        requests.append(json.loads(request.content))
        return httpx.Response(
            200, text="\n".join(json.dumps(body(p)) for p in (PIECES if stream else ["Hello."]))
        )

    call = timed()(getattr(client(host=BASE_URL, transport=httpx.MockTransport(answer)), method))
    text = f"Hi\n\n{session.block()}"
    finish(lambda: call("m", [ollama.Message(**user("Hi"))] if method == "chat" else "Hi", stream=stream))
    assert requests[0].get("messages", requests[0].get("prompt")) == (
        [user(text)] if method == "chat" else text
    )
    assert said(session) == ANSWERED


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "stream", "astream"])
def test_langchain(timed, session, method):
    received = []

    class Model(GenericFakeChatModel):
        def _generate(self, messages, *args, **kwargs):
            received.extend(messages)
            return super()._generate(messages, *args, **kwargs)

    call = timed()(getattr(Model(messages=iter(["Hello there."])), method))
    block = session.block()
    finish(lambda: call([HumanMessage("Hi")]))
    assert received == [HumanMessage(f"Hi\n\n{block}")]
    assert said(session) == [("user", "Hi"), ("assistant", "Hello there.")]


def test_a_graph_state_is_read_by_its_last_message(timed, session):
    graph = timed()(lambda input: {"messages": [*input["messages"], AIMessage("Hello.")]})
    graph({"messages": [HumanMessage("Hi")]})
    assert said(session) == ANSWERED
