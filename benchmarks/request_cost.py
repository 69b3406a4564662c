"""What a turn costs with 10,000 messages in each wire format. Run: python -m benchmarks.request_cost"""

import json
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from anthropic.types import TextBlock
from google.genai.types import Content, Part
from langchain_core.messages import AIMessage, HumanMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

from benchmarks.harness import Arm, compare, machine, report
from since import Store, since_time

MESSAGES = 10_000
Make = Callable[[str], Any]


def said(role: str, part: Make = str) -> Make:
    return lambda text: {"role": role, "content": text if part is str else [part(text)]}


def typed(kind: str) -> Make:
    return lambda text: {"type": kind, "text": text}


def output_message(text: str) -> ResponseOutputMessage:
    part = ResponseOutputText(type="output_text", text=text, annotations=[])
    return ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[part])


SHAPES: dict[str, tuple[Make, Make]] = {
    "strings": (said("user"), said("assistant")),
    "text parts": (said("user", typed("text")), said("assistant", typed("text"))),
    "Chat Completions objects": (said("user"), lambda t: ChatCompletionMessage(role="assistant", content=t)),
    "Anthropic objects": (
        said("user", typed("text")),
        said("assistant", lambda t: TextBlock(type="text", text=t)),
    ),
    "Responses objects": (said("user", typed("input_text")), output_message),
    "LangChain objects": (HumanMessage, AIMessage),
    "Gemini objects": (
        lambda text: Content(role="user", parts=[Part(text=text)]),
        lambda text: Content(role="model", parts=[Part(text=text)]),
    ),
}


def words(number: int) -> str:
    return f"Message {number}".ljust(200, ".")


def in_cpu_time(work: Callable[[], object]) -> Arm:
    def arm() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return arm


@cache
def seeded(parts: bool) -> Callable[[list[Any]], str]:
    """A chat function whose store has a block for every human message, first sent as a string or as parts."""
    decorate = since_time(store=Store(":memory:"), session_id="bench")
    chat = decorate(lambda messages: words(len(history)))
    human, model = SHAPES["text parts" if parts else "strings"]
    history: list[Any] = []
    while len(history) < MESSAGES:
        history.append(human(words(len(history))))
        history.append(model(chat(history[-3:])))
    return decorate(lambda messages: words(len(messages)))


def talker(human: Make, model: Make) -> Callable[[], None]:
    history = [(model if number % 2 else human)(words(number)) for number in range(MESSAGES)]
    first = history[0]
    chat = seeded(
        not isinstance(first["content"] if type(first) is dict else getattr(first, "content", 0), str)
    )

    def turn() -> None:
        history.append(human(words(len(history))))
        history.append(model(chat(history)))

    return turn


def main() -> None:
    print(machine())
    plain = [said("user")(words(number)) for number in range(MESSAGES)]
    for name, shape in SHAPES.items():
        times = compare({"turn": in_cpu_time(talker(*shape)), "json": in_cpu_time(lambda: json.dumps(plain))})
        report(f"turn, {MESSAGES:,} messages as {name}", times["turn"], "json.dumps", times["json"])


if __name__ == "__main__":
    main()
