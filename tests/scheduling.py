"""Marks the tests that are slow, and those that must run alone, from the names that they use.

A test is followed into its fixtures, its parameters, and whatever they call under tests/, so that nobody
has to remember a marker. One written by hand counts too.
"""

import inspect
import os
from functools import cache
from types import CodeType

import pytest

MARKED_BY = {
    "slow": {
        "subprocess",
        "multiprocessing",
        "fork",
        "create_subprocess_exec",
        "KernelManager",
        "start_new_kernel",
        "NotebookClient",
        "StdioServerParameters",
        "sync_playwright",
    },
    "alone": {"SINCE_TEST_PG_CTL"},
}


def _words(code):
    """The names and the string constants in some code."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, str):
            yield constant


def _functions(thing):
    """A function of ours, or the methods of a class of ours."""
    if (inspect.isfunction(thing) or inspect.isclass(thing)) and thing.__module__.startswith("tests."):
        members = vars(thing).values() if inspect.isclass(thing) else [thing]
        return [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    return []


@cache
def _markers(function):
    words, seen, waiting = set(), set(), [function]
    while waiting:
        if (function := waiting.pop()) not in seen:
            seen.add(function)
            used = set(_words(function.__code__))
            words |= used
            named = [function.__globals__.get(word) for word in used]
            modules = [
                each for each in named if inspect.ismodule(each) and each.__name__.startswith("tests.")
            ]
            named += [vars(module).get(word) for module in modules for word in used]
            waiting += [each for thing in named for each in _functions(thing)]
    return {marker for marker, signs in MARKED_BY.items() if signs & words}


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "slow: needs a process, a kernel, a browser or a framework; CI runs it on one Python"
    )
    config.addinivalue_line("markers", "alone: stops the PostgreSQL server, so no other test runs meanwhile")


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = [each.func for found in item._fixtureinfo.name2fixturedefs.values() for each in found]
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        used = [each for thing in (item.function, *fixtures, *parameters) for each in _functions(thing)]
        for marker in set().union(*(_markers(each) for each in used if each.__module__ != __name__)):
            item.add_marker(marker)
    # Workers take whole files. With the slow ones first, none is left to finish a long file by itself.
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True)
def turn_at_the_server(request):
    """Tests share the PostgreSQL server, but for one that stops it."""
    if control := os.environ.get("SINCE_TEST_PG_CTL"):
        import fcntl

        with open(control) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if request.node.get_closest_marker("alone") else fcntl.LOCK_SH)
            yield
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough if the test forked.
    else:
        yield
