"""The tools as a model is told of them, and its arguments checked against that."""

import json
import os
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from since import _block
from since._errors import UsageError
from since.guard._results import Action, Refusal

Schema = dict[str, Any]


def _object(properties: Schema, *optional: str) -> Schema:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


_PATH = {"type": "string", "description": "The file's path, relative to the working folder."}
_OFFSET = {"type": "integer", "minimum": 0, "description": "How many lines to skip. Default 0."}
_LIMIT = {"type": "integer", "minimum": 1, "description": "The most lines to show. Default: all that fit."}
_EDIT = _object(
    {
        "path": _PATH,
        "old": {"type": "string", "description": "Exact text that occurs once, without line numbers."},
        "new": {"type": "string", "description": "The text to put in its place."},
    }
)
_TOOLS: dict[str, tuple[str, Schema]] = {
    "view": (
        "Show a text file. Each line starts with its number and a tab, which are not part of the file. "
        "A long file comes in pages. Wait for the result before you change the file.",
        _object({"path": _PATH, "offset": _OFFSET, "limit": _LIMIT}, "offset", "limit"),
    ),
    "write": (
        "Create a text file, or replace all of one. To replace a file you must have viewed all of its "
        "current version. Prefer edit for a small change.",
        _object({"path": _PATH, "text": {"type": "string", "description": "The whole new content."}}),
    ),
    "edit": ("Replace one piece of text in a file that you have viewed.", _EDIT),
    "multiedit": (
        "Make several edits, in order, in files that you have viewed. If one fails, no file is changed.",
        _object({"edits": {"type": "array", "minItems": 1, "items": _EDIT}}),
    ),
}


def definitions(provider: str) -> list[Any]:
    tools = [(name, {"name": name, "description": text}) for name, (text, _) in _TOOLS.items()]
    schemas = {name: deepcopy(schema) for name, (_, schema) in _TOOLS.items()}
    if provider == "openai":
        return [{"type": "function", "function": {**tool, "parameters": schemas[n]}} for n, tool in tools]
    if provider == "openai-responses":  # Strict mode, its default, allows no optional argument.
        return [{"type": "function", **tool, "parameters": schemas[n], "strict": False} for n, tool in tools]
    if provider == "anthropic":
        return [{**tool, "input_schema": schemas[n]} for n, tool in tools]
    raise UsageError(f"Unknown provider {provider!r}. Use 'openai', 'openai-responses' or 'anthropic'.")


def tool_name(name: object) -> str:
    """A name that is safe in telemetry."""
    return name if isinstance(name, str) and name in _TOOLS else "unknown"


def checked(name: object, arguments: object) -> dict[str, Any]:
    """A call's arguments, given as JSON or as a mapping, without those that are null."""
    if tool_name(name) not in _TOOLS:
        raise Refusal(Action.PHASE_ERROR, f"There is no tool {_quoted(name)}. Use {', '.join(_TOOLS)}.")
    found: dict[str, Any] = _value(arguments, _TOOLS[str(name)][1], "the arguments")
    return found


def _value(value: object, schema: Schema, name: str) -> Any:
    kind = schema["type"]
    if kind == "string":
        if isinstance(value, str) or (schema is _PATH and isinstance(value, bytes | os.PathLike)):
            return value
        raise _invalid(f"{name} must be a string")
    if isinstance(value, str | bytes):  # Models also send nested values and numbers as JSON text.
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise _invalid(f"{name} must be a complete JSON {kind}") from None
    if kind == "integer":
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or value < schema["minimum"]:
            raise _invalid(f"{name} must be a whole number, at least {schema['minimum']}")
        return value
    if kind == "array":
        if not isinstance(value, list | tuple) or not value:
            raise _invalid(f"{name} must be a list with at least one item")
        return [_value(item, schema["items"], f"each of {name}") for item in value]
    return _fields(value, schema, name)


def _fields(value: object, schema: Schema, name: str) -> dict[str, Any]:
    properties = schema["properties"]
    if schema is _EDIT and isinstance(value, list | tuple) and len(value) == len(properties):
        value = dict(zip(properties, value, strict=True))
    if not isinstance(value, Mapping):
        raise _invalid(f"{name} must be an object with {', '.join(properties)}")
    given = {key: item for key, item in value.items() if item is not None}
    for key in given:
        if key not in properties:
            raise _invalid(f"{_quoted(key)} is unknown; use {', '.join(properties)}")
    for key in schema["required"]:
        if key not in given:
            raise _invalid(f"{key} is missing")
    return {key: _value(item, properties[key], key) for key, item in given.items()}


def _quoted(name: object) -> str:
    return f"'{_block.escape(str(name)[:60])}'"


def _invalid(problem: str) -> Refusal:
    return Refusal(Action.PHASE_ERROR, f"Invalid call: {problem}. Nothing was done. Correct it and retry.")
