"""The path at which the first release's manual showed the wire format interface."""

from since._turns.formats.base import (
    ASSISTANT,
    HUMAN,
    Reply,
    WireFormat,
    content_entry,
    field,
    replaced,
    string,
)

__all__ = ["ASSISTANT", "HUMAN", "Reply", "WireFormat", "content_entry", "field", "replaced", "string"]
