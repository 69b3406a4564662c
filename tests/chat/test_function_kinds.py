"""A decorated function stays what it was."""

import asyncio
import contextlib
import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from since import Store, UsageError, current_session, since_time
from tests.support import HEADER, assistant, said, user

EXCHANGE = [("user", "hi"), ("assistant", "ab")]


@pytest.fixture
def timed(store):
    return since_time(store=store, session_id="alice")


def test_function_keeps_its_face_its_result_and_its_exception(timed):
    result, error = {"role": "assistant", "content": "ab"}, KeyError("boom")

    def chat(messages: list, *, fail: bool = False) -> dict:
        """Docs."""
        if fail:
            raise error
        return result

    decorated = timed(chat)
    assert (decorated.__name__, decorated.__doc__) == ("chat", "Docs.")
    assert inspect.signature(decorated) == inspect.signature(chat)
    assert decorated([user("hi")]) is result
    with pytest.raises(KeyError) as raised:
        decorated([user("hi")], fail=True)
    assert raised.value is error


def test_methods_partials_and_callable_objects(timed):
    class Agent:
        @timed
        def method(self, text):
            return text

        @timed
        @classmethod
        def on_class(cls, text):
            return text

        @timed
        @staticmethod
        def static(text):
            return text

        def __call__(self, text):
            return text

    agent = Agent()
    partial = functools.partial(lambda model, text: text, "small")
    for chat in (agent.method, Agent.on_class, agent.static, timed(agent), timed(partial)):
        assert chat("hi").startswith(f"hi\n\n{HEADER}")
    assert agent.method.session.id == "alice"


def test_generator_is_lazy_and_passes_on_send_throw_and_return(timed, session):
    @timed
    def chat(prompt):
        heard = yield "a"
        try:
            yield "b"
        except KeyError:
            return heard, current_session().id

    assert inspect.isgeneratorfunction(chat)
    stream = chat("hi")
    assert said(session) == []
    assert [next(stream), stream.send("heard")] == ["a", "b"]
    with pytest.raises(UsageError, match="only inside"):
        current_session()
    with pytest.raises(StopIteration) as stop:
        stream.throw(KeyError())
    assert stop.value.value == ("heard", "alice")
    assert said(session) == EXCHANGE


def test_async_generator_passes_on_send_and_close(timed, session):
    cleaned = []

    @timed
    async def chat(prompt):
        try:
            yield (yield "a")
            yield "never"
        finally:
            cleaned.append(current_session().id)

    async def main():
        stream = chat("hi")
        assert [await anext(stream), await stream.asend("b")] == ["a", "b"]
        await stream.aclose()
        assert cleaned == ["alice"]

    assert inspect.isasyncgenfunction(chat)
    asyncio.run(main())
    assert said(session) == EXCHANGE


def passing_through(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


async def answer(prompt):
    assert HEADER in prompt
    assert current_session().id == "alice"
    return "ab"


async def answer_in_pieces(prompt):
    yield await answer(prompt)


@pytest.mark.parametrize("wrapped", [lambda f: f, passing_through])
@pytest.mark.parametrize("function", [answer, answer_in_pieces])
def test_async_functions_never_use_the_store_on_the_loops_thread(
    store, session, monkeypatch, function, wrapped
):
    threads = set()
    database = store._backend.database
    for name in ("read", "write"):
        real = getattr(database, name)
        monkeypatch.setattr(
            database,
            name,
            lambda *session, real=real: threads.add(threading.current_thread()) or real(*session),
        )
    chat = since_time(store=store, session_id="alice")(wrapped(function))

    async def main():
        return await chat("hi") if function is answer else "".join([piece async for piece in chat("hi")])

    assert asyncio.run(main()) == "ab"
    assert threads
    assert threading.current_thread() not in threads
    assert said(session) == EXCHANGE


def test_sync_functions_that_return_or_run_a_coroutine(timed, session):
    runs_it = functools.wraps(answer)(lambda prompt: asyncio.run(answer(prompt)))
    assert timed(runs_it)("hi") == "ab"
    assert asyncio.run(timed(lambda prompt: answer(prompt))("hi")) == "ab"
    assert asyncio.run(timed(passing_through(answer))("hi")) == "ab"
    assert said(session) == EXCHANGE * 3


@pytest.mark.filterwarnings("ignore:Cannot read the reply")
def test_async_context_manager_stays_one(timed):
    async def main():
        async with timed(contextlib.asynccontextmanager(opened))("hi") as prompt:
            return prompt

    async def opened(prompt):
        yield prompt

    assert HEADER in asyncio.run(main())


def test_what_a_function_adds_to_its_list_reaches_the_caller_without_blocks(timed):
    @timed
    def chat(messages):
        messages.append(assistant("ok"))
        del messages[:-4]
        return "ok"

    history = []
    for text in "abc":
        history.append(user(text))
        chat(history)
    assert history == [user("b"), assistant("ok"), user("c"), assistant("ok")]


def test_decorated_function_calling_another_on_the_same_session_adds_one_block(timed, session):
    inner = timed(lambda messages: "ab" * messages[-1]["content"].count(HEADER))
    assert timed(lambda messages: inner(messages))([user("hi")]) == "ab"
    assert said(session) == EXCHANGE


@pytest.mark.parametrize("concurrency", ["threads", "tasks"])
def test_two_users_at_once_share_nothing(store, clock, concurrency):
    zones = {"alice": "Asia/Kolkata", "bob": "America/Chicago"}
    for name, hours in (("alice", 4), ("bob", 3)):
        store.session(name).record("user", f"{name}'s secret")
        clock.advance(hours=hours)
    timed = since_time(
        store=store, session_id=lambda name, prompt: name, timezone=lambda name, prompt: zones[name]
    )
    in_threads, in_tasks = threading.Barrier(2, timeout=30), asyncio.Barrier(2)

    @timed
    def chat(name, prompt):
        in_threads.wait()
        return f"{current_session().id}: {prompt}"

    @timed
    async def achat(name, prompt):
        await in_tasks.wait()
        return f"{current_session().id}: {prompt}"

    async def both():
        return await asyncio.gather(*(achat(name, name) for name in zones))

    with ThreadPoolExecutor(2) as pool:
        alice, bob = pool.map(chat, zones, zones) if concurrency == "threads" else asyncio.run(both())
    for seen, expected, foreign in (
        (alice, ["alice: alice", "UTC+05:30", "Gap: 7h "], "bob"),
        (bob, ["bob: bob", "UTC-05:00", "Gap: 3h "], "alice"),
    ):
        assert [text for text in expected if text in seen] == expected
        assert foreign not in seen
        assert "secret" not in seen
    assert not hasattr(chat, "session")


def test_hand_written_async_loop():
    async def main(session):
        turn = await session.aprepare([user("hi")])
        assert turn.messages == [user(f"hi\n\n{turn.block}")]
        await turn.afinish("ab")
        return said(session)

    with Store(":memory:") as store:
        assert asyncio.run(main(store.session(1))) == EXCHANGE
