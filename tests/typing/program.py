"""A user's program, which mypy reads and nothing runs.

Under --strict an unused ignore is an error, so each one asserts that its line is refused.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import assert_type

from openai import AsyncOpenAI, AsyncStream, OpenAI, Stream
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import since
from since import Drift, Session, Store, Turn, current_session, since_time

Messages = list[dict[str, str]]
store = Store(":memory:")


@since_time
def bare(messages: Messages, *, temperature: float = 1.0) -> str:
    return current_session().id


@since_time(store=store, session_id="alice", timezone="Asia/Kolkata", sitting_gap=600)
def chat(messages: Messages, model: str = "small") -> int:
    return 0


@since_time(store=lambda: store, session_id=lambda messages, user: user)
async def coroutine(messages: Messages, user: str) -> str:
    return user


@since_time(extract_chunk=lambda chunk: chunk.text)
def generator(prompt: str) -> Iterator[str]:
    yield prompt


@since_time
async def async_generator(prompt: str) -> AsyncIterator[str]:
    yield prompt


class Bot:
    @since_time(session_id="bot")
    def ask(self, messages: Messages, retries: int = 0) -> str:
        return ""

    @since_time
    async def aask(self, messages: Messages) -> str:
        return ""

    @classmethod
    @since_time
    def of_class(cls, messages: Messages) -> str:
        return ""

    @staticmethod
    @since_time
    def static(messages: Messages) -> str:
        return ""


class Service:
    def __init__(self, client: OpenAI) -> None:
        self.create = since_time(client.chat.completions.create)

    def stream(self) -> None:
        assert_type(self.create(model="m", messages=[], stream=True), Stream[ChatCompletionChunk])


async def signatures_are_kept(bot: Bot) -> None:
    assert_type(bare([], temperature=0.5), str)
    assert_type(chat(messages=[], model="large"), int)
    assert_type(await coroutine([], "alice"), str)
    assert_type(generator("hi"), Iterator[str])
    assert_type(async_generator("hi"), AsyncIterator[str])
    assert_type(bot.ask([], retries=1), str)
    assert_type(Bot.ask(bot, []), str)
    assert_type(await bot.aask([]), str)
    assert_type(Bot.of_class([]), str)
    assert_type(bot.of_class([]), str)
    assert_type(Bot.static([]), str)
    assert_type(bot.static([]), str)


def it_is_still_a_function(bot: Bot) -> tuple[Callable[[Messages], int], Callable[[Messages], str]]:
    assert_type(chat.__name__, str)
    return chat, bot.ask


async def overloads_are_kept(client: OpenAI, async_client: AsyncOpenAI) -> None:
    create = since_time(store=store)(client.chat.completions.create)
    assert_type(create(model="m", messages=[]), ChatCompletion)
    assert_type(create(model="m", messages=[], stream=True), Stream[ChatCompletionChunk])
    create(messages=[])  # type: ignore[call-overload]

    acreate = since_time(async_client.chat.completions.create)
    assert_type(await acreate(model="m", messages=[]), ChatCompletion)
    assert_type(await acreate(model="m", messages=[], stream=True), AsyncStream[ChatCompletionChunk])


def sessions_are_typed(bot: Bot, messages: Messages) -> None:
    assert_type(chat.session, Session)
    assert_type(bot.ask.session, Session)
    assert_type(chat.session.files.stale(), list[Drift])
    assert_type(chat.session.prepare(messages), Turn[Messages])
    assert_type(chat.session.replay(messages), Messages)


def mistakes_are_errors(bot: Bot) -> None:
    bare("hello")  # type: ignore[arg-type]
    chat([], modle="large")  # type: ignore[call-arg]
    generator(1)  # type: ignore[arg-type]
    bot.ask([], retries="1")  # type: ignore[arg-type]
    bot.ask()  # type: ignore[call-arg]
    since_time(compact="yes")  # type: ignore[call-overload]
    print(chat.sesion)  # type: ignore[attr-defined]
    print(since.Stor)  # type: ignore[attr-defined]


wrapped = since.wrap(AsyncOpenAI(), store=store, session_id=lambda **kwargs: "alice", compact=True)
assert_type(wrapped, AsyncOpenAI)
since.wrap(OpenAI(), sesion_id="alice")  # type: ignore[call-arg]
since.wrap(OpenAI(), history="all")  # type: ignore[arg-type]
