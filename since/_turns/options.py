"""The decorator's choices that shape a request."""

from collections.abc import Mapping
from typing import NamedTuple

from since._backend import Backend
from since._errors import UsageError
from since._time import count, duration

ToolTtls = Mapping[str, int | None]


class Options(NamedTuple):
    compact: bool = False
    strict: bool = False
    zone_known: bool = True
    history: int = 0
    recall: bool = False
    tool_ttl: ToolTtls | None = None

    @property
    def text_option(self) -> str | None:
        """The name of an option that puts stored text into requests, if one is on."""
        return "history" if self.history else "recall" if self.recall else None

    def check_store(self, backend: Backend) -> None:
        if not backend.keep_text and self.text_option:
            raise UsageError(
                f"{self.text_option} needs the text of earlier messages, and this store has keep_text=False. "
                f"Use a store that keeps text, or leave {self.text_option} out."
            )


def checked_history(history: int | None) -> int:
    most = 0 if history is None else count(history, "history")
    if most == 1:
        raise UsageError("history=1 has no room for a message and its reply. Give 2 or more.")
    return most


def checked_tool_ttl(tool_ttl: object) -> ToolTtls | None:
    if tool_ttl is None:
        return None
    if not isinstance(tool_ttl, Mapping) or not all(isinstance(name, str) and name for name in tool_ttl):
        raise UsageError(
            "tool_ttl must map the names of tools to durations, "
            f"as in {{'get_price': 60, '*': 3600}}, not {tool_ttl!r}."
        )
    return {
        name: None if ttl is None else duration(ttl, f"tool_ttl[{name!r}]") for name, ttl in tool_ttl.items()
    } or None
