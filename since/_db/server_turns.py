"""Looking turns up on PostgreSQL, where each query is a round trip."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from since._db.transaction import Transaction
from since._db.turns import LATEST, LOOK_ALIKES, NODES, OWNED, Node, TurnQueries, newest, union
from since._text import text_digest

_RECENT = 16


class Sought(NamedTuple):
    """Everything by which a request's steps may be looked up."""

    replies: set[tuple[bytes, bytes]]  # The digests of a step's words and of its reply.
    blocks: set[tuple[bytes, str]]  # Of a step that ends in what looks like a block.
    requests: list[bytes]


def _each(**arrays: str) -> str:
    """For each key in some arrays, the ids of the newest turns that have it in these columns."""
    fitting = newest(LOOK_ALIKES, **{column: f"sought.{column}" for column in arrays})
    return f"""SELECT id FROM unnest({", ".join(arrays.values())}) AS sought({", ".join(arrays)}),
        LATERAL (SELECT id {OWNED}{fitting}) AS found"""


def _with_ancestors(first: str, goes_on: str) -> str:
    """Some turns, and those that their chains lead through for as long as a condition holds."""
    return f"""WITH RECURSIVE first(id) AS ({first}), reached(id, depth) AS (
            SELECT id, 1 FROM first
            UNION SELECT next.id, depth + 1 FROM reached,
                LATERAL (SELECT parent, lineage, digest {OWNED} AND id = reached.id LIMIT 1) AS turn,
                LATERAL (SELECT parent UNION ALL (SELECT CAST(split_part(piece, ':', 1) AS bigint)
                    FROM unnest(string_to_array(lineage, ' ')) AS piece LIMIT {LOOK_ALIKES})) AS next(id)
            WHERE depth < :depth AND {goes_on} AND next.id NOT IN (SELECT id FROM first)
        ) SELECT turn.* FROM (SELECT DISTINCT id FROM reached) AS reached,
            LATERAL ({NODES} AND id = reached.id LIMIT 1) AS turn ORDER BY id DESC"""


_WORDS, _ASKED, _REPLIES, _HELD, _BLOCKS, _REQUESTS = (
    f"CAST(:{name} AS bytea[])" for name in ("words", "asked", "replies", "held", "blocks", "requests")
)
_ALL_SOUGHT = _with_ancestors(
    f"""SELECT CAST(:newest AS bigint) UNION {_each(digest=_WORDS)} UNION {_each(request=_REQUESTS)}
    UNION {_each(digest=_ASKED, reply=_REPLIES)} UNION {_each(digest=_HELD, block_digest=_BLOCKS)}""",
    f"digest = ANY({_WORDS})",
)
_ALL_ANCESTORS = _with_ancestors("SELECT CAST(:turn AS bigint)", "TRUE")
_LATEST_AND_RECENT = f"{LATEST} UNION ALL {union(' AND id > :known')}"


class ServerTurnQueries(TurnQueries):
    """The same answers from PostgreSQL in a few round trips, however long or strange the history.

    The first look-up fetches whatever any step of the request could ask for. `cached` learns of it all.
    """

    def __init__(
        self,
        tx: Transaction,
        session_key: int,
        last_turn: int,
        cached: dict[int, Node],
        sought: Callable[[], Sought],
    ) -> None:
        super().__init__(tx, session_key)
        self._newest, self._cached, self._find_sought = last_turn, cached, sought
        self._sought: Sought | None = None
        self._by_digest: dict[bytes, list[Node]] = {}
        self._by_request: dict[bytes, list[Node]] = {}

    def latest(self, digest: bytes, request: bytes) -> list[Node]:
        if not self._newest:
            return []
        if self._newest in self._cached:
            return super().latest(digest, request)
        # Another worker took the last turns, and they are most often all that is missing.
        known = max([self._newest - _RECENT, *self._cached.copy()])
        found = self._learn(_LATEST_AND_RECENT, digest=digest, request=request, known=known)
        found.sort(key=lambda node: -node.id)
        alike = [node for node in found if node.digest == digest][:1]
        return _distinct(alike, [node for node in found if node.request == request][:1])

    def candidates(self, digest: bytes, reply: bytes, request: bytes) -> list[Node]:
        if (digest, reply) not in self._fetched().replies:
            return super().candidates(digest, reply, request)
        alike = self._by_digest.get(digest, [])
        answered = [node for node in alike if node.reply == reply]
        return _distinct(alike, answered, self._by_request.get(request, []))

    def with_block(self, digest: bytes, block: str) -> list[Node]:
        self._fetched()
        return _distinct([node for node in self._by_digest.get(digest, []) if node.block == block])

    def known_requests(self, requests: Sequence[bytes]) -> set[bytes]:
        self._fetched()
        return self._by_request.keys() & requests

    def ancestry(self, turn: int, depth: int) -> list[Node]:
        steps = len(self._fetched().requests)
        if (found := self._cached.get(turn)) is not None:
            return [found]
        return self._learn(_ALL_ANCESTORS, turn=turn, depth=depth + 2 * steps)

    def _fetched(self) -> Sought:
        if self._sought is not None:
            return self._sought
        self._sought = replies, blocks, requests = self._find_sought()
        if self._newest:
            found = self._learn(
                _ALL_SOUGHT,
                newest=self._newest,
                words=list({digest for digest, _ in (*replies, *blocks)}),
                asked=[digest for digest, _ in replies],
                replies=[reply for _, reply in replies],
                held=[digest for digest, _ in blocks],
                blocks=[text_digest(block) for _, block in blocks],
                requests=requests,
                depth=2 * len(requests) + 1,
            )
            for node in found:
                self._by_digest.setdefault(node.digest, []).append(node)
                if node.request is not None:
                    self._by_request.setdefault(node.request, []).append(node)
        return self._sought

    def _learn(self, query: str, **parameters: object) -> list[Node]:
        self._tx.run("SET LOCAL jit = off")  # The planner overrates these, and compiling takes far longer.
        found = self._select(query, **parameters)
        self._cached.update({node.id: node for node in found})
        return found


def _distinct(*newest_first: list[Node]) -> list[Node]:
    return list({node.id: node for nodes in newest_first for node in nodes[:LOOK_ALIKES]}.values())
