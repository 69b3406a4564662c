"""`history=N`: choosing the stored messages that go before a caller's own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from since import _block
from since._db import messages
from since._db.messages import USER, Earlier
from since._db.sessions import SessionState
from since._db.transaction import Transaction
from since._db.turns import Node
from since._text import NO_REPLY, SIZE, reply_digest, text_digest
from since._turns.content import SEPARATOR, Insertion, Past
from since._turns.conversation import Conversation
from since._turns.formats import is_system, read_message, tool_calls
from since._turns.formats.base import ASSISTANT, STRING

_SPARE_ROWS = 20
"""Read beyond the window, to make up for messages that got no reply."""


class Exchange(NamedTuple):
    asked: Past
    reply: Past


def window(
    tx: Transaction, state: SessionState, conversation: Conversation, path: Sequence[Node | None], most: int
) -> Insertion | None:
    """What to put into a request. Every round of a tool loop gets what its human turn got."""
    steps = conversation.steps
    if not steps or not steps[0].human or conversation.provider_holds_history:
        return None
    first = steps[0]
    start = next(index for index, message in enumerate(conversation.messages) if not is_system(message))
    lead = conversation.messages[start : first.index]
    if any(tool_calls(message) for message in lead):  # Nothing may come between a call and its result.
        return None
    newest = max(position for position, step in enumerate(steps) if step.human)
    own = message_id(path[newest]) if newest < len(path) else None
    exchanges = _recent(tx, state, own, most)
    del exchanges[_first_sent(exchanges, conversation, path) :]
    past = [message for asked, reply in exchanges for message in (_dated(asked, state.zone), reply)]
    if past and any((found := read_message(m)) and found[1].kind == ASSISTANT for m in lead):
        if reply_digest(past[-1].text) == first.preceding[:SIZE]:
            past.pop()  # The caller opens with this reply.
        else:
            start = first.index  # It opens with a greeting.
    form = node.form if path and (node := path[0]) and first.form == STRING else first.form
    return Insertion(start, past, form) if past else None


def _dated(asked: Past, zone: str) -> Past:
    """A message that was backfilled has no block, and its "last week" would be taken for this one's."""
    return asked._replace(block=_block.dated_line(asked.at, zone)) if asked.backfilled else asked


def message_id(node: Node | None) -> int | None:
    """The id of a human turn's message, which is taken just before the one kept for its reply."""
    return None if node is None or node.reply_slot is None else node.reply_slot - 1


def _recent(tx: Transaction, state: SessionState, before: int | None, most: int) -> list[Exchange]:
    """The window grows to `most` messages and then drops its older half, so that its start seldom moves."""
    total, at = messages.count_before(tx, state, before)
    size = most // 2
    if (excess := total // 2 - size) > 0:
        size -= -excess % (size // 2 + 1)
    end = None if before is None or at is None else (at, before)
    return list(_exchanges(messages.earlier(tx, state, end, 2 * size + _SPARE_ROWS)))[-size:]


def _exchanges(rows: list[Earlier]) -> Iterator[Exchange]:
    """Each reply with what it answers, so that roles alternate. A message with no reply is left out."""
    turns = {row.id: row for row in rows if row.role == USER and row.turn is not None}
    asked: list[Earlier] = []
    replies: list[Earlier] = []
    for row in rows:
        if row.role == USER:
            if replies or row.turn is not None or (asked and asked[-1].turn is not None):
                yield from _exchange(asked, replies)
                asked, replies = [], []
            asked.append(row)
        elif row.turn is None or (replies and replies[-1].turn == row.turn):
            replies.append(row)  # Recorded by hand, or a reply that was continued.
        else:  # Turns that overlapped are stored out of order, and their ids pair them up.
            yield from _exchange(asked, replies)
            asked, replies = [turns[row.id - 1]] if row.id - 1 in turns else [], [row]
    yield from _exchange(asked, replies)


def _exchange(asked: list[Earlier], replies: list[Earlier]) -> Iterator[Exchange]:
    question, reply = _joined(asked), _joined(replies)
    if reply.text and (question.text or question.block):
        yield Exchange(question, reply)


def _joined(rows: list[Earlier]) -> Past:
    text = SEPARATOR.join(row.text for row in rows if row.text and not row.text.isspace())
    if not rows:
        return Past(False, text, (), None, STRING)
    last = rows[-1]
    return Past(
        last.role == USER,
        text,
        tuple(row.id for row in rows),
        last.block,
        last.form or STRING,
        last.at,
        last.turn is None,
    )


def _first_sent(exchanges: list[Exchange], conversation: Conversation, path: Sequence[Node | None]) -> int:
    """The position of the oldest exchange that the caller sent too. From there on the history is theirs."""
    ids = set()
    unmatched: list[tuple[bytes, bytes]] = []
    for position, step in enumerate(conversation.steps):
        if not step.human:
            continue
        if (own := message_id(path[position] if position < len(path) else None)) is not None:
            ids.add(own)
        elif step.reply != NO_REPLY:
            unmatched.append((text_digest(step.words), step.reply))
    oldest = len(exchanges)
    for position, (asked, reply) in reversed(list(enumerate(exchanges))):
        if asked.ids[-1] in ids:
            oldest = position
        elif unmatched and (words := (text_digest(asked.text), reply_digest(reply.text))) in unmatched:
            unmatched.remove(words)
            oldest = position
    return oldest
