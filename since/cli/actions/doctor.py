"""`since doctor`."""

import os
import platform
import time
from importlib import metadata
from typing import NamedTuple

from since import SinceError, _block, _time
from since._db import overview, schema
from since._db.targets import parse_target
from since._files import fingerprints
from since.cli import output, stores
from since.cli.actions import granularity
from since.cli.failures import report
from since.cli.screen import Screen
from since.cli.text import field

_EXTRAS = {
    "anthropic": ("anthropic",),
    "jupyter": ("ipywidgets", "ipython"),
    "mcp": ("mcp", "filelock"),
    "openai": ("openai",),
    "postgres": ("psycopg",),
}
_UNITS = ((10**9, "s"), (10**6, "ms"), (10**3, "us"), (1, "ns"))


class _Finding(NamedTuple):
    """One check: rows for a person, facts for a script, and what is wrong."""

    rows: dict[str, str]
    facts: dict[str, object]
    problem: str | None = None


def show(db: str | None, as_json: bool) -> bool:
    """False where there is a problem. One failed check does not stop the others."""
    findings = [_release(), _store(db), _zone(), _extras(), _file_times()]
    problems = [finding.problem for finding in findings if finding.problem]
    if as_json:
        facts = {name: fact for finding in findings for name, fact in finding.facts.items()}
        output.document({**facts, "problems": problems})
    else:
        screen = Screen()
        for finding in findings:
            for name, text in finding.rows.items():
                screen.line((f"{name:<17}", "bold red" if finding.problem else "bold"), field(text))
    for problem in problems:
        report(problem)
    return not problems


def _release() -> _Finding:
    version, python = _installed("since-sdk"), platform.python_version()
    return _Finding({"since": f"{version}, on Python {python}"}, {"version": version, "python": python})


def _store(db: str | None) -> _Finding:
    label = found = count = problem = None
    try:
        target = parse_target(db)
        label = target.label
        found = overview.format_of(target)
        with stores.existing_or_unused(db) as store, store._backend.database.read() as tx:
            count = overview.session_count(tx)
        state = "not created yet" if found is None else _block.counted(count, "session")
    except SinceError as error:
        state, problem = "cannot be used", str(error)
    rows = {
        "Store": f"{label or 'unknown'} ({state})",
        "Format": f"{found or 'none read'} (this release writes {schema.FORMAT})",
    }
    facts = {"location": label, "format": found, "supported_format": schema.FORMAT, "session_count": count}
    return _Finding(rows, {"store": facts}, problem)


def _zone() -> _Finding:
    zone = _time.machine_zone()
    name = "no IANA name, so the C library's offset is used" if zone == _time.MACHINE else zone
    now = _block.now_line(time.time_ns() // 1000, zone).removeprefix("Now: ")
    return _Finding({"Zone": name, "Now": now}, {"timezone": zone})


def _extras() -> _Finding:
    rows, facts = {}, {}
    for extra, packages in _EXTRAS.items():
        versions = {package: _installed(package) for package in packages}
        facts[extra] = complete = all(versions.values())
        listed = ", ".join(f"{package} {version}" for package, version in versions.items())
        rows[f"Extra {extra}"] = listed if complete else f"not installed (pip install 'since-sdk[{extra}]')"
    return _Finding(rows, {"extras": facts})


def _file_times() -> _Finding:
    step = problem = None
    try:
        step = granularity.measure(os.curdir)
    except OSError as error:
        text = f"not measured, as this folder cannot be written ({error.strerror})"
    else:
        text = f"stood still for {granularity.LONGEST_WAIT_SECONDS} s" if step is None else _step_text(step)
        if step is None or step > fingerprints.DOUBT_NS:
            problem = (
                "File times here are coarser than 2 s, so an edit that keeps a file's size can be missed. "
                "Keep tracked files on another file system."
            )
    return _Finding({"File times": text}, {"timestamp_granularity_ns": step}, problem)


def _step_text(step: int) -> str:
    size, unit = next(pair for pair in _UNITS if step >= pair[0])
    return f"granularity of {step / size:.3g} {unit} or finer in this folder"


def _installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
