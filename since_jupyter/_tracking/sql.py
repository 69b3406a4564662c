"""What a query that really ran says: the tables and files that it reads and writes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"--[^\n]*|/\*.*?\*/|('(?:[^']|'')*+'|\"(?:[^\"]|\"\")*+\"|`[^`]*`|[$?]\w*|\w+(?:\.(?:csv|parquet|json)\b)?|\|\||\S)",
    re.S,
)
_BEFORE_TABLE = frozenset({"from", "join", "describe", "summarize", "pivot", "unpivot", "table", "copy"})
_AFTER_TABLES = frozenset(
    {"where", "group", "order", "having", "limit", "select", "union", "except", "intersect", "set", "values"}
    | {"window", "qualify", "returning", "to"}
)
_MODIFIERS = frozenset(
    {"or", "replace", "ignore", "abort", "fail", "rollback", "temp", "temporary", "virtual", "unique"}
    | {"table", "view", "if", "not", "exists", "into", "from", "database"}
)
_CHANGES = frozenset({"insert", "replace", "update", "delete", "alter", "merge"})
_UPKEEP = frozenset({"pragma", "vacuum", "analyze", "reindex", "checkpoint", "force", "create", "drop"})
_OPENS_FILES = re.compile(r"read_\w+|\w+_scan|parquet_\w+|sniff_csv|st_read|glob")
_FILE_NAME = re.compile(r"\.\w+$|[/*]")


@dataclass
class Query:
    """One statement. Tables go by their own name in lower case, without a schema."""

    verb: str
    reads: dict[str, None] = field(default_factory=dict)  # As spelled, since some are Python's variables.
    target: str | None = None  # "" where it may write and no table's rows change.
    replaces: bool = False  # Nothing of the target's old rows is left.
    only_if_new: bool = False
    is_view: bool = False
    files: list[str] = field(default_factory=list)
    saves: list[str] = field(default_factory=list)
    attaches: str | None = None
    from_parameters: bool = False  # A parameter names a file.
    computed: bool = False  # An expression does.


def queries(text: str) -> Iterator[Query]:
    tokens: list[str] = []
    for token in (*filter(None, _TOKEN.findall(text)), ";"):
        if token != ";":
            tokens.append(token)
        elif tokens:
            yield _query(tokens)
            tokens = []


def words(text: str) -> set[str]:
    return {_plain(token).lower() for token in _TOKEN.findall(text) if token}


def _query(tokens: list[str]) -> Query:
    lower = [token.lower() for token in tokens]
    start = _verb_at(lower)
    query = Query(lower[start])
    at = next((n for n in range(start + 1, len(lower)) if lower[n] not in _MODIFIERS), len(lower))
    modifiers = lower[start + 1 : at]
    name, end = _name_at(tokens, at)
    if query.verb in ("create", "drop") and ("table" in modifiers or "view" in modifiers):
        query.only_if_new = "not" in modifiers
        query.replaces = not query.only_if_new
        query.is_view = "view" in modifiers and query.verb == "create"
    elif query.verb == "truncate" or (query.verb == "delete" and end == len(tokens)):
        query.replaces = True
    elif query.verb == "attach":
        query.attaches = name
        return query
    elif query.verb == "copy" and (name == "(" or lower[end : end + 1] != ["from"]):
        query.saves = [
            _plain(b) for a, b in zip(lower, tokens[1:], strict=False) if a == "to" and b[0] == "'"
        ]
        end = 0
    elif query.verb not in _CHANGES and query.verb != "copy":
        query.target = "" if query.verb in _UPKEEP else None
        end = 0
    if end:
        query.target = name.lower()
        tokens = [*tokens[:start], *tokens[end:]]
    _sources(tokens, query)
    return query


def _verb_at(lower: list[str]) -> int:
    """After any common table expressions."""
    depth = 0
    for at, token in enumerate(lower if lower[0] == "with" else ()):
        depth += (token == "(") - (token == ")")
        if depth == 0 and (token in _CHANGES or token == "select"):
            return at
    return 0


def _sources(tokens: list[str], query: Query) -> None:
    listing = [False]  # For each open bracket, whether a comma there begins another table.
    expected = False
    for at, token in enumerate(tokens):
        word, following = token.lower(), tokens[at + 1 : at + 2]
        if following == ["("] and _OPENS_FILES.fullmatch(word):
            _first_argument(tokens, at + 2, query)
        elif word == "[" and expected:
            query.reads[_name_at(tokens, at)[0]] = None
            listing.append(False)
        elif word in ("(", "["):
            listing.append(expected)
            continue
        elif word in (")", "]"):
            listing = listing[:-1] or [False]
        elif word in _BEFORE_TABLE or word in _AFTER_TABLES:
            listing[-1] = word in _BEFORE_TABLE
        elif expected and token[0] in "$?":
            query.from_parameters = True
        elif expected and (following != ["("] or token[0] == "'"):
            name = _name_at(tokens, at)[0]
            if _FILE_NAME.search(name):
                query.files.append(name)
            else:
                query.reads[name] = None
        expected = (
            word in _BEFORE_TABLE or (word == "," and listing[-1]) or (word == "using" and following != ["("])
        )


def _first_argument(tokens: list[str], start: int, query: Query) -> None:
    depth, found = 0, []
    for at in range(start, len(tokens)):
        token = tokens[at]
        depth += (token == "[") - (token == "]")
        if token == ")" or (token == "," and not depth):
            break
        if token[0] in "'\"":
            found.append(_plain(token))
        elif token[0] in "$?":
            query.from_parameters = True
        elif token not in "[],":
            query.computed = True
            return
    query.files += found


def _name_at(tokens: list[str], at: int) -> tuple[str, int]:
    """The last part of a dotted name, and where the name ends."""
    while tokens[at + 1 : at + 2] == ["."]:
        at += 2
    if tokens[at : at + 1] == ["["] and "]" in tokens[at:]:
        end = tokens.index("]", at)
        return " ".join(tokens[at + 1 : end]), end + 1
    return (_plain(tokens[at]), at + 1) if at < len(tokens) else ("", len(tokens))


def _plain(token: str) -> str:
    quote = token[0]
    return token[1:-1].replace(quote * 2, quote) if quote in "'\"`" else token
