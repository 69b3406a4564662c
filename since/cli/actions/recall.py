"""`since recall`."""

from dataclasses import asdict
from textwrap import indent

from since import UsageError
from since._recall import mentions
from since.cli import output, stores
from since.cli.actions.clock import WallClock
from since.cli.screen import Screen
from since.cli.text import safe


def show(db: str | None, session_id: str, when: str, as_json: bool) -> None:
    # `Session.recall` gives [] here too, which would read as "nothing was said".
    if not mentions(when):
        raise UsageError(f"{when!r} names no past time. Try 'yesterday', 'last Friday' or '3 days ago'.")
    with stores.session(db, session_id) as session:
        messages, clock = session.recall(when), WallClock(session)
    if as_json:
        output.document([asdict(message) for message in messages])
        return
    if not messages:
        output.remark(f"Session {session.id!r} has no messages from {when!r} ({clock.zone_text}).")
    screen = Screen()
    for message in messages:
        colour = "cyan" if message.role == "user" else "green"
        screen.line((f"{clock.text(message.at)}  ", "dim"), (message.role, f"bold {colour}"))
        # Indented, so that no line of a message can pass for another's heading.
        screen.line(indent(safe("(no text stored)" if message.text is None else message.text), "  "))
