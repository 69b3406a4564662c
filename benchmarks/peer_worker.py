"""Runs in pysince's own venv, since both packages are imported as `since`.

Each line of input names a piece of work; each line of output is its result, as JSON.
"""

import json
import os
import statistics
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import time_machine

from since import Message, Store, since_time, stale_files

stores = {}


def median_seconds(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def seed(path, texts, count):
    Path(path).unlink(missing_ok=True)
    now = datetime.now(UTC).replace(tzinfo=None)
    store = stores[path] = Store(path)
    roles = ("user", "assistant")
    store.insert_many([Message("bench", n + 1, roles[n % 2], texts[n % 2], now) for n in range(count)])


def turn(path, history, reply, repeats):
    chat = since_time(store=stores[path], session_id="bench", extract_reply=str)(lambda messages: reply)
    return median_seconds(lambda: chat(messages=history), repeats)


def request(path, history, reply, now, zone, read, tracked, expiring=None):
    """What the model is sent at a given time. Its decorator looks at no files, so they are checked first."""
    sent = []
    with time_machine.travel(datetime.fromisoformat(now), tick=False):
        stamp(path, read)
        for file in tracked:
            stale_files.check_and_invalidate(file, stores[path], "bench")
        chat = since_time(store=stores[path], session_id="bench", timezone=zone, extract_reply=str)
        marks = {"__ttl_class__": "ephemeral", "__source_id__": expiring} if expiring else {}
        chat(lambda messages: sent.extend(messages) or reply)(messages=history, **marks)
    return sent


def stamp(path, files):
    for file in files:
        stale_files.stamp_file_read(file, stores[path], "bench")


def scan(path):
    return median_seconds(lambda: stale_files.drifted_files(stores[path], "bench"), 1)


def chdir(folder):
    os.chdir(folder)


for line in sys.stdin:
    name, arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), flush=True)
