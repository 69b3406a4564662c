"""`FileTools.watch`: notices around a tool of the user's own."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from since._errors import UsageError
from since._threads import off_loop
from since.guard._engine import Engine
from since.guard._notices import FileWatcher, Run
from since.guard._results import ToolResult, paragraphs

P = ParamSpec("P")
R = TypeVar("R")


class Watch:
    """A context manager, sync or async, for one call; or a decorator, for any number."""

    def __init__(self, engine: Engine, name: str, reobserve: bool) -> None:
        self._engine, self._name, self._reobserve = engine, name, reobserve

    def __enter__(self) -> Run:
        self._run = Run()
        self._report = self._engine.report(self._name)
        self._watcher = FileWatcher(self._engine.handle, self._engine.scope.root, self._report)
        return self._run

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._finish(tell=failure is None)

    async def __aenter__(self) -> Run:
        return await off_loop(self.__enter__)

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        await off_loop(lambda: self._finish(tell=failure is None))

    def __call__(self, tool: Callable[P, R]) -> Callable[P, R]:
        inner = inspect.unwrap(tool)
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise UsageError("watch cannot decorate a generator. Use `with tools.watch(...)` inside it.")

        @wraps(tool)
        def watched(*args: Any, **kwargs: Any) -> object:
            watch, result = Watch(self._engine, self._name, self._reobserve), None
            watch.__enter__()
            try:
                result = tool(*args, **kwargs)
            finally:
                told = watch._with_notice(result)
            return told

        @wraps(tool)
        async def awatched(*args: Any, **kwargs: Any) -> object:
            watch, result = Watch(self._engine, self._name, self._reobserve), None
            await watch.__aenter__()
            try:
                result = await cast("Any", tool(*args, **kwargs))
            finally:
                told = await off_loop(lambda: watch._with_notice(result))
            return told

        is_async = any(map(inspect.iscoroutinefunction, (tool, type(tool).__call__)))
        return cast("Callable[P, R]", awatched if is_async else watched)

    def _with_notice(self, result: object) -> object:
        self._finish(tell=isinstance(result, str | ToolResult))
        if isinstance(result, ToolResult):
            return replace(result, text=paragraphs(result.text, self._run.notice))
        return (
            paragraphs(result, self._run.notice) if isinstance(result, str) and self._run.notice else result
        )

    def _finish(self, *, tell: bool) -> None:
        self._watcher.finish(self._run, tell=tell, reobserve=self._reobserve)
        self._report.save()
