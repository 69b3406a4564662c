"""Which records of the ledger each variable and each cell rests on."""

import io
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from since._db.files import Key
from since_jupyter._tracking import databases
from since_jupyter._tracking.mentions import Mention, Role
from since_jupyter._tracking.syntax import Facts, called_name

Origins = frozenset[Key]
NONE: Origins = frozenset()


def merged(parts: Iterable[Origins]) -> Origins:
    """The union. Names that come from one source share one set, however many files it has."""
    distinct = list({id(part): part for part in parts if part}.values())
    return distinct[0] if len(distinct) == 1 else NONE.union(*distinct)


@dataclass(eq=False)
class Run:
    """One execution of a cell."""

    cell: str  # The front end's id for the cell, else its source.
    source: str
    serial: int
    count: int
    other_threads: set[threading.Thread]
    folder: str | None  # The working directory that it began in.
    origins: Origins = NONE
    inherited: Origins = NONE  # Those that came through variables.
    declared: Origins = NONE  # By `%since track`, for the rest of the cell.
    modules: set[str] = field(default_factory=set)  # Imported whole, so a reload refreshes them.
    follows: set[str] = field(default_factory=set)  # The cells whose results it used.
    inputs: dict[str, str | None] = field(default_factory=dict)  # Other cells' values, and who bound each.
    binds: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    written: dict[str, str] = field(default_factory=dict)
    overwrites: set[str] = field(default_factory=set)  # Written without being read first.
    untrackable: dict[str, None] = field(default_factory=dict)

    @property
    def reader(self) -> str:
        return f"run {self.serial}"

    @property
    def label(self) -> str:
        return f"cell {self.count}"


@dataclass
class Variable:
    identity: int  # Of its value. Holding the value itself would keep it alive.
    cell: str | None = None
    serial: int = 0  # Of the run that bound it.
    origins: Origins = NONE
    # What cells put into it in place, in their order, each with the serial of the run that did.
    additions: dict[str, tuple[int, Origins]] = field(default_factory=dict)
    body: Facts | None = None
    databases: frozenset[str] = frozenset()  # Of a connection, which reads afresh at each use.

    def parts(self, run: Run | None = None) -> Iterator[tuple[str | None, Origins]]:
        """A cell that runs again is about to replace what it added, and comes before later additions."""
        yield self.cell, self.origins
        for cell, (serial, origins) in self.additions.items():
            if run is not None and cell == run.cell and serial != run.serial:
                return
            yield cell, origins


class Lineage:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self._variables: dict[str, Variable] = {}

    def get(self, name: str) -> Variable | None:
        """None also where the name was deleted or bound again out of our observation."""
        variable = self._variables.get(name)
        alive = variable and name in self.namespace and id(self.namespace.get(name)) == variable.identity
        return variable if alive else None

    def variables(self) -> dict[str, Variable]:
        return {name: variable for name in self._variables if (variable := self.get(name))}

    def module(self, name: str) -> str | None:
        value = self.namespace.get(name)
        return vars(value).get("__name__") if type(value) is ModuleType else None

    def is_stream(self, name: str) -> bool:
        return issubclass(type(self.namespace.get(name)), io.IOBase)

    def follow_calls(self, facts: Facts) -> None:
        """Add to a statement what the notebook's own functions in it would do."""
        followed: set[str] = set()
        while waiting := facts.uses - followed:
            followed |= waiting
            for name in waiting:
                if (variable := self.get(name)) and variable.body:
                    facts.absorb(variable.body)

    def handles(self, facts: Facts) -> Iterator[Mention]:
        """The files behind the connections and the files open for writing that a statement uses."""
        only_ends = facts.calls and all(called_name(call) in ("close", "commit") for call in facts.calls)
        role = Role.WRITE if only_ends else Role.DATABASE
        for name in facts.uses:
            value = self.namespace.get(name)
            if variable := self.get(name):
                yield from (Mention(path, role) for path in variable.databases)
            if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                stream: Any = value
                try:
                    if stream.writable() and isinstance(stream.name, str):
                        yield Mention(stream.name, Role.WRITE)
                except (ValueError, AttributeError):  # Closed, or with no file behind it.
                    continue

    def bind(self, name: str, run: Run | None, origins: Origins, **known: Any) -> None:
        if name in self.namespace:
            cell, serial = (run.cell, run.serial) if run else (None, 0)
            self._variables[name] = Variable(id(self.namespace[name]), cell, serial, origins, **known)
        else:
            self._variables.pop(name, None)

    def restore(self, name: str, value: object, variable: Variable) -> None:
        self.namespace[name], self._variables[name] = value, variable

    def add(self, name: str, before: Variable | None, run: Run, origins: Origins) -> None:
        """Note a change in place. `x += 1` is one, though it makes a new object."""
        if name not in self.namespace or self.module(name) or not (before or origins):
            return
        variable = self._variables[name] = before or Variable(0)
        variable.identity = id(self.namespace[name])
        serial, earlier = variable.additions.get(run.cell, (run.serial, NONE))
        if origins or earlier:
            variable.additions[run.cell] = (
                run.serial,
                merged([origins, earlier if serial == run.serial else NONE]),
            )

    def is_connection(self, name: str) -> bool:
        return databases.is_connection(self.namespace.get(name))
