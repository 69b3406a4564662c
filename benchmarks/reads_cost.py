"""What `reads=` adds to a turn. Run: python -m benchmarks.reads_cost"""

import json
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.harness import compare, machine, report, timed
from since import Store, since_time

FILES = 10


class Agent:
    """Has read ten files through a tool. Without `reads=`, it stamped them before the chat began."""

    def __init__(self, folder: Path, name: str, **options: Any) -> None:
        store = Store(folder / f"{name}.db")
        self._chat = since_time(store=store, session_id="bench", timezone="UTC", **options)(
            lambda messages, reply: reply
        )
        self._numbers = count()
        self._paths = sorted(folder.glob("*.txt"))
        for path in () if options else self._paths:
            store.session("bench").files.stamp(path)
        self._history = [{"role": "user", "content": "Read them all."}]
        for path in self._paths:
            self._history += self._round("show", path)
        self._history.append(self._chat(self._history, {"role": "assistant", "content": "Done."}))
        assert store.session("bench").files.check(self._paths[0]) is None

    def _round(self, tool: str, path: Path) -> list[dict[str, Any]]:
        function = {"name": tool, "arguments": json.dumps({"path": str(path)})}
        call = {"id": f"call_{next(self._numbers)}", "type": "function", "function": function}
        reply = self._chat(self._history, {"role": "assistant", "tool_calls": [call]})
        return [reply, {"role": "tool", "tool_call_id": call["id"], "content": path.read_text()}]

    def turn(self) -> None:
        self._history.append({"role": "user", "content": f"Question {next(self._numbers)}"})
        self._history.append(self._chat(self._history, {"role": "assistant", "content": "Fine."}))
        del self._history[-2:]

    def turn_with(self, tool: str) -> None:
        length = len(self._history)
        self._history.append({"role": "user", "content": f"Question {next(self._numbers)}"})
        self._history += self._round(tool, self._paths[0])
        self._chat(self._history, {"role": "assistant", "content": "Fine."})
        del self._history[length:]


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(FILES):
            (folder / f"{number}.txt").write_text(f"A line of file {number}.\n" * 100)
        on, off = Agent(folder, "on", reads={"show": "path"}, root=folder), Agent(folder, "off")
        time.sleep(2.1)  # Younger files are compared by content.
        for work, turn in {
            "turn": Agent.turn,
            "turn with a call to another tool": lambda agent: agent.turn_with("weather"),
            "turn with a read": lambda agent: agent.turn_with("show"),
        }.items():
            arms = {"on": timed(lambda t=turn: t(on), 5), "off": timed(lambda t=turn: t(off), 5)}
            times = compare(arms, 61)
            report(f"{work}, with reads=", times["on"], "without", times["off"])


if __name__ == "__main__":
    main()
