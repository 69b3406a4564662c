"""The store and the session id of a program that names neither."""

import os
import sys
from functools import cache, lru_cache

from since._backend import Backend
from since._db.targets import MEMORY, default_target
from since._transfer import pysince
from since._turns.turns import Turns


def disabled() -> bool:
    return os.environ.get("SINCE_DISABLE", "").lower() in ("1", "true", "yes", "on")


def default_backend() -> Backend:
    return _backend_for(default_target(), os.environ.get("HOME"))


@cache
def scratch_backend() -> Backend:
    """Keeps `current_session()` working under SINCE_DISABLE, with nothing written to disk."""
    return Backend(MEMORY, Turns)


@lru_cache(maxsize=8)
def _backend_for(target: str, home: str | None) -> Backend:
    return pysince.arrange(Backend(target, Turns))


def program_path() -> str:
    """The running script or notebook, which keeps programs apart on the store that they all share."""
    main = sys.modules.get("__main__")
    for path in (
        getattr(main, "__vsc_ipynb_file__", None),
        os.environ.get("JPY_SESSION_NAME") if "ipykernel" in sys.modules else None,
        getattr(main, "__file__", None),
    ):
        if isinstance(path, str) and path and not path.startswith("<"):
            return os.path.realpath(path)
    return os.getcwd()
