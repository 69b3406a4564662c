"""The tree of turns: which block went with which message, after which history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Integer,
    Select,
    bindparam,
    insert,
    literal_column,
    select,
    union_all,
    update,
)

from since._db.schema import turns
from since._db.transaction import Transaction
from since._text import text_digest

LOOK_ALIKES = 16
"""How many of the newest turns with the same words are compared with a history."""

_IDS_PER_QUERY = 500


@dataclass(slots=True)
class Node:
    """A human message or a round of tool results, at one place in one conversation.

    Only `reply` changes once it is stored.
    """

    id: int
    parent: int | None
    lineage: tuple[int, ...] | None  # Every ancestor, nearest first, where parents do not lead through them.
    digest: bytes
    request: bytes | None  # Of the request that it ended; None if it was only ever seen as history.
    preceding: bytes  # Of the reply before it, as the caller resent that.
    reply: bytes | None  # Of the reply to it; None while it is unanswered.
    block: str | None
    form: str
    at: int
    idle_since: int | None = None  # The activity before its first attempt.
    reply_slot: int | None = None  # The message id kept for the reply to its human turn.
    prefilled: bool = False


_c = turns.c
_FIELDS = [_c[field.name] for field in fields(Node)]
_OWNED = _c.session == bindparam("owner")
_NODES = select(*_FIELDS).where(_OWNED)
_INSERT = insert(turns)
_ANSWER = update(turns).where(_OWNED, _c.id == bindparam("turn"))
_BY_ID = _NODES.where(_c.id.in_(bindparam("ids", expanding=True)))
_KNOWN_REQUESTS = (
    select(_c.request)
    .where(_OWNED, _c.request.in_(bindparam("requests", expanding=True)))
    .limit(_IDS_PER_QUERY)
)


def _newest_ids(limit: int, *conditions: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    newest = select(_c.id).where(_OWNED, *conditions).order_by(_c.id.desc()).limit(limit).subquery()
    return select(newest.c.id)


_SAME_WORDS = _c.digest == bindparam("digest")
_SAME_REQUEST = _c.request == bindparam("request")
_CANDIDATES = _NODES.where(
    _c.id.in_(
        union_all(
            _newest_ids(LOOK_ALIKES, _SAME_WORDS),
            _newest_ids(LOOK_ALIKES, _SAME_WORDS, _c.reply == bindparam("reply")),
            _newest_ids(LOOK_ALIKES, _SAME_REQUEST),
        )
    )
)
_LATEST = _NODES.where(_c.id.in_(union_all(_newest_ids(1, _SAME_WORDS), _newest_ids(1, _SAME_REQUEST))))
_SAME_BLOCK = _c.block_digest == bindparam("block")
_WITH_BLOCK = _NODES.where(_c.id.in_(_newest_ids(LOOK_ALIKES, _SAME_WORDS, _SAME_BLOCK)))


def _ancestry() -> Select[*tuple[Any, ...]]:
    first = select(_c.id, _c.parent, literal_column("1", Integer).label("depth"))
    chain = first.where(_OWNED, _c.id == bindparam("turn")).cte("chain", recursive=True)
    step = select(_c.id, _c.parent, chain.c.depth + 1)
    chain = chain.union_all(step.where(_OWNED, _c.id == chain.c.parent, chain.c.depth < bindparam("depth")))
    return _NODES.where(_c.id.in_(select(chain.c.id)))


_ANCESTRY = _ancestry()


class TurnQueries:
    """One session's turns, within one transaction. Every query has a bounded result."""

    def __init__(self, tx: Transaction, session_key: int) -> None:
        self._tx = tx
        self._key = session_key

    def candidates(self, digest: bytes, reply: bytes, request: bytes) -> list[Node]:
        return self._select(_CANDIDATES, digest=digest, reply=reply, request=request)

    def latest(self, digest: bytes, request: bytes) -> list[Node]:
        """The newest turn with these words, and the newest that ended this request."""
        return self._select(_LATEST, digest=digest, request=request)

    def with_block(self, digest: bytes, block: str) -> list[Node]:
        return self._select(_WITH_BLOCK, digest=digest, block=text_digest(block))

    def ancestry(self, turn: int, depth: int) -> list[Node]:
        return self._select(_ANCESTRY, turn=turn, depth=depth)

    def by_id(self, ids: Sequence[int]) -> list[Node]:
        return _nodes(self._tx.run(_BY_ID, {"owner": self._key, "ids": list(ids[:_IDS_PER_QUERY])}))

    def known_requests(self, requests: Sequence[bytes]) -> set[bytes]:
        known: set[bytes] = set()
        for start in range(0, len(requests), _IDS_PER_QUERY):
            wanted = list(requests[start : start + _IDS_PER_QUERY])
            # DISTINCT would read every repeat of a request, and one can be repeated without end.
            while wanted:
                rows = self._tx.run(_KNOWN_REQUESTS, {"owner": self._key, "requests": wanted}).scalars().all()
                known.update(rows)
                wanted = [r for r in wanted if r not in known] if len(rows) == _IDS_PER_QUERY else []
        return known

    def add(self, nodes: Iterable[Node]) -> None:
        self._tx.run_fixed(_INSERT, *map(self._row, nodes))

    def answer(self, turn: int, reply: bytes) -> None:
        self._tx.run_fixed(_ANSWER, {"owner": self._key, "turn": turn, "reply": reply})

    def _select(self, query: Select[*tuple[Any, ...]], **parameters: object) -> list[Node]:
        return _nodes(self._tx.run_fixed(query, {"owner": self._key, **parameters}))

    def _row(self, node: Node) -> dict[str, Any]:
        row = {name: getattr(node, name) for name in Node.__slots__}
        row["lineage"] = node.lineage and " ".join(map(str, node.lineage))
        row["block_digest"] = None if node.block is None else text_digest(node.block)
        row["session"] = self._key
        return row


def _nodes(rows: Iterable[Sequence[Any]]) -> list[Node]:
    return [
        Node(number, parent, tuple(map(int, lineage.split())) if lineage else None, *rest)
        for number, parent, lineage, *rest in rows
    ]
