"""Scans of 5,000 unchanged files, and turns with 1,000 deleted ones. Run: python -m benchmarks.scan_cost"""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import compare, machine, report, timed
from benchmarks.peer import peer
from since import Store

FILES = 5000


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as name, peer() as call:
        folder = Path(name)
        paths = [str(folder / f"file{number}.txt") for number in range(FILES)]
        for path in paths:
            Path(path).write_text(path * 20)
        time.sleep(2.1)  # Younger files are compared by content.
        files = Store(folder / "ours.db").session("bench", max_files=FILES).files
        for path in paths:
            files.stamp(path)
        call("seed", theirs := folder / "theirs.db", [], 0)
        call("stamp", theirs, paths)

        def stat_loop() -> None:
            for path in paths:
                os.stat(path)

        assert files.stale() == []
        times = compare(
            {"ours": timed(files.stale), "stat": timed(stat_loop), "theirs": lambda: call("scan", theirs)}, 21
        )
    report("scan of 5,000 files", times["ours"], "os.stat loop", times["stat"])
    report("pysince's scan", times["theirs"], "os.stat loop", times["stat"])
    deleted_files()


def deleted_files() -> None:
    with tempfile.TemporaryDirectory() as name:
        session = Store(Path(name, "ours.db")).session("bench")
        paths = [os.path.join(name, f"file{number}.txt") for number in range(1000)]
        for path in paths:
            Path(path).write_text(path)
            session.files.stamp(path)
            os.unlink(path)

        def stat_loop() -> None:
            for path in paths:
                with suppress(FileNotFoundError):
                    os.stat(path)

        def turn() -> None:
            session.prepare(f"Message {time.time_ns()}").finish("Fine.")

        for _ in range(100):  # Each turn tells of ten.
            turn()
        times = compare({"ours": timed(turn), "stat": timed(stat_loop)}, 21)
    report("turn with 1,000 deleted files", times["ours"], "os.stat loop", times["stat"])


if __name__ == "__main__":
    main()
