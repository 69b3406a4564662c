"""The person's own modules. The audit hook sees only their bytecode, so `sys.modules` is watched."""

import ast
import importlib
import os
import struct
import sys
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from types import ModuleType

from since._db.files import Key
from since._files import fingerprints
from since_jupyter._tracking.lineage import NONE, Origins, merged
from since_jupyter._tracking.places import Places
from since_jupyter._tracking.readers import GONE_VERSION, IMPORTED, Access, Readers
from since_jupyter._tracking.syntax import imported_by


@dataclass
class Loaded:
    spec: object  # A reload replaces it.
    origins: Origins  # Its source, and the files that were read while it loaded.
    imports: set[str]


class Modules:
    def __init__(self, places: Places, readers: Readers) -> None:
        self._places = places
        self._readers = readers
        self._examined: set[str] = set()
        self._serials = count()
        self.loaded: dict[str, Loaded] = {}

    def refresh(
        self, by: str, read: Origins = NONE, *, late: bool = False, failed: bool = False
    ) -> list[str]:
        """Stamp the modules that were loaded or reloaded since the last call, and name them.

        Args:
            by: Who imported them.
            read: Files that were read meanwhile.
            late: They may have been loaded long ago.
            failed: An error came up meanwhile, so a reload may have left the old code in place.
        """
        names = [name for name, was in self.loaded.items() if _attribute(name, "__spec__") is not was.spec]
        if len(sys.modules) != len(self._examined):
            present = set(sys.modules.copy())
            names += present - self._examined - set(names)
            self._examined = present
        reader = f"import {next(self._serials)}"
        observations = {}
        for name in names:
            if failed and name in self.loaded and name in sys.modules:
                self.loaded[name].spec = _attribute(name, "__spec__")
                continue
            self.loaded.pop(name, None)
            if name not in sys.modules:
                self._examined.discard(name)
            elif found := self._source_of(name):
                observation = self._readers.look(*found)
                observations[name] = (
                    observation._replace(seen=GONE_VERSION)
                    if late and _outdated(name, found[1])
                    else observation
                )
                origins = read | {(reader, observation.real_path)}
                self.loaded[name] = Loaded(_attribute(name, "__spec__"), origins, _imports(name, found[1]))
        self._readers.stamp(reader, observations.values(), Access(IMPORTED, by))
        return list(observations)

    def origins(self, names: Iterable[str]) -> Origins:
        """Of these modules, their submodules, and all that those import."""
        if not self.loaded:
            return NONE
        inside = tuple(f"{name}." for name in names)
        roots = [name for name in self.loaded if f"{name}.".startswith(inside)]
        return self.exactly(roots)

    def exactly(self, names: Iterable[str]) -> Origins:
        """Of these modules and all that they import."""
        return merged(self.loaded[name].origins for name in self._with_imports(names))

    def to_reload(self, stale: Collection[Key]) -> list[str]:
        """Those that rest on a stale record, each after the ones that it imports."""
        ordered = self._with_imports(sorted(self.loaded))
        return [name for name in ordered if not self.exactly([name]).isdisjoint(stale)]

    def _with_imports(self, names: Iterable[str]) -> list[str]:
        ordered: list[str] = []
        entered: set[str] = set()

        def enter(name: str) -> None:
            if name in self.loaded and name not in entered:
                entered.add(name)
                for imported in sorted(self.loaded[name].imports):
                    enter(imported)
                ordered.append(name)

        for name in names:
            enter(name)
        return ordered

    def _source_of(self, name: str) -> tuple[str, str] | None:
        path = _attribute(name, "__file__")
        if name in ("__main__", "__mp_main__") or not isinstance(path, str) or not path.endswith(".py"):
            return None
        if self._places.is_library(path):
            return None
        found = fingerprints.locate(path)
        return found if self._places.wanted(*found) and os.path.isfile(found[1]) else None


def reload(name: str) -> None:
    # Bytecode is trusted by size and whole seconds, which a quick edit leaves as they were.
    if isinstance(cached := _attribute(name, "__cached__"), str):
        with suppress(OSError):
            os.remove(cached)
    importlib.invalidate_caches()
    importlib.reload(sys.modules[name])


def _attribute(name: str, attribute: str) -> object:
    """Without waking a lazy module."""
    module = sys.modules.get(name)
    if not issubclass(type(module), ModuleType):
        return None
    return object.__getattribute__(module, "__dict__").get(attribute)


def _imports(name: str, path: str) -> set[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(fingerprints.read(path)[0])
    except (OSError, SyntaxError, ValueError):
        return set()
    package = str(_attribute(name, "__package__") or "")
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return {imported for node in nodes for imported in imported_by(node, package)}


def _outdated(name: str, path: str) -> bool:
    """Whether the source has changed since the import compiled it (the header is PEP 552's)."""
    cached, source = _attribute(name, "__cached__"), fingerprints.signature(path)
    if sys.dont_write_bytecode or not isinstance(cached, str) or source is None:
        return False
    try:
        flags, seconds, size = struct.unpack_from("<III", fingerprints.read(cached)[0], 4)
    except (OSError, struct.error):
        return False
    return bool(flags == 0 and (size, seconds) != (source[0] % 2**32, source[1] // 10**9 % 2**32))
