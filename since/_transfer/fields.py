"""The usual names of a log's fields and roles."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from since._db.messages import ASSISTANT, USER
from since._transfer.problems import BadValue, shown

# Where a log has several of these, the earliest wins.
_NAMES = {
    "session": "sessionid session conversationid conversation threadid thread chatid chat",
    "role": "role speaker sender author from type",
    "text": "text content message body msg parts value",
    "time": "timestamp createdat datetime sentat createtime created at ts time date",
    "zone": "timezone tz",
}
_ROLES: dict[str, str | None] = {
    **dict.fromkeys(("user", "human", "customer"), USER),
    **dict.fromkeys(("assistant", "ai", "bot", "chatbot", "model", "gpt", "agent"), ASSISTANT),
    **dict.fromkeys(("system", "developer", "tool", "function")),
}
_NOISE = re.compile(r"[\W_]+")


class Places(NamedTuple):
    """Where in a row each field is."""

    session: int | None
    role: int | None
    text: int | None
    time: int | None
    other_half: int | None  # Of the time, where the day and the hour are kept apart.
    zone: int | None

    def lacking(self) -> list[str]:
        return [field for field in ("role", "text", "time") if getattr(self, field) is None]


@lru_cache(maxsize=16)
def places(names: tuple[str, ...]) -> Places:
    plain = [_NOISE.sub("", name).lower() for name in names]
    found: list[int | None] = []
    for usual in _NAMES.values():
        name = next((name for name in usual.split() if name in plain), None)
        if name is not None and plain.count(name) > 1:
            raise BadValue(f"two fields are named {name!r}, and either could be meant. Rename one.")
        found.append(None if name is None else plain.index(name))
    session, role, text, time, zone = found
    halves = (place for place, name in enumerate(plain) if name in ("date", "time") and place != time)
    return Places(session, role, text, time, next(halves, None), zone)


def other_text(names: Sequence[str], values: Sequence[object]) -> object:
    """The text of a row whose first such field is empty, as when two logs were merged."""
    named = {_NOISE.sub("", name).lower(): value for name, value in zip(names, values, strict=False)}
    return next(filter(None, map(named.get, ("text", "content", "message", "body"))), None)


def lacks(field: str, names: Sequence[str]) -> BadValue:
    return BadValue(f"there is no {field} among {shown(list(names))}. Name that field {field!r}.")


def role_of(value: object) -> str | None:
    """None for a row that is no part of the conversation."""
    if isinstance(value, dict):
        value = value.get("role")
    if isinstance(value, str) and (name := value.strip().lower()) in _ROLES:
        return _ROLES[name]
    raise BadValue(f"the role {shown(value)} is unknown. Use user, assistant, system or tool.")
