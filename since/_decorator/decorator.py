"""`@since_time`."""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from since._backend import Backend, Handle, SessionId, Settings, session_name
from since._decorator import calls, defaults
from since._decorator.calls import Call, Plan
from since._errors import SinceError, StoreError, UsageError
from since._session import Session
from since._threads import running_loop
from since._time import Duration, Zone
from since._turns import streams
from since._turns.options import Options, checked_history, checked_tool_ttl
from since._turns.replies import Hook, Readers

if TYPE_CHECKING:
    from since._store import Store

F = TypeVar("F", bound=Callable[..., Any])
F_co = TypeVar("F_co", bound=Callable[..., Any], covariant=True)
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class Decorated(Protocol[F_co]):
    """The function with all its overloads, and a `session`. A `ParamSpec` would keep only the first."""

    session: Session
    __name__: str

    @property
    def __call__(self) -> F_co: ...

    @overload
    def __get__(  # A class method.
        self: "Decorated[Callable[Concatenate[type[T], P], R]]", instance: T | None, owner: type[T], /
    ) -> "Decorated[Callable[P, R]]": ...
    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "Decorated[Callable[Concatenate[T, P], R]]", instance: T, owner: type | None = None, /
    ) -> "Decorated[Callable[P, R]]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> Self: ...  # A static method.


@overload
def since_time(function: F, /) -> Decorated[F]: ...
@overload
def since_time(
    *,
    store: "Store | Callable[[], Store] | None" = None,
    session_id: SessionId | Callable[..., SessionId] | None = None,
    timezone: Zone | Callable[..., Zone | None] | None = None,
    extract_reply: Hook | None = None,
    extract_chunk: Hook | None = None,
    arg: str | None = None,
    sitting_gap: Duration | None = None,
    compact: bool = False,
    strict: bool = False,
    history: int | None = None,
    recall: bool = False,
    tool_ttl: Mapping[str, Duration | None] | None = None,
) -> Callable[[F], Decorated[F]]: ...
def since_time(
    function: Any = None,
    /,
    *,
    store: Any = None,
    session_id: Any = None,
    timezone: Any = None,
    extract_reply: Hook | None = None,
    extract_chunk: Hook | None = None,
    arg: str | None = None,
    sitting_gap: Duration | None = None,
    compact: bool = False,
    strict: bool = False,
    history: int | None = None,
    recall: bool = False,
    tool_ttl: Mapping[str, Duration | None] | None = None,
    **unknown: object,
) -> Any:
    """Add the time, the gaps, the sittings and the stale files to each turn of a chat function.

    The block goes into a copy of the newest human message, and earlier blocks are put back as
    they were sent. Where the id is fixed, the decorated function has a `session` attribute.

    Args:
        function: A function, method, coroutine function, generator function or SDK method.
        store: A `Store`, or a callable that returns one. By default `Store()`.
        session_id: One person's conversation, or a callable that is given the call's own
            arguments. Leave it out only in a single-user program.
        timezone: The person's zone, or a callable like `session_id`. None keeps the stored one.
        extract_reply: Gives the text of a result; None from it means "use the built-in readers".
        extract_chunk: The same for one chunk of a stream.
        arg: The parameter that holds the conversation. By default `messages`, `input`,
            `contents` or `prompt`, else the first.
        sitting_gap: The longest pause inside a sitting, as a timedelta or seconds.
        compact: Make the block one line where there is no new sitting and nothing stale.
        strict: Raise, instead of warning, where a request would go out without its block.
        history: Put at most so many stored messages before the caller's own. Needs `session_id`.
        recall: Quote in the block the messages of a time that the person names. Needs `session_id`.
        tool_ttl: How long each tool's results stay fresh, by its name; `"*"` is any other tool.

    Raises:
        UsageError: An option is wrong, or the function takes no conversation.
    """
    if unknown:
        names = ", ".join(since_time.__kwdefaults__ or ())
        raise UsageError(f"since_time has no option {next(iter(unknown))!r}. Its options are {names}.")
    for name, hook in (("extract_reply", extract_reply), ("extract_chunk", extract_chunk)):
        if hook is not None and (not callable(hook) or inspect.iscoroutinefunction(hook)):
            raise UsageError(f"{name} must be a sync function that returns text or None, not {hook!r}.")
    for name, flag in (("compact", compact), ("strict", strict), ("recall", recall)):
        if not isinstance(flag, bool):
            raise UsageError(f"{name} must be True or False, not {flag!r}.")
    for name, choice in (("store", store), ("session_id", session_id), ("timezone", timezone)):
        if callable(choice):
            _check_callable(name, choice)
    if arg is not None and not isinstance(arg, str):
        raise UsageError(f"arg must be the name of a parameter, not {arg!r}.")
    options = Options(
        compact, strict, history=checked_history(history), recall=recall, tool_ttl=checked_tool_ttl(tool_ttl)
    )
    if options.text_option and session_id is None:
        raise UsageError(
            f"{options.text_option} puts stored messages into requests, so it needs an explicit session_id: "
            "without one, everyone who calls the function would share one memory. Give each person an id."
        )
    find_backend = _backend_finder(store)
    if store is not None and not callable(store):
        options.check_store(find_backend())
    chosen_id = session_id if session_id is None or callable(session_id) else session_name(session_id)
    settings = Settings.checked(None if callable(timezone) else timezone, sitting_gap, None)

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function):
            raise UsageError(
                f"since_time decorates a function, not {function!r}. Pass its options by keyword."
            )
        name = _name_of(function)
        plan = Plan(
            name=name,
            places=calls.places(function, name, arg),
            find_backend=find_backend,
            session_id=chosen_id or (name if store is not None else f"{defaults.program_path()}:{name}"),
            timezone=timezone if callable(timezone) else None,
            settings=settings,
            options=options,
            readers=Readers(name, extract_reply, extract_chunk),
        )
        wrapper = wrap(function, plan)
        # A callable object's attributes are its state, and do not belong on a function.
        functools.update_wrapper(
            wrapper, function, updated=("__dict__",) if inspect.isroutine(function) else ()
        )
        vars(wrapper).pop("session", None)
        if isinstance(plan.session_id, str):
            vars(wrapper)["session"] = Session(Handle(plan.backend, plan.session_id, settings))
        return wrapper

    return decorate if function is None else decorate(function)


def _check_callable(option: str, choice: Callable[..., Any]) -> None:
    if inspect.iscoroutinefunction(choice):
        raise UsageError(f"The {option} callable is async, and nothing would await it. Give a sync function.")
    try:
        signature = inspect.signature(choice)
    except (TypeError, ValueError):  # Some built-in callables have no signature.
        return
    if option == "store":
        try:
            signature.bind()
        except TypeError as error:
            raise UsageError(
                f"The store callable is given no arguments ({error}). Let it need none."
            ) from None
    elif not signature.parameters:
        raise UsageError(
            f"The {option} callable is given the call's own arguments, but takes none. "
            "To ignore them, write `lambda *args, **kwargs: ...`."
        )


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _backend_finder(store: Any) -> Callable[[], Backend]:
    if store is None:
        return defaults.default_backend
    if callable(store):
        return lambda: _backend_of(_store_from(store))
    backend = _backend_of(store)
    return lambda: backend


def _store_from(find: Callable[[], Any]) -> Any:
    try:
        return find()
    except SinceError:
        raise
    except Exception as error:
        raise StoreError(f"The store callable raised {error!r}. Have it return a Store.") from error


def _backend_of(store: Any) -> Backend:
    backend = getattr(store, "_backend", None)
    if not isinstance(backend, Backend):
        raise UsageError(
            f"store must be a Store, or a callable that returns one, not {store!r}. Use Store(path)."
        )
    return backend


Function = Callable[..., Any]


def wrap(function: Function, plan: Plan) -> Function:
    outer = _code_behind(function)
    inner = _code_behind(inspect.unwrap(outer))
    if inspect.iscoroutinefunction(outer):
        return _coroutine(function, plan)
    if inspect.isasyncgenfunction(outer) or (inspect.isasyncgenfunction(inner) and not _makes_manager(outer)):
        return _async_generator(function, plan)
    if inspect.isgeneratorfunction(outer):
        return _generator(function, plan)
    if inspect.iscoroutinefunction(inner):
        return _hidden_coroutine(function, plan)
    return _plain(function, plan)


def _code_behind(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return (
        function
        if inspect.isroutine(function) or hasattr(function, "__wrapped__")
        else type(function).__call__
    )


def _makes_manager(function: Any) -> bool:
    return getattr(function, "__globals__", None) is vars(contextlib)


def _plain(function: Function, plan: Plan) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Call(plan, args, kwargs)
        watcher = call.prepare()
        with call.scope():
            result = function(*call.args, **call.kwargs)
        return watcher.watch(result)

    return wrapper


def _coroutine(function: Function, plan: Plan) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Call(plan, args, kwargs)
        watcher = await call.aprepare()
        with call.scope():
            result = function(*call.args, **call.kwargs)
            if inspect.isawaitable(result):
                result = await result
        return await watcher.awatch(result)

    return wrapper


def _hidden_coroutine(function: Function, plan: Plan) -> Function:
    """A sync wrapper around a coroutine function, like the SDKs' async `create`.

    Outside an event loop it may be one that runs the coroutine itself, so it is just called.
    """
    on_loop, elsewhere = _coroutine(function, plan), _plain(function, plan)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return (elsewhere if running_loop() is None else on_loop)(*args, **kwargs)

    return wrapper


def _generator(function: Function, plan: Plan) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = Call(plan, args, kwargs)
        watcher = call.prepare()
        return (yield from watcher.watch(function(*call.args, **call.kwargs)))

    return wrapper


def _async_generator(function: Function, plan: Plan) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = Call(plan, args, kwargs)
        watcher = await call.aprepare()
        stream = streams.atap(function(*call.args, **call.kwargs), watcher.listener(), call.scope)
        # There is no `yield from` for async generators.
        step, argument = stream.asend, None
        while True:
            try:
                chunk = await step(argument)
            except StopAsyncIteration:
                return
            try:
                step, argument = stream.asend, (yield chunk)
            except GeneratorExit:
                await streams.aclose(stream)
                raise
            except BaseException as error:
                step, argument = stream.athrow, error

    return wrapper
