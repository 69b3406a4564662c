"""`session.sources`, and the lines that list what is out of date."""

from collections.abc import Sequence

from since import _block
from since._backend import Handle
from since._db import sources
from since._errors import UsageError
from since._staleness import SourceRecord, StaleSource
from since._time import Duration, duration


class Sources:
    """Anything other than a file that the model has seen: a quote, a query, a page."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def stamp(self, source_id: str, ttl: Duration | None = None) -> None:
        """Note that the model has just seen a source, which makes it fresh.

        Args:
            source_id: The name that a block shows.
            ttl: How long it stays fresh, as a timedelta or seconds. None: until it is invalidated.
        """
        name = _checked(source_id)
        lifetime = None if ttl is None else duration(ttl, "ttl")
        with self._handle.write() as (tx, state):
            record = SourceRecord.stamped(name, self._handle.backend.now(), lifetime)
            sources.put(tx, state, [record])
            sources.trim(tx, state, record)

    def invalidate(self, source_id: str) -> bool:
        """Make a source out of date until it is stamped again. False if it is not known."""
        name = _checked(source_id)
        with self._handle.read() as (tx, state):  # A miss must not create the session.
            if not sources.named(tx, state, name):
                return False
        with self._handle.amend(state.key) as (tx, locked):
            if locked is None:
                return False
            found = sources.named(tx, locked, name)
            sources.put(tx, locked, [record.as_invalidated() for record in found])
        return bool(found)

    def stale(self) -> list[StaleSource]:
        """What has expired or was invalidated, least recently read first."""
        with self._handle.read() as (tx, state):
            return [record.public() for record in sources.stale(tx, state, self._handle.backend.now())]


def describe(stale: Sequence[SourceRecord], now: int) -> tuple[list[str], list[SourceRecord]]:
    """The lines that list stale sources, given oldest first, and the records that they name."""
    if not stale:
        return [], []
    # Where not all fit, news comes before what was told, and recent reads before old ones.
    chosen = set(sorted(stale, key=lambda record: not record.told)[-_block.MOST_NAMED :])
    named = [record for record in stale if record in chosen]
    items = [_block.source_text(record.public(), now) for record in named]
    return _block.listing(_block.SOURCES_LABEL, items, len(stale)), named


def _checked(source_id: object) -> str:
    if not isinstance(source_id, str) or not source_id:
        raise UsageError(f"source_id must be a non-empty string, such as 'weather:paris', not {source_id!r}.")
    return str.__str__(source_id)
