"""Times as the session's person saw them."""

from datetime import datetime, timedelta

from since import Session, _block, _time
from since._time import instant


class WallClock:
    def __init__(self, session: Session) -> None:
        with session._handle.read() as (_, state):
            self.zone = state.zone if _time.known_here(state.zone) else "UTC"
        self.zone_text = "local time" if self.zone == _time.MACHINE else self.zone

    def text(self, at: datetime) -> str:
        return _block.clock_text(instant(at, "at"), self.zone)


def length_text(length: timedelta) -> str:
    return _block.duration_text(length // timedelta.resolution)
