"""Following cells statement by statement: what each read, and which names came of it."""

import ast
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedRandom, BufferedWriter, TextIOWrapper
from itertools import count, islice
from pathlib import PurePath
from types import FunctionType
from typing import Any, NamedTuple

from since._staleness import ABSENT
from since._time import to_datetime
from since_jupyter._report import FileMark
from since_jupyter._tracking import stamps, unobserved
from since_jupyter._tracking.accesses import Accesses
from since_jupyter._tracking.databases import Database, Databases, Queries
from since_jupyter._tracking.lineage import Lineage, Part, Run, Variable, is_connection, name_digest
from since_jupyter._tracking.modules import Modules
from since_jupyter._tracking.places import Places, working_folder
from since_jupyter._tracking.stamps import (
    FILE,
    NONE,
    WRITTEN,
    Disk,
    Origins,
    Sent,
    Stamp,
    Unseen,
    digest,
    merged,
    stamps_in,
    without,
)
from since_jupyter._tracking.syntax import Facts, called_name, facts_of, magic_of, root_of

_MOST_MARKS = 500
_MARKS_AT_ONCE = 20
_CLOSES = frozenset({"close", "closing", "commit", "dispose", "checkpoint"})
_QUERIES = re.compile(r"execute\w*|exec_driver_sql|sql|read_(sql|database)\w*|to_sql")
_RESULTS = re.compile(r"_{1,3}|_\d+|Out|_oh")
_LAZY = re.compile(r"LazyFrame|\w*Relation|\w*Data(set|Array)|(Parquet|Excel|Npz)?File|HDFStore|memmap")
_UNTRACKED = frozenset({Unseen("where a value came from that no tracked cell made")})


@dataclass
class Statement:
    run: Run
    facts: Facts
    code: str
    accesses: Accesses
    queries: Queries = field(init=False)
    before: dict[str, Variable] = field(default_factory=dict)  # Those that it uses or may bind, as they were.
    identities: dict[str, int] = field(default_factory=dict)
    results: list[Origins] = field(default_factory=list)  # Of values that have no `Variable`.
    connections: set[str] = field(default_factory=set)
    settings: str = ""  # The plain values that it was given.
    chats: bool = False
    failed: bool = False


class Product(NamedTuple):
    """A file that a cell wrote. Whoever reads this version rests on what the cell did."""

    version: str
    run: Run
    origins: Origins


class Tracker:
    """Only the threads that run cells change it. Others read it under `lock`."""

    def __init__(self, shell: Any, traced: Callable[[Database, str], None]) -> None:
        self.lock = threading.RLock()
        self.places = Places(shell.user_ns)
        self.disk = Disk()
        self.lineage = Lineage(shell.user_ns)
        self.databases = Databases(self.lineage, traced)
        registry = shell.magics_manager.registry
        self.modules = Modules(
            self.places, self.disk, lambda: getattr(registry.get("AutoreloadMagics"), "_reloader", None)
        )
        self.runs: dict[str, Run] = {}  # Each cell's last.
        self.running: list[Run] = []  # More than one during `%since rerun`, or with subshells.
        self.products: dict[str, Product] = {}
        self.marks: deque[FileMark] = deque(maxlen=_MOST_MARKS)
        self.audited = True
        self.on_read: Callable[[str, str, str], None] | None = None
        self._shell = shell
        self._serials = count(1)
        self._cell_of_id: dict[str, str] = {}
        self._put_into: dict[str, Origins] = {}
        self._last_read: dict[str, tuple[str, Origins]] = {}  # By a statement's code.
        self._results: dict[int, Origins] = {}  # Of `Out`, by identity.
        self._announced: dict[str, str] = {}

    def adopt_earlier_imports(self) -> None:
        with self.lock:
            self.modules.refresh(None)
            for name, value in list(self.lineage.namespace.items()):
                if self.lineage.module(name):
                    self.lineage.bind(name, None, NONE)
                elif _is_code(value) and not self.lineage.get(name) and value.__module__ != "__main__":
                    self.lineage.bind(name, None, NONE, taken=self.modules.take(value.__module__, value))

    def begin_cell(
        self, id_: str | None, source: str, number: int | None, is_gone: Callable[[Run], bool]
    ) -> Run:
        text = stamps.source_digest(source)
        with self.lock:
            cell = self._cell_of_id.get(id_) if id_ else text
            if cell is None:  # A cell that is cut and pasted comes back under another id.
                same = (run for run in self.runs.values() if run.source_digest == text and is_gone(run))
                cell = self._cell_of_id[str(id_)] = next((run.cell for run in same), str(id_))
                for other in [key for key, value in self._cell_of_id.items() if value == cell and key != id_]:
                    del self._cell_of_id[other]
            run = Run(cell, id_, text, number, source=source, serial=next(self._serials))
            run.folder = working_folder()
            run.other_threads = set(threading.enumerate()) - {threading.current_thread()}
            self.running.append(run)
        return run

    def begin_statement(self, run: Run, node: ast.AST | None) -> Statement:
        lineage, namespace = self.lineage, self.lineage.namespace
        facts = facts_of(node, self._shell.transform_cell)
        statement = Statement(run, facts, _code_of(node), Accesses(run, self.places, self.disk))
        statement.queries = Queries(
            self.databases, statement.accesses, lambda name: self._use(statement, name)
        )
        with self.lock:
            self._mark(self.modules.refresh(run).values())  # `%autoreload` works between cells.
            lineage.follow_calls(facts)
            facts.uses |= unobserved.names_in_strings(facts, namespace)
            for name in list(facts.uses):
                self._use(statement, name)
            bound = list(namespace) if facts.opaque else facts.binds | facts.declared_global
            names = (*facts.changes, *bound)
            statement.before.update({name: variable for name in names if (variable := lineage.get(name))})
            statement.identities = {name: id(namespace[name]) for name in bound if name in namespace}
            if facts.calls:
                statement.settings = _settings(facts.uses - facts.binds, namespace)
            self._expect(statement)
        return statement

    def end_statement(self, statement: Statement) -> None:
        run, facts, accesses = statement.run, statement.facts, statement.accesses
        with self.lock:
            accesses.settle()
            statement.queries.settle()
            rebound = self._rebound(statement)
            read = self._reads(statement)
            if facts.setup:  # `%since track`
                run.declared = merged([run.declared, read])
            imported = self._imported(statement, read)
            own = merged([read, self._carried(statement, read), self._unseen(statement), run.declared])
            used = self._used(statement)
            if statement.chats:
                run.chats = True
                used = {name: _as_sent(origins) for name, origins in used.items()}
            origins = merged([own, imported, *used.values(), *statement.results])
            run.inherited = merged([run.inherited, *used.values(), *statement.results])
            if isinstance(facts.node, ast.Import | ast.ImportFrom):
                self._bind_imports(statement, facts.node, rebound, own)
                return
            run.origins = merged([run.origins, origins])
            for real in accesses.written:
                self._put_into[real] = merged([self._put_into.get(real, NONE), origins])
            # A magic may have run statements of its own, as `%%capture` does.
            self._bind_and_change(statement, rebound, run.origins if facts.opaque else origins, used)

    def end_cell(self, run: Run, *, failed: bool, result: object = None) -> list[Stamp]:
        """Returns the stamps behind the variables that the cell used."""
        with self.lock:
            try:
                self._stamp_writes(run)
                self.modules.refresh(run)
            finally:
                self.running.remove(run)
                run.other_threads, run.ended, run.failed = set(), stamps.now(), failed
                previous = self.runs.pop(run.cell, None)
                if failed and previous is not None:  # It may have stopped short of reading again.
                    renewed = {stamp.real for stamp in stamps_in(run.origins)}
                    run.origins = merged([run.origins, without(previous.origins, renewed)])
                    run.overwrites |= previous.overwrites
                    run.written = previous.written | run.written
                    run.inputs = previous.inputs | run.inputs
                    run.binds |= previous.binds
                    run.names |= previous.names
                if run.chats:
                    run.origins = _as_sent(run.origins - set(run.stamps.values())) | set(run.stamps.values())
                self.runs[run.cell] = run
            if result is not None:
                self._results[id(result)] = run.origins
            inherited, run.inherited = run.inherited, NONE
            own = run.stamps
            return [s for s in stamps_in(inherited) if s.real not in run.written and own.get(s.real) is not s]

    def origins_of_run(self, run: Run) -> Origins:
        if not (run.modules or run.imported):
            return run.origins
        return merged(
            [run.origins, self.modules.origins(run.modules), *map(self.modules.behind, run.imported)]
        )

    def origins_of(self, name: str, variable: Variable | None, run: Run | None = None) -> Origins:
        parts = [variable.origins(run)] if variable else []
        if module := self.lineage.module(name):
            parts.append(self.modules.origins([module]))
        elif variable and variable.taken:
            parts.append(self.modules.behind(variable.taken))
        return merged(parts)

    def _use(self, statement: Statement, name: str) -> None:
        """Note a name's value as it is before the statement. A query may name one as it runs."""
        statement.facts.uses.add(name)
        namespace = self.lineage.namespace
        value = namespace.get(name)
        if _RESULTS.fullmatch(name) and name in namespace and not self.lineage.get(name):
            results = list(value.values()) if name in ("Out", "_oh") and type(value) is dict else [value]
            statement.results += (self._results.get(id(each), NONE) for each in results)
        elif variable := self.lineage.get(name):
            statement.before.setdefault(name, variable)
            if _LAZY.fullmatch(type(value).__name__):  # It reads its files only now.
                for stamp in stamps_in(variable.origins()):
                    if stamp.kind == FILE and stamp.how == stamps.READ:
                        statement.accesses.stamp(stamp.path, stamp.real)
        elif name in namespace and name not in self._shell.user_ns_hidden and not statement.facts.setup:
            imported = self.lineage.module(name) or (_is_code(value) and value.__module__ != "__main__")
            if not imported:
                statement.results.append(_UNTRACKED)
        if is_connection(value):
            statement.connections.add(name)

    def _expect(self, statement: Statement) -> None:
        """What no call will tell: writes through open files, a cell's script, and connections that close."""
        facts, namespace = statement.facts, self.lineage.namespace
        for name in facts.uses:
            if type(stream := namespace.get(name)) in (TextIOWrapper, BufferedWriter, BufferedRandom):
                unobserved.expect_writes(stream, statement.accesses)
        for call in facts.calls:
            if magic := magic_of(call):
                unobserved.expect_script(*magic, statement.accesses)
        if self.databases.known and (
            not _CLOSES.isdisjoint(map(called_name, facts.calls))
            or any(is_connection(namespace.get(name)) for name in facts.binds)
        ):
            statement.queries.expect_closing()

    def _reads(self, statement: Statement) -> Origins:
        run, read = statement.run, statement.accesses.read
        parts: list[Origins] = [frozenset(read.values())]
        for real, stamp in read.items():
            if real in run.written:
                parts.append(self._put_into.get(real, NONE))
            elif stamp.kind == FILE:
                run.takes.setdefault(name_digest(real), stamp.seen)
                if (
                    (made := self.products.get(real))
                    and made.version == stamp.seen
                    and made.run.cell != run.cell
                ):
                    stamp.made_here = True
                    parts.append(made.origins)
                    run.follows.add(made.run.cell)
        self._mark(read.values())
        return merged(parts)

    def _carried(self, statement: Statement, read: Origins) -> Origins:
        """Old content that a cache gave in place of a read."""
        facts, renewed = statement.facts, statement.accesses.read.keys()
        if not facts.calls:
            return NONE
        carried = []
        # The same code, given the same values, that read nothing in place of what it read last time.
        settings, earlier = self._last_read.get(statement.code, ("", NONE))
        if earlier and settings == statement.settings and not statement.failed:
            known = {stamp.real for stamp in stamps_in(earlier)}
            if not renewed or (renewed <= known and not any(s.kind != FILE for s in stamps_in(read))):
                carried.append(without(earlier, renewed))
        # A function that keeps what it read. One call that did read is a miss, and gave nothing old.
        called = [called_name(call) for call in facts.calls]
        cleared = {
            root_of(call.func) for call in facts.calls if called_name(call) in ("cache_clear", "clear")
        }
        for name, kept, cell in self._caches(statement):
            if name in cleared or "cache_clear" in called:
                kept.pop(name, None)
            old = without(kept.get(name, NONE), renewed)
            if old and (not renewed or facts.loops or called.count(name) > 1):
                carried.append(old)
            kept[name] = merged([old, read])
            if cell and kept[name]:
                statement.run.rebuilds.add(cell)
        if (found := merged(carried)) or read:
            self._last_read[statement.code] = statement.settings, frozenset(stamps_in(merged([found, read])))
        return found

    def _caches(self, statement: Statement) -> Iterator[tuple[str, dict[str, Origins], str | None]]:
        for name in statement.facts.uses & statement.before.keys():
            variable = statement.before[name]
            is_lru = type(self.lineage.namespace.get(name)).__name__ == "_lru_cache_wrapper"
            if not variable.taken and (is_lru or (variable.body and variable.body.keeps)):
                yield name, variable.kept, variable.cell
        for module, name, body in self._functions(statement):
            if body.keeps:
                yield name, self.modules.loaded[module].kept, None

    def _functions(self, statement: Statement) -> Iterator[tuple[str, str, Facts]]:
        """Those in the person's modules that the statement may call."""
        names = statement.facts.uses if self.modules.loaded else ()
        modules = {self.lineage.module(name) or "" for name in names}
        modules |= {v.taken.module for v in statement.before.values() if v.taken}
        modules |= {str(type(self.lineage.namespace.get(name)).__module__) for name in names}
        return self.modules.functions(modules, statement.facts)

    def _unseen(self, statement: Statement) -> Origins:
        facts, accesses = statement.facts, statement.accesses
        unseen = accesses.unseen | (set() if statement.chats else accesses.hosts)
        if facts.calls and not facts.setup and not statement.run.declared:
            unseen |= accesses.doubts
            scopes = [(facts, self.lineage.namespace)]
            scopes += [
                (body, vars(sys.modules[m])) for m, _, body in self._functions(statement) if m in sys.modules
            ]
            for body, names in scopes:
                unseen.update(unobserved.readers_in(body, names, accesses, self.modules.loaded))
            if not self.audited:
                unseen.add(Unseen("some reads, as the audit hook is off"))
            asks = any(_QUERIES.fullmatch(called_name(call)) for call in facts.calls)
            if asks and statement.connections and not statement.queries.ran and not statement.failed:
                unseen.add(Unseen("what a query read from a database that is not watched"))
        return frozenset(unseen)

    def _imported(self, statement: Statement, read: Origins) -> Origins:
        facts = statement.facts
        # Files that a module reads as it loads are read again only by a reload.
        only_loads = not facts.calls or any(called_name(call) == "reload" for call in facts.calls)
        fresh = self.modules.refresh(statement.run, read if only_loads else NONE, failed=statement.failed)
        self._mark(fresh.values())
        return self.modules.exactly([*facts.imports, *fresh]) if self.modules.loaded else NONE

    def _used(self, statement: Statement) -> dict[str, Origins]:
        run, facts, lineage = statement.run, statement.facts, self.lineage
        used = {}
        for name in facts.uses:
            variable = statement.before.get(name)
            if name in statement.connections and (statement.queries.ran or _only_closes(facts)):
                continue  # A connection holds only its last result.
            if variable and statement.chats and _is_history(lineage.namespace.get(name)):
                variable.is_history = True
            used[name] = self.origins_of(name, variable, run)
            if variable is None or variable.is_history or not variable.bound.code:  # Imports have none.
                continue
            cells = {cell for cell, _ in variable.parts(run) if cell}
            run.follows |= cells
            builds_on = name in facts.grows or (name in facts.binds and name not in statement.connections)
            if builds_on or statement.queries.tables.get(name) is False:
                run.rebuilds |= cells | variable.made_by
            if (key := name_digest(name)) not in run.gives and name not in statement.connections:
                run.takes.setdefault(key, variable.code(run))
            if name not in run.binds and variable.cell != run.cell and name in lineage.namespace:
                run.inputs.setdefault(name, variable.cell)
        return used

    def _rebound(self, statement: Statement) -> set[str]:
        facts, lineage, before = statement.facts, self.lineage, statement.before
        namespace = lineage.namespace
        if facts.opaque:  # But for what a statement inside it has bound.
            names = {n for n in list(namespace) if n[:1] != "_" and lineage.get(n) in (None, before.get(n))}
        else:
            names = facts.binds | facts.declared_global
        moved = {n for n in names if n in namespace and id(namespace[n]) != statement.identities.get(n)}
        if statement.failed:
            return moved
        # Running a cell again may give a name the very same object: a small number, a module.
        run = statement.run
        same = {
            name
            for name in (names - facts.uses) & before.keys()
            if before[name].cell == run.cell and before[name].bound.serial != run.serial
            if not lineage.is_mutable(name) or lineage.module(name)
        }
        return moved | same | facts.certain

    def _bind_imports(
        self, statement: Statement, node: ast.Import | ast.ImportFrom, rebound: set[str], own: Origins
    ) -> None:
        """These follow their module as it is reloaded, so they take no origins of their own."""
        run = statement.run
        run.binds |= rebound
        run.names |= rebound
        source = getattr(node, "module", None) or ""
        if statement.failed:
            run.origins = merged([run.origins, own, self.modules.exactly(statement.facts.imports)])
        for name in rebound:
            if module := self.lineage.module(name):
                run.modules.add(module)
                self.lineage.bind(name, run, NONE)
            else:
                taken = self.modules.take(source, self.lineage.namespace.get(name))
                run.imported += [taken] if taken else []
                self.lineage.bind(name, run, NONE, taken=taken)

    def _bind_and_change(
        self, statement: Statement, rebound: set[str], origins: Origins, used: dict[str, Origins]
    ) -> None:
        run, facts, lineage, before = statement.run, statement.facts, self.lineage, statement.before
        tables = statement.queries.tables
        codes = {
            n: before[n].code(run) for n in sorted(used.keys() & before.keys()) if not before[n].is_history
        }
        code = digest(statement.code, *codes.values())
        run.binds |= rebound
        run.names |= rebound | facts.binds
        for name in rebound | {table for table, replaced in tables.items() if replaced}:
            maker = before.get(type(lineage.namespace.get(name)).__name__)
            body = facts.bodies.get(name) or (maker.body if maker else None)
            earlier = before[name] if name in used and name in before else None
            made_by = {earlier.cell or "", *earlier.made_by, *earlier.additions} if earlier else set()
            rests_on = NONE if lineage.module(name) else origins
            lineage.bind(
                name, run, rests_on, "" if lineage.module(name) else code, body=body, made_by=made_by
            )
            if earlier and earlier.is_history and (variable := lineage.get(name)):
                variable.is_history = _is_history(lineage.namespace.get(name))
            self._give(run, name)
        if statement.queries.ran:
            for name in statement.connections & before.keys() - rebound:
                before[name].bound = before[name].bound._replace(origins=origins)
        changed = facts.changes | (set() if statement.failed else facts.binds)
        emptied = {root_of(c.func) for c in facts.effects if called_name(c) == "clear" and _on_name(c)}
        for name in (changed - rebound - statement.connections) | {t for t, new in tables.items() if not new}:
            if name not in lineage.namespace and name not in tables:
                continue
            if (module := lineage.module(name)) and not (
                module in self.modules.loaded and name in facts.stores
            ):
                continue
            # What it held before is in its own parts already.
            own = used.get(name, NONE)
            others = (
                origins if not own else merged([origins - own, *(o for n, o in used.items() if n != name)])
            )
            added = digest(statement.code, *(each for other, each in codes.items() if other != name))
            part = Part(run.serial, others, added, name in facts.grows or name in tables)
            if name not in before and name not in tables and not module:
                continue  # No tracked cell made it, and each use says so.
            variable = before.get(name) or Variable(0, bound=Part(0, NONE, "table" if name in tables else ""))
            if name in emptied:
                variable.bound, variable.additions = variable.bound._replace(origins=NONE), {}
            for alias in lineage.aliases(name) if name in lineage.namespace else ():
                if (same := lineage.get(alias)) and same is not variable:
                    lineage.add(alias, same, run.cell, part)
                    self._give(run, alias)
            lineage.add(name, variable, run.cell, part)
            self._give(run, name)

    def _give(self, run: Run, name: str) -> None:
        if (variable := self.lineage.get(name)) and variable.bound.code and not variable.is_history:
            run.gives[name_digest(name)] = variable.code(run)

    def _stamp_writes(self, run: Run) -> None:
        if not run.written:
            run.origins = merged([run.origins, frozenset(run.stamps[real] for real in run.databases)])
            return
        disk, written = self.disk, run.written.copy()
        own = {}
        for real, absolute in written.items():
            stamp = run.stamps.get(real)
            present = os.path.lexists(real) and not stamps.is_store(real)
            if not present and stamp:
                stamp.retired = True
            if not present and not disk.knows(real):  # Scratch files that came and went use up no room.
                continue
            if not disk.has_room_for(real):
                run.origins |= {stamps.TOO_MANY}
                continue
            kind = stamps.DATABASE if stamps.is_database(real) else FILE
            version = disk.look(real, real, kind).version
            for earlier in disk.stamps_of(
                real
            ):  # What an earlier cell wrote is replaced, and has not drifted.
                earlier.retired |= not earlier.was_read
            disk.causes[real] = version, run.cell, run.count
            self.products.pop(real, None)
            if present:
                stamp = own[real] = stamp or disk.keep(
                    Stamp(absolute, real, kind, "", WRITTEN, run.cell, run.count)
                )
                stamp.seen, stamp.how, stamp.retired = version, WRITTEN, False
                stamp.size = disk.size(real)
                run.gives[name_digest(real)] = version
        for real, stamp in run.stamps.items():  # Nor do its own files change a folder that it listed.
            if stamp.kind in (stamps.FOLDER, stamps.PATTERN):
                stamp.seen = disk.look(real, real, stamp.kind).version
                stamp.retired = stamp.seen == ABSENT
        # A cell does not alarm itself by rewriting a file that its data came from.
        databases = (run.stamps[real] for real in run.databases)
        run.origins = without(run.origins, written).union(own.values(), databases)
        cleaned = lru_cache(lambda origins: without(origins, written))
        for real in written:
            origins = self._put_into.pop(real, NONE)
            if real in own:
                self.products[real] = Product(own[real].seen, run, cleaned(origins))
        self._mark(own.values())

    def _mark(self, seen: Iterable[Stamp]) -> None:
        for stamp in islice(seen, _MARKS_AT_ONCE):
            self.marks.append(FileMark(to_datetime(stamps.now()), stamp.path, stamp.how))
        for stamp in seen if self.on_read else ():
            if (
                stamp.seen.startswith("file:")
                and self._announced.get(stamp.real) != stamp.seen
                and self.on_read
            ):
                self._announced[stamp.real] = stamp.seen
                self.on_read(stamp.path, stamp.real, stamp.seen)


def _code_of(node: ast.AST | None) -> str:
    try:
        return digest(ast.dump(node) if node else "")
    except (RecursionError, ValueError):
        return digest("")


def _settings(names: set[str], namespace: dict[str, Any]) -> str:
    def plain(value: Any, depth: int = 2) -> object:
        if type(value) in (list, tuple, dict) and depth:
            items = value.values() if type(value) is dict else value
            return len(value), [plain(item, depth - 1) for item in islice(items, 20)]
        simple = type(value) in (int, float, bool, str) or issubclass(type(value), PurePath)
        return hash(value if type(value) is not str else value[:500]) if simple else None

    return repr([plain(namespace.get(name)) for name in sorted(names)])


def _as_sent(origins: Origins) -> Origins:
    return frozenset(Sent(each) if isinstance(each, Stamp) else each for each in origins)


def _is_history(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    last = value[-1]
    if type(last) is dict:
        return "role" in last or "call_id" in last
    return type(last).__name__.endswith(("Message", "Content", "Request", "Response"))


def _is_code(value: object) -> bool:
    return type(value) in (FunctionType, type(len)) or issubclass(type(value), type)


def _only_closes(facts: Facts) -> bool:
    return bool(facts.calls) and all(called_name(call) in _CLOSES for call in facts.calls)


def _on_name(call: ast.Call) -> bool:
    return isinstance(getattr(call.func, "value", None), ast.Name)
