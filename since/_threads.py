"""Sharing a process: work moved off the event loop, and a cache that is safe among threads and forks."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextvars import copy_context
from functools import lru_cache
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")
V = TypeVar("V")

_MOST_THREADS = 32


def running_loop() -> "AbstractEventLoop | None":
    # A program that never imported asyncio has no loop, and need not pay for the import.
    if "asyncio" not in sys.modules:
        return None
    import asyncio

    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def off_loop(work: Callable[[], T]) -> T:
    """Run `work` in a thread of our own. It runs to its end even if the awaiting task is cancelled."""
    if (loop := running_loop()) is not None:
        import asyncio

        try:
            future = loop.run_in_executor(_pool(os.getpid()), copy_context().run, work)
        except RuntimeError:  # The loop or the interpreter is shutting down.
            return work()
        return await asyncio.shield(future)
    trio = sys.modules.get("trio")
    if trio is not None and trio.lowlevel.in_trio_task():
        with trio.CancelScope(shield=True):
            result: T = await trio.to_thread.run_sync(work, limiter=trio.CapacityLimiter(1))
        return result
    return work()


@lru_cache(maxsize=1)
def _pool(pid: int) -> "ThreadPoolExecutor":
    """Not the loop's pool, where the app's tools and name look-ups would wait for us, and we for them.

    A forked child needs its own, since threads do not survive a fork.
    """
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS, "since")


class Cache(Generic[V]):
    """Drops the least recently stored values once their weights add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[str, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.RLock()
        self._pid = os.getpid()

    def get(self, key: str) -> V | None:
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: str, value: V, weight: int) -> None:
        with self._own_lock():
            self.drop(key)
            self._entries[key] = value, weight
            self._weight += weight
            while self._weight > self._capacity and len(self._entries) > 1:
                self._weight -= self._entries.popitem(last=False)[1][1]

    def drop(self, key: str) -> None:
        with self._own_lock():
            self._weight -= self._entries.pop(key, (None, 0))[1]

    def _own_lock(self) -> threading.RLock:
        if self._pid != os.getpid():  # The thread that held the lock did not survive the fork.
            self._lock, self._pid = threading.RLock(), os.getpid()
        return self._lock
