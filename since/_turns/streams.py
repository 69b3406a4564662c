"""Watching a stream go by, without changing its type or reading ahead."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from since._turns.formats.base import has

Scope = Callable[[], AbstractContextManager[Any]]
"""Entered around each step of a generator, since its body runs in its consumer's context."""


class Listener:
    """Is told of a stream's chunks and of its end. This one does nothing with them.

    Attributes:
        pulling: The stream is fetching a chunk, so a close that happens now is its own doing.
    """

    pulling = False

    def add(self, chunk: Any) -> None:
        pass

    def end(self, *, whole: bool) -> None:
        pass

    async def aend(self, *, whole: bool) -> None:
        pass


def tap(source: Iterator[Any], listener: Listener, scope: Scope = nullcontext) -> Generator[Any, Any, Any]:
    """Pass on all that a generator yields, receives and returns."""
    whole = False
    forward = getattr(source, "send", lambda _: next(source))
    step, argument = forward, None
    try:
        while True:
            listener.pulling = True
            try:
                with scope():
                    chunk = step(argument)
            except StopIteration as stop:
                whole = True
                return stop.value
            finally:
                listener.pulling = False
            listener.add(chunk)
            try:
                step, argument = forward, (yield chunk)
            except GeneratorExit:
                with scope():
                    getattr(source, "close", tuple)()
                raise
            except BaseException as error:
                if not hasattr(source, "throw"):
                    raise
                step, argument = source.throw, error
    finally:
        listener.end(whole=whole)


async def atap(
    source: AsyncIterator[Any], listener: Listener, scope: Scope = nullcontext
) -> AsyncGenerator[Any, Any]:
    """`tap` for an async generator."""
    whole = False
    forward = getattr(source, "asend", lambda _: anext(source))
    step, argument = forward, None
    try:
        while True:
            listener.pulling = True
            try:
                with scope():
                    chunk = await step(argument)
            except StopAsyncIteration:
                whole = True
                return
            finally:
                listener.pulling = False
            listener.add(chunk)
            try:
                step, argument = forward, (yield chunk)
            except GeneratorExit:
                await aclose(source, scope)
                raise
            except BaseException as error:
                if not hasattr(source, "athrow"):
                    raise
                step, argument = source.athrow, error
    finally:
        await listener.aend(whole=whole)


async def aclose(source: Any, scope: Scope = nullcontext) -> None:
    # A loop that shuts down closes all its generators at once, so this one may be closing already.
    if hasattr(source, "aclose") and not getattr(source, "ag_running", False):
        with scope():
            await source.aclose()


def as_async_generator(source: Any) -> Any:
    """A wrapper around an async generator function may give an iterator of its own."""
    return source if is_generator(source) else atap(source, Listener())


def is_generator(result: Any) -> bool:
    return type(result) in (GeneratorType, AsyncGeneratorType)


def tap_generator(result: Any, listener: Listener, scope: Scope = nullcontext) -> Any:
    return (atap if hasattr(result, "__anext__") else tap)(result, listener, scope)


def is_sdk_stream(result: Any) -> bool:
    return has(result, "response") and _source_name(result) is not None


def _source_name(stream: Any) -> str | None:
    """Where OpenAI's, Anthropic's and Google's streams keep their chunks. It is private, so never assumed."""
    names = ("_iterator", "generator")
    return next((name for name in names if has(stream, name) and is_generator(getattr(stream, name))), None)


def request_name(manager: Any) -> str | None:
    """Where an SDK's context manager keeps its request until it is entered. This is private too."""
    for name, request in getattr(manager, "__dict__", {}).items():
        sendable = inspect.isawaitable(request) or callable(request)
        if sendable and name.endswith(("_api_request", "_request_func")):
            return str(name)
    return None


def tap_sdk_stream(stream: Any, listener: Listener) -> None:
    if name := _source_name(stream):
        setattr(stream, name, tap_generator(getattr(stream, name), listener))

    # The SDKs' helpers close the HTTP response and leave the iterator suspended.
    async def aclosed() -> None:
        if not listener.pulling:
            await listener.aend(whole=False)

    after_close(stream.response, lambda: None if listener.pulling else listener.end(whole=False), aclosed)


def tap_body(response: Any, listener: Callable[[], Listener | None]) -> None:
    """Watch an HTTP response's bytes, which its text and its lines are made from too."""

    def watched(read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        source = read(*args, **kwargs)
        return source if (chosen := listener()) is None else tap_generator(source, chosen)

    with suppress(AttributeError):
        for name in ("iter_bytes", "aiter_bytes"):
            setattr(response, name, partial(watched, getattr(response, name)))


def after_close(response: Any, closed: Callable[[], None], aclosed: Callable[[], Any]) -> None:
    """Have an HTTP response report each time that it is closed."""
    with suppress(AttributeError):
        close, aclose = response.close, response.aclose

        def close_and_report() -> None:
            try:
                close()
            finally:
                closed()

        async def aclose_and_report() -> None:
            try:
                await aclose()
            finally:
                await aclosed()

        response.close, response.aclose = close_and_report, aclose_and_report


def is_iterable_stream(result: Any) -> bool:
    kind = type(result)
    if isinstance(result, str | bytes | list | tuple | Mapping) or hasattr(kind, "model_copy"):
        return False
    return _has_methods(kind, "__iter__", "__aiter__", "__next__", "__anext__")


def looks_like_stream(result: Any) -> bool:
    return _has_methods(type(result), "__next__", "__aiter__", "__anext__")


def _has_methods(kind: type, *names: str) -> bool:
    # Mocks and proxies have every method, and a `__class__` of their own that cannot be changed.
    pretends = any("__class__" in vars(base) for base in kind.__mro__[:-1])
    return not pretends and any(hasattr(kind, name) for name in names)


def tap_foreign_stream(stream: Any, listener: Listener) -> Any:
    """Watch another provider's stream.

    Python looks iteration up on the class, so the object moves to a subclass of the same name.
    A built-in iterator has no such room, and nothing to lose: it becomes a generator.

    Raises:
        TypeError: It is of another class that cannot be extended.
    """
    kind: Any = type(stream)
    if (
        kind.__module__ in ("builtins", "itertools")
        and hasattr(kind, "__next__")
        and not hasattr(kind, "close")
    ):
        return tap(stream, listener)
    methods = {
        name: method for name, method in _watching_methods(kind, listener).items() if hasattr(kind, name)
    }
    for name in ("close", "aclose", "__exit__", "__aexit__"):
        if inspect.isfunction(inspect.getattr_static(kind, name, None)):
            methods[name] = _ending(getattr(kind, name), listener)

    def finalize(self: Any) -> None:
        listener.end(whole=False)
        getattr(kind, "__del__", id)(self)

    namespace = {"__slots__": (), "__module__": kind.__module__, "__del__": finalize, **methods}
    object.__setattr__(stream, "__class__", type(kind)(kind.__name__, (kind,), namespace))
    return stream


def _ending(method: Callable[..., Any], listener: Listener) -> Callable[..., Any]:
    """A method that closes a stream, and then says so."""

    def close(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        finally:
            if not listener.pulling:
                listener.end(whole=False)

    async def aclose(*args: Any, **kwargs: Any) -> Any:
        try:
            return await method(*args, **kwargs)
        finally:
            if not listener.pulling:
                await listener.aend(whole=False)

    return aclose if inspect.iscoroutinefunction(method) else close


def _watching_methods(kind: Any, listener: Listener) -> dict[str, Any]:
    def next_chunk(self: Any) -> Any:
        if listener.pulling:  # Called by an `__iter__` that is watched already.
            return kind.__next__(self)
        try:
            chunk = kind.__next__(self)
        except BaseException as error:
            listener.end(whole=isinstance(error, StopIteration))
            raise
        listener.add(chunk)
        return chunk

    async def anext_chunk(self: Any) -> Any:
        if listener.pulling:
            return await kind.__anext__(self)
        try:
            chunk = await kind.__anext__(self)
        except BaseException as error:
            await listener.aend(whole=isinstance(error, StopAsyncIteration))
            raise
        listener.add(chunk)
        return chunk

    def iterate(self: Any) -> Any:
        source = kind.__iter__(self)
        return self if source is self else tap(_Borrowed(source, self), listener)

    def aiterate(self: Any) -> Any:
        source = kind.__aiter__(self)
        return self if source is self else atap(_Borrowed(source, self), listener)

    return {"__next__": next_chunk, "__anext__": anext_chunk, "__iter__": iterate, "__aiter__": aiterate}


class _Borrowed:
    """An iterator that its stream may use again, so leaving a loop must not close it."""

    def __init__(self, source: Any, stream: Any) -> None:
        self._source = source
        self._stream = stream  # Its finalizer must wait for the loop.

    def __iter__(self) -> "_Borrowed":
        return self

    def __aiter__(self) -> "_Borrowed":
        return self

    def __next__(self) -> Any:
        return next(self._source)

    def __anext__(self) -> Any:
        return anext(self._source)
