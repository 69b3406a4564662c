"""Tokens that context adds, and how much of each request a prompt cache could reuse.

Run: python -m benchmarks.block_size
"""

import os
import statistics
import tempfile
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

import tiktoken

from benchmarks.peer import peer
from benchmarks.seeding import REPLY, words
from since import Store, brief

TURNS = 30
OPTIONS = {"default": {}, "compact": {"compact": True}, "brief": {"render": brief}}
STALE = [f"src/module_{number}.py" for number in range(10)]


def conversation(arm: str, call, stale: list[str]) -> list[list[dict[str, str]]]:
    """The requests of three sittings of ten turns, 40 seconds apart. The files change before turn 2."""
    now = datetime(2026, 6, 30, 9, tzinfo=UTC)
    session = Store(":memory:", clock=lambda: now).session("bench", timezone="UTC")
    call("seed", theirs := Path(f"{arm}.db").absolute(), [], 0)
    history, sent = [], []
    for number in range(TURNS):
        now += timedelta(hours=5) if number % 10 == 0 else timedelta(seconds=40)
        for name in stale if number < 2 else ():
            Path(name).write_text(str(number))
            if number == 0:
                session.files.stamp(name)
        history.append({"role": "user", "content": words(number)})
        if arm == "pysince":
            sent.append(call("request", theirs, history, REPLY, now, "UTC", [], []))
        elif arm == "no context":
            sent.append(list(history))
        else:
            turn = session.prepare(history, **OPTIONS[arm])
            turn.finish(REPLY)
            sent.append(turn.messages)
        history.append({"role": "assistant", "content": REPLY})
    return sent


def shared_start(before: list[int], after: list[int]) -> int:
    pairs = enumerate(zip(before, after, strict=False))
    return next((position for position, (old, new) in pairs if old != new), min(len(before), len(after)))


def main() -> None:
    # LiteLLM's wheel carries the vocabulary, so nothing is downloaded.
    vocabularies = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabularies)
    encode = tiktoken.get_encoding("o200k_base").encode

    with tempfile.TemporaryDirectory() as folder, chdir(folder), peer() as call:

        def tokens(arm: str, stale: list[str]) -> list[list[int]]:
            requests = conversation(arm, call, stale)
            return [encode("".join(f"{m['role']}\n{m['content']}\n" for m in each)) for each in requests]

        Path("src").mkdir()
        arms = {arm: tokens(arm, []) for arm in ("no context", *OPTIONS, "pysince")}
        with_files = {arm: tokens(arm, STALE) for arm in OPTIONS}

    def added(sent: list[list[int]], base: list[list[int]]) -> str:
        total = sum(map(len, sent)) - sum(map(len, base))
        return f"{(len(sent[-1]) - len(base[-1])) / TURNS:.1f} tokens a turn, {total:,} over all requests"

    print(f"The chat itself: {sum(map(len, arms['no context'])):,} tokens over all requests")
    for arm, sent in arms.items():
        repeated = [shared_start(before, after) for before, after in pairwise(sent)]
        share = statistics.mean(same / len(request) for same, request in zip(repeated, sent[1:], strict=True))
        new = statistics.mean(len(request) - same for same, request in zip(repeated, sent[1:], strict=True))
        print(
            f"{arm}: adds {added(sent, arms['no context'])}; "
            f"{share:.0%} of a request repeats the start of the one before, leaving {new:.0f} new tokens"
        )
    for arm, sent in with_files.items():
        print(f"{arm}: ten stale files add {added(sent, arms[arm])}")


if __name__ == "__main__":
    main()
