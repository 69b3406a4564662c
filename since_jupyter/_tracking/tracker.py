"""Following cells statement by statement, and keeping the ledger and the lineage in step."""

import ast
import os
import threading
from collections.abc import Container
from dataclasses import dataclass
from itertools import chain, count
from types import FunctionType
from typing import Any

from since._db.files import Key
from since._staleness import ABSENT, FileRecord
from since_jupyter._tracking import databases
from since_jupyter._tracking.accesses import Accesses
from since_jupyter._tracking.lineage import NONE, Lineage, Origins, Run, Variable, merged
from since_jupyter._tracking.mentions import mentions_in
from since_jupyter._tracking.modules import Modules
from since_jupyter._tracking.places import Places, working_folder
from since_jupyter._tracking.readers import READ, TOO_MANY, WRITTEN, Access, Readers
from since_jupyter._tracking.syntax import Facts, Transform, facts_of

_EARLIER = "an earlier cell"


@dataclass
class Statement:
    run: Run
    facts: Facts
    accesses: Accesses
    before: dict[str, Variable]  # Those that it uses or may bind, as they were.
    identities: dict[str, int]
    failed: bool = False


@dataclass(frozen=True)
class Product:
    """A file that a cell wrote. Whoever reads this version rests on what the cell did."""

    version: str
    run: Run
    origins: Origins


@dataclass(frozen=True)
class Holdings:
    """What rests on which records, at one moment."""

    cells: dict[Run, Origins]
    variables: dict[str, Origins]
    live: Origins


class Tracker:
    """Only the kernel's thread changes it. Other threads read it under `lock`."""

    def __init__(self, namespace: dict[str, Any], transform: Transform) -> None:
        self.lock = threading.RLock()
        self.places = Places(namespace)
        self.readers = Readers()
        self.modules = Modules(self.places, self.readers)
        self.lineage = Lineage(namespace)
        self.running: list[Run] = []  # More than one during `%since rerun`.
        self.products: dict[str, Product] = {}
        self._transform = transform
        self._runs: dict[str, Run] = {}
        self._serials = count(1)
        self._put_into: dict[str, Origins] = {}

    def adopt_earlier_imports(self) -> None:
        with self.lock:
            self.modules.refresh(_EARLIER, late=True)
            for name, value in list(self.lineage.namespace.items()):
                defined = type(value) is FunctionType or issubclass(type(value), type)
                if self.lineage.module(name):
                    self.lineage.bind(name, None, NONE)
                elif defined and not self.lineage.get(name) and value.__module__ in self.modules.loaded:
                    self.lineage.bind(name, None, self.modules.exactly([value.__module__]))

    def begin_cell(self, cell: str, source: str, number: int) -> Run:
        others = set(threading.enumerate()) - {threading.current_thread()}
        run = Run(cell, source, next(self._serials), number, others, working_folder())
        with self.lock:
            self.running.append(run)
        return run

    def forget_cell(self, cell: str) -> None:
        with self.lock:
            self._runs.pop(cell, None)

    def begin_statement(self, run: Run, node: ast.AST | None) -> Statement:
        namespace = self.lineage.namespace
        try:
            facts = facts_of(node, self._transform)
        except RecursionError:
            facts = facts_of(None, self._transform)
        self.lineage.follow_calls(facts)
        with self.lock:
            self.modules.refresh(run.label)  # `%autoreload` works between cells.
        accesses = Accesses(run, self.places, self.readers)
        accesses.expect(chain(mentions_in(facts, namespace), self.lineage.handles(facts)))
        bound = list(namespace) if facts.opaque else facts.binds | facts.declared_global
        names = chain(facts.uses, facts.changes, bound)
        before = {name: variable for name in names if (variable := self.lineage.get(name))}
        identities = {name: id(namespace[name]) for name in bound if name in namespace}
        return Statement(run, facts, accesses, before, identities)

    def end_statement(self, statement: Statement) -> None:
        run, facts, accesses = statement.run, statement.facts, statement.accesses
        accesses.settle()
        with self.lock:
            rebound = self._rebound(statement)
            if facts.certain and rebound and all(map(self.lineage.is_connection, rebound)):
                # Connecting reads nothing yet.
                accesses.read = {
                    real: observation
                    for real, observation in accesses.read.items()
                    if databases.file_of(real) not in accesses.databases
                }
            read = self._stamp_reads(run, accesses)
            if facts.setup:  # `%since track`
                run.declared = merged([run.declared, read])
            imported = self._imported(statement, read)
            used = self._used(statement)
            own = merged([read, imported, run.declared])
            origins = merged([own, *used.values()])
            run.inherited = merged([run.inherited, *used.values()])
            whole = {module for name in rebound if (module := self.lineage.module(name))}
            if facts.imports and rebound and all(map(self.lineage.module, rebound)):
                run.modules |= whole
            else:
                run.origins = merged([run.origins, origins])
            for real in accesses.written:
                self._put_into[real] = merged([self._put_into.get(real, NONE), origins])
            run.binds |= rebound
            for name in rebound:
                self._bind(statement, name, origins)
            for name in (facts.changes | facts.binds) - rebound:
                if not statement.failed or name in facts.changes:
                    others = merged([own, *(part for other, part in used.items() if other != name)])
                    if self.lineage.is_connection(name):
                        others = _without(others, accesses.databases)
                    self.lineage.add(name, statement.before.get(name), run, others)

    def end_cell(self, run: Run, *, failed: bool) -> list[FileRecord]:
        """Returns the stale records behind the variables that the cell used."""
        written = set(run.written)
        try:
            self._stamp_writes(run)
        finally:
            with self.lock:
                self.running.remove(run)
                run.other_threads = set()
                previous = self._runs.pop(run.cell, None)
                if failed and previous is not None:  # It may have stopped short of reading again.
                    renewed = {real for _, real in run.origins}
                    run.origins = merged([run.origins, _without(previous.origins, renewed)])
                    run.overwrites |= previous.overwrites
                    run.written = previous.written | run.written
                    run.inputs = previous.inputs | run.inputs
                    run.binds |= previous.binds
                if run.origins or run.modules or run.untrackable:
                    self._runs[run.cell] = run
        if (run.read or written) and self.readers.needs_pruning():
            with self.lock:
                self.readers.keep_only(self.holdings().live)
        inherited, run.inherited = run.inherited, NONE
        suspects = _without(inherited, written) if written else inherited
        stale = self.readers.stale(suspects, glance=True) if suspects else []
        return [record for record in stale if record.reader != run.reader]

    def holdings(self) -> Holdings:
        with self.lock:
            cells = {
                run: merged([run.origins, self.modules.origins(run.modules)])
                for run in (*self._runs.values(), *self.running)
            }
            variables = {
                name: self._origins_of(name, variable)
                for name, variable in self.lineage.variables().items()
                if name != "_" and not self.lineage.is_stream(name)
            }
            modules = [loaded.origins for loaded in self.modules.loaded.values()]
            return Holdings(cells, variables, merged([*cells.values(), *variables.values(), *modules]))

    def _origins_of(self, name: str, variable: Variable | None, run: Run | None = None) -> Origins:
        if module := self.lineage.module(name):
            return self.modules.origins([module])
        return merged(origins for _, origins in variable.parts(run)) if variable else NONE

    def _used(self, statement: Statement) -> dict[str, Origins]:
        run, before = statement.run, statement.before
        for name in statement.facts.uses & before.keys():
            run.follows.update(cell for cell, _ in before[name].parts(run) if cell)
        namespace = self.lineage.namespace
        for name in statement.facts.uses - run.binds:
            variable = before.get(name)
            # Many cells import the same thing.
            imported = self.lineage.module(name) or (
                callable(namespace.get(name)) and not (variable and variable.body)
            )
            if name in namespace and not imported and (variable is None or variable.cell != run.cell):
                run.inputs.setdefault(name, variable.cell if variable else None)
        return {name: self._origins_of(name, before.get(name), run) for name in statement.facts.uses}

    def _rebound(self, statement: Statement) -> set[str]:
        facts, namespace = statement.facts, self.lineage.namespace
        if facts.opaque:
            names = {name for name in namespace if not name.startswith("_")}
        else:
            names = facts.binds | facts.declared_global
        moved = {
            name
            for name in names
            if name in namespace and id(namespace[name]) != statement.identities.get(name)
        }
        if statement.failed:
            return moved
        # Running a cell again may give a name the very same object: a small number, a module.
        cell, before = statement.run.cell, statement.before
        same = {name for name in names - facts.uses if name in before and before[name].cell == cell}
        same = {name for name in same if before[name].serial != statement.run.serial}
        return moved | same | (facts.binds if facts.certain else set())

    def _bind(self, statement: Statement, name: str, origins: Origins) -> None:
        run, reached = statement.run, statement.accesses.databases
        if self.lineage.is_connection(name):
            self.lineage.bind(name, run, _without(origins, reached), databases=frozenset(reached))
            return
        body = statement.facts.bodies.get(name)
        maker = statement.before.get(type(self.lineage.namespace.get(name)).__name__)
        self.lineage.bind(name, run, origins, body=body or (maker.body if maker else None))

    def _stamp_reads(self, run: Run, accesses: Accesses) -> Origins:
        if not accesses.read:
            return NONE
        observations = [observation for observation in accesses.read.values() if observation is not None]
        self.readers.stamp(run.reader, observations, Access(READ, run.label))
        run.read.update(observation.real_path for observation in observations)
        parts = [frozenset((run.reader, real) for real in accesses.read)]
        for real, observation in accesses.read.items():
            if observation is None:
                parts.append(self._put_into.get(real, NONE))
            elif (
                (made := self.products.get(real))
                and made.version == observation.seen
                and made.run.cell != run.cell
            ):
                parts.append(made.origins)
                run.follows.add(made.run.cell)
        return merged(parts)

    def _imported(self, statement: Statement, read: Origins) -> Origins:
        facts = statement.facts
        # Files that a module reads as it loads are read again only by a reload.
        only_loads = not facts.calls or any(
            getattr(call.func, "attr", "") == "reload" for call in facts.calls
        )
        fresh = self.modules.refresh(
            statement.run.label, read if only_loads else NONE, failed=statement.failed
        )
        return self.modules.exactly([*facts.imports, *fresh]) if self.modules.loaded else NONE

    def _stamp_writes(self, run: Run) -> None:
        if not run.written:
            return
        readers = self.readers
        kept = {}
        for real, absolute in run.written.copy().items():
            # Scratch files that came and went must not use up the room.
            gone = not readers.knows(real) and not os.path.lexists(databases.file_of(real))
            if gone or databases.is_store(real):
                self._put_into.pop(real, None)
            elif readers.has_room_for(real):
                kept[real] = readers.look(absolute, real)
            else:
                self._put_into.pop(real, None)
                run.untrackable[TOO_MANY] = None
        with self.lock:
            # What an earlier cell wrote is replaced, and has not drifted.
            replaced: list[Key] = [
                key
                for key, access in readers.last_access.items()
                if key[1] in kept and (access.how == WRITTEN or key[0] == run.reader)
            ]
            read_back = merged(self.holdings().variables.values())
            readers.drop([key for key in replaced if key[0] == run.reader or key not in read_back])
            readers.blame(kept, run.label)
            present = {
                real: observation
                for real, observation in kept.items()
                if kept.get(databases.file_of(real), observation).seen != ABSENT
            }
            readers.stamp(run.reader, present.values(), Access(WRITTEN, run.label))
            # A cell does not alarm itself by rewriting a file that its data came from.
            own = frozenset((run.reader, real) for real in present)
            run.origins = _without(run.origins, kept.keys()) | own
            for real in kept:
                self.products.pop(real, None)
                origins = _without(self._put_into.pop(real, NONE), kept.keys())
                if real in present:
                    self.products[real] = Product(present[real].seen, run, origins)


def _without(origins: Origins, paths: Container[str]) -> Origins:
    return frozenset(key for key in origins if databases.file_of(key[1]) not in paths)
