"""Which paths the tools may touch, and which they keep secret."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from since import _block
from since._errors import SinceError, UsageError
from since._files import fingerprints
from since.guard._results import Action, Refusal

SENSITIVE = (".env*", "credentials*", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem")
_REDACTED = "<redacted>"
_LONGEST_NAME = 300


class Target(NamedTuple):
    """A path that a call names."""

    path: str
    real: str
    name: str  # For the model.
    sensitive: bool

    @property
    def label(self) -> str:
        """For telemetry."""
        return _REDACTED if self.sensitive else self.name

    def refusal(self, action: Action, text: str) -> Refusal:
        return Refusal(action, text, self.label)


class Scope:
    def __init__(self, root: fingerprints.AnyPath, sensitive: Iterable[str]) -> None:
        self.root = fingerprints.locate(root)[1]
        if not os.path.isdir(self.root):
            raise UsageError(f"root ({self.root!r}) is not a directory. Create it, or name another.")
        listed = isinstance(sensitive, Iterable) and not isinstance(sensitive, str)
        patterns = list(sensitive) if listed else []
        if not listed or not all(isinstance(pattern, str) for pattern in patterns):
            raise UsageError(f"sensitive must be a list of patterns such as ['*.key'], not {sensitive!r}.")
        self._patterns = [pattern.casefold() for pattern in patterns]
        self._inside = os.path.join(self.root, "")

    def target(self, path: object) -> Target:
        """A relative path starts at the root."""
        if not isinstance(path, str | bytes | os.PathLike) or not path:
            raise Refusal(Action.PATH_REJECTED, "The path must be a non-empty string that names a file.")
        try:
            given = os.fsdecode(path)
            absolute, real = fingerprints.locate(os.path.join(self.root, os.path.expanduser(given)))
        except (SinceError, ValueError):
            raise Refusal(Action.PATH_REJECTED, "That cannot be a path. Check its characters.") from None
        name = _block.path_text(absolute, self.root)[:_LONGEST_NAME]
        target = Target(absolute, real, name, self._is_sensitive(absolute) or self._is_sensitive(real))
        if real == self.root or given.endswith(("/", os.sep)):
            raise target.refusal(Action.PATH_REJECTED, f"{name} names a directory. Name a file.")
        if fingerprints.leads_to(real) != real:  # Resolving stops at a loop, and leaves later links in.
            raise target.refusal(
                Action.PATH_REJECTED, f"{name} leads through a loop of links. Use another path."
            )
        if not real.startswith(self._inside):
            text = f"{name} leads outside the working folder. Use a path inside {_block.escape(self.root)}."
            raise target.refusal(Action.PATH_REJECTED, text)
        return target

    def _is_sensitive(self, path: str) -> bool:
        relative = path.removeprefix(self._inside).replace(os.sep, "/").casefold()
        name = relative.rpartition("/")[2]
        return any(fnmatchcase(relative if "/" in pattern else name, pattern) for pattern in self._patterns)
