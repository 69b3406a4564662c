"""The file tools: lost updates, torn files and the cost of a call. Run: python -m benchmarks.guard"""

import multiprocessing
import os
import random
import tempfile
import time
from itertools import count, cycle
from multiprocessing.synchronize import Barrier, Event
from pathlib import Path

from benchmarks.harness import compare, machine, report, timed
from since import Store
from since.guard import FileTools

_processes = multiprocessing.get_context("spawn")
_VERSIONS = [(letter * 99 + "\n") * lines for letter, lines in (("a", 5000), ("b", 7000))]


def _tools(folder: Path, session: str) -> FileTools:
    (folder / "work").mkdir(exist_ok=True)
    return FileTools(Store(folder / "since.db").session(session), folder / "work")


def _increment(folder: Path, number: int, increments: int, start: Barrier) -> None:
    tools, applied = _tools(folder, f"agent {number}"), 0
    start.wait(120)
    for _ in range(increments):
        value = int(tools.view("counter").text.split()[1])
        applied += tools.write("counter", f"{value + 1}\n").ok
    (folder / f"applied{number}").write_text(str(applied))


def count_in_processes(folder: Path, processes: int, increments: int) -> tuple[int, int]:
    """The counter's final value, and the number of writes that were reported as applied."""
    _tools(folder, "setup").write("counter", "0\n")
    start = _processes.Barrier(processes)
    workers = [
        _processes.Process(target=_increment, args=(folder, number, increments, start), daemon=True)
        for number in range(processes)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    applied = sum(int((folder / f"applied{number}").read_text()) for number in range(processes))
    return int((folder / "work/counter").read_text()), applied


def _write_for_ever(folder: Path, writing: Event) -> None:
    tools = _tools(folder, "writer")
    Store(folder / "since.db").session("writer").files.stamp(folder / "work/big.txt")
    for round_, text in enumerate(cycle(_VERSIONS)):
        assert tools.write("big.txt", text).ok
        if round_ == 1:
            writing.set()


def kill_writers(folder: Path, kills: int, seed: int) -> int:
    """How many kills left a file that is neither the old nor the new version."""
    tools, path, moments, torn = _tools(folder, "setup"), folder / "work/big.txt", random.Random(seed), 0
    tools.write(path, _VERSIONS[0])
    for _ in range(kills):
        writing = _processes.Event()
        writer = _processes.Process(target=_write_for_ever, args=(folder, writing), daemon=True)
        writer.start()
        started = writing.wait(120)
        time.sleep(moments.uniform(0.001, 0.05))
        writer.kill()
        writer.join()
        assert started, "The writer could not write after the last one was killed."
        torn += path.read_text() not in _VERSIONS
    Store(folder / "since.db").session("setup").files.stamp(path)
    assert tools.write(path, "done").ok
    return torn


def cost_of_a_call(folder: Path) -> None:
    tools, numbers = _tools(folder, "agent"), count()
    text = "".join(f"value_{line} = {line}\n" for line in range(100))
    for number in range(50):
        tools.write(f"{number}.py", text)
    plain = folder / "plain.py"
    plain.write_text(text)
    time.sleep(2.1)  # Files changed in the last two seconds are hashed at every look.

    def plain_write(content: str) -> None:
        with open(folder / "plain.tmp", "w") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(folder / "plain.tmp", plain)

    def edit() -> None:
        assert tools.edit("2.py", "value_7 = ", f"value_7 = {next(numbers) % 10}").ok

    pairs = {
        "view": (lambda: tools.view("0.py"), plain.read_text),
        "write": (lambda: tools.write("1.py", f"{text}{next(numbers)}"), lambda: plain_write(text)),
        "edit": (edit, lambda: plain_write(plain.read_text().replace("value_7 = ", "value_7 = "))),
    }
    for name, (guarded, unguarded) in pairs.items():
        times = compare({"guarded": timed(guarded, 20), "plain": timed(unguarded, 20)})
        report(f"{name}, 50 files tracked", times["guarded"], "unguarded", times["plain"])


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        cost_of_a_call(Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        value, applied = count_in_processes(Path(folder), processes=8, increments=500)
        print(f"8 processes, 500 increments each: counter {value:,}; applied {applied:,}")
    with tempfile.TemporaryDirectory() as folder:
        torn = kill_writers(Path(folder), kills=100, seed=0)
        print(f"100 writers killed: {torn} torn files")
    if value != applied or torn:
        raise SystemExit("An update was lost or a file was torn.")


if __name__ == "__main__":
    main()
