"""Start-up time, and memory over many sessions. Run: python -m benchmarks.footprint"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Arm, compare, machine, report, timed
from benchmarks.seeding import REPLY, words
from since import Store, since_time

ONE_TURN = """
import sys
from since import Store, since_time
since_time(store=Store(sys.argv[1]), timezone="Asia/Kolkata")(lambda prompt: "ok")("hi")
"""


def start_up(folder: Path) -> None:
    """The first round, which is not counted, creates the store and the bytecode that an install has."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}

    def process(program: str) -> Arm:
        command = [sys.executable, "-c", program, folder / "s.db"]
        return timed(lambda: subprocess.run(command, check=True, env=environment))

    times = compare({"ours": process(ONE_TURN), "bare": process("import sqlite3, json")}, 25)
    report(
        "new process, one turn", times["ours"], "importing sqlite3 and json", times["bare"], "at most 4.5x"
    )


def memory(folder: Path) -> None:
    chat = since_time(store=Store(folder / "m.db"), session_id=lambda messages, who: who)(
        lambda messages, who: REPLY
    )
    peaks = []
    for who in range(10_000):
        history = []
        for number in range(10):
            history.append({"role": "user", "content": words(number)})
            history.append({"role": "assistant", "content": chat(history, who)})
        if (who + 1) % 2000 == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    shown = ", ".join(f"{peak:.0f}" for peak in peaks)
    print(f"peak memory after each 20,000 of 100,000 turns in 10,000 sessions: {shown} MiB  (target: flat)")


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder))
        memory(Path(folder))


if __name__ == "__main__":
    main()
