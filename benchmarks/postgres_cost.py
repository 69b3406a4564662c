"""A turn on PostgreSQL, for 1 and 8 workers. Run: python -m benchmarks.postgres_cost

It starts a throwaway server with .ci/with-postgres, unless $SINCE_TEST_POSTGRES names one.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from uuid import uuid4

from benchmarks.harness import machine
from benchmarks.seeding import REPLY, words
from since import Store, since_time

SECONDS = 4
PASSED = 20


def talk(target: str, name: str, start: float) -> list[float]:
    """The time of each turn that one worker takes, in a session of its own."""
    times: list[float] = []
    history: list[dict[str, str]] = []
    with Store(target) as store:
        chat = since_time(store=store, session_id=name, strict=True)(lambda messages: REPLY)
        store.sessions(limit=1)
        time.sleep(max(0, start - time.time()))
        while time.time() < start + SECONDS:
            history = [*history[2 - PASSED :], {"role": "user", "content": words(len(times))}]
            began = time.perf_counter()
            history.append({"role": "assistant", "content": chat(history)})
            times.append(time.perf_counter() - began)
    return times


def measure(label: str, target: str, workers: int) -> None:
    prefix = f"benchmark/{uuid4().hex}/"
    with Store(target) as store, multiprocessing.get_context("fork").Pool(workers) as pool:
        start = time.time() + 1.5
        results = pool.starmap(talk, [(target, f"{prefix}{n}", start) for n in range(workers)], chunksize=1)
        store.delete(prefix=prefix)
    times = [each for result in results for each in result]
    print(
        f"{label}, {workers} at once: {statistics.median(times) * 1000:.1f} ms a turn, "
        f"{len(times) / SECONDS:,.0f} turns a second",
        flush=True,
    )


def main() -> None:
    if not (server := os.environ.get("SINCE_TEST_POSTGRES")):
        script = Path(__file__).parents[1] / ".ci" / "with-postgres"
        os.execv(script, [script, sys.executable, "-m", "benchmarks.postgres_cost"])
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for label, target in (("PostgreSQL", server), ("SQLite", f"{folder}/since.db")):
            with Store(target) as store:  # The workers inherit the tables and the imports.
                store.delete("benchmark")
            for workers in (1, 8):
                measure(label, target, workers)


if __name__ == "__main__":
    main()
