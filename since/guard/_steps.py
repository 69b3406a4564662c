"""One piece of logic for sync and async callers.

A call is a generator that does its blocking work itself, and yields each of the user's callbacks,
and each pause, to be run. It holds no lock at a yield.
"""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from inspect import isawaitable, iscoroutine
from typing import Generic, NamedTuple, TypeVar

from since._errors import UsageError
from since._threads import off_loop

T = TypeVar("T")
Callback = Callable[[], object]
Steps = Generator[Callback, object, T]
"""Each yield is answered with the callback's result, or with `Failed`."""


class _Done(Generic[T]):
    def __init__(self, value: T) -> None:
        self.value = value


class Failed(NamedTuple):
    error: Exception


def run(steps: Steps[T]) -> T:
    with closing(steps):
        answer = None
        while not isinstance(step := _advance(steps, answer), _Done):
            answer = _attempt(step)
            if isawaitable(answer):
                if iscoroutine(answer):
                    answer.close()
                raise UsageError(
                    "An async approve or resolver cannot run in a sync call. "
                    "Use `await tools.acall(...)` or `async with tools.writing(...)`."
                )
        return step.value


async def arun(steps: Steps[T], undo: Callback | None = None) -> T:
    """If the task is cancelled, `undo` runs once the step that is under way has ended."""
    turn = threading.Lock()

    def advance(answer: object) -> Callback | _Done[T]:
        with turn:
            return _advance(steps, answer)

    def abandon(undo: Callback) -> None:
        with turn:
            steps.close()
            undo()

    try:
        return await _driven(advance)
    except BaseException as error:
        if undo is not None and not isinstance(error, GeneratorExit):
            await off_loop(partial(abandon, undo))
        raise


async def _driven(advance: Callable[[object], Callback | _Done[T]]) -> T:
    answer = None
    while not isinstance(step := await off_loop(partial(advance, answer)), _Done):
        answer = await off_loop(partial(_attempt, step))  # A sync callback may wait for a person.
        if isawaitable(answer):
            try:
                answer = await answer
            except Exception as error:
                answer = Failed(error)
    return step.value


def _advance(steps: Steps[T], answer: object) -> Callback | _Done[T]:
    try:
        return steps.send(answer)
    except StopIteration as stop:
        return _Done(stop.value)


def _attempt(callback: Callback) -> object:
    try:
        return callback()
    except Exception as error:
        return Failed(error)
