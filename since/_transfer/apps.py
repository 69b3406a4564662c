"""What ChatGPT, Claude.ai and Claude Code save, cut down to the conversation that its owner saw.

None of them publishes its format, so only the fields that are needed are looked at.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from since._transfer.reading import ROLES, BadValue, Row, places_of

FIELDS = ("role", "text", "time")

Object = dict[str, Any]

_MARKS = frozenset(("mapping", "chat_messages", "type"))
_CHATGPT_HIDDEN = ("is_visually_hidden_from_conversation", "is_thinking_preamble_message")
# ChatGPT draws these as a name, a link or a widget.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_CITATION = re.compile(" ?\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]|【[\\d:]+†[^【】]*】")
_NO_PARENT = "00000000-0000-4000-8000-000000000000"
_CODE_HIDDEN = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")
# What Claude Code writes under the person's role.
_CODE_NOTE = re.compile(
    r"\s*(<(local-command-\w+|bash-std\w+|system-reminder|task-notification|ide_\w+)>"
    r"|\[Request interrupted by user)"
)
_CODE_COMMAND = re.compile(r"<command-(?:name|args)>(.*?)</command-", re.DOTALL)


class Visible(NamedTuple):
    session: object
    messages: list[tuple[Any, Any, Any]]  # As FIELDS.
    hidden: int  # How many others there were.


def visible_messages(row: Row, after_app: bool) -> Visible | None:
    """None where the row is from none of these apps. `after_app` says that an earlier row was."""
    if _MARKS.isdisjoint(row.names):
        return None
    value = dict(zip(row.names, row.values, strict=False))
    try:
        if isinstance(value.get("mapping"), dict) and places_of(row.names).lacking():
            return _chatgpt(value)
        if isinstance(value.get("chat_messages"), list) and "uuid" in value:
            return _claude(value)
        if (role := places_of(row.names).role) is not None and row.names[role] == "type":
            return _claude_code(value, places_of(row.names).text is not None, after_app)
    except (AttributeError, KeyError, TypeError) as error:
        raise BadValue(
            f"this is not laid out as ChatGPT's or Claude's exports are ({error!r}). "
            "Import the file as it was downloaded, or upgrade since-sdk."
        ) from None
    return None


def _branch(nodes: dict[Any, Object], leaf: object, parent_of: Callable[[Any], Any]) -> list[Object]:
    """From the root to a leaf. Edited and regenerated messages are on the other branches."""
    path: list[Object] = []
    while leaf is not None:
        if leaf not in nodes or len(path) == len(nodes):
            raise BadValue("the conversation's messages do not lead back to its start. Export it again.")
        path.append(nodes[leaf])
        leaf = parent_of(leaf)
    return path[::-1]


def _chatgpt(conversation: Object) -> Visible:
    nodes = conversation["mapping"]
    said = {key: node["message"] for key, node in nodes.items() if node.get("message")}
    if (leaf := conversation.get("current_node")) not in nodes:
        parents = {node.get("parent") for node in nodes.values()}
        leaves = [key for key in reversed(said) if key not in parents]
        leaf = max(leaves, key=lambda key: said[key].get("create_time") or 0, default=None)
    messages = []
    previous: Any = None
    for node in _branch(nodes, leaf, lambda key: nodes[key].get("parent") or None):
        if (message := node.get("message")) and (text := _chatgpt_text(message)) is not None:
            at: Any = message.get("create_time") or previous or conversation.get("create_time")
            if isinstance(at, int | float) and 10**11 <= at < 10**14:  # Milliseconds.
                at /= 1000
            # Some messages have no time, and some replies have one from before their question.
            previous = at if previous is None or at > previous else previous + 0.001
            messages.append((message["author"]["role"], text, previous))
    session = conversation.get("conversation_id") or conversation.get("id")
    return Visible(session, messages, len(said) - len(messages))


def _chatgpt_text(message: Object) -> str | None:
    role, content = message["author"]["role"], message.get("content") or {}
    if (
        role in ("system", "tool")
        or message.get("recipient") not in (None, "all")
        or any(map((message.get("metadata") or {}).get, _CHATGPT_HIDDEN))
        or content.get("content_type") not in (None, "text", "multimodal_text", "code")
    ):
        return None
    # A spoken message is a part with a transcript.
    parts = [
        part.get("text") if isinstance(part, dict) else part for part in content.get("parts") or [content]
    ]
    text = "\n".join(filter(None, parts))
    if role == "user":
        return text
    return _CITATION.sub("", _ENTITY.sub(r"\1", text)) or None


def _claude(conversation: Object) -> Visible:
    branch = every = conversation["chat_messages"]
    nodes = {message.get("uuid"): message for message in every}
    parents = {key: message.get("parent_message_uuid") for key, message in nodes.items()}
    if any(parent is not None and parent in nodes for parent in parents.values()):
        for before, key in zip([None, *nodes], nodes, strict=False):
            if parents[key] is None or parents[key] not in nodes:  # Older messages name none.
                parents[key] = None if parents[key] == _NO_PARENT else before
        if (leaf := conversation.get("current_leaf_message_uuid")) not in nodes:
            leaves = set(nodes) - set(parents.values())
            newest = sorted(nodes, key=lambda key: (key in leaves, nodes[key]["created_at"]))
            leaf = newest[-1]
        branch = _branch(nodes, leaf, parents.get)
    # Where there is `content`, `text` also holds the thinking, and stand-ins for tool calls.
    messages = [
        (each["sender"], each.get("content") or each.get("text"), each["created_at"]) for each in branch
    ]
    return Visible(conversation["uuid"], messages, len(every) - len(messages))


def _claude_code(row: Object, has_text: bool, after_app: bool) -> Visible | None:
    kind, session, message = row["type"], row.get("sessionId"), row.get("message")
    nothing = Visible(session, [], 1)
    attachment = row.get("attachment")
    if kind == "attachment" and isinstance(attachment, dict) and attachment.get("commandMode") == "prompt":
        kind, message = "user", {"content": attachment.get("prompt")}  # Typed while the agent worked.
    if kind not in ("user", "assistant"):
        ours = "parentUuid" in row or kind in ("summary", "file-history-snapshot", "queue-operation")
        # Each version adds kinds of rows, and some name no session.
        is_note = (session or after_app) and not has_text and str(kind).lower() not in ROLES
        return nothing if ours or is_note else None
    if not (session and isinstance(message, dict) and "content" in message and "timestamp" in row):
        return None
    if any(map(row.get, _CODE_HIDDEN)) or message.get("model") == "<synthetic>":
        return nothing
    content = message["content"]
    if kind == "user" and content:
        parts = [{"text": content}] if isinstance(content, str) else content
        content = [part for part in parts if not _CODE_NOTE.match(part.get("text", ""))]
        if not content:
            return nothing
        if (text := content[0].get("text", "")).startswith("<command-"):
            content = " ".join(_CODE_COMMAND.findall(text)).strip()
    return Visible(session, [(kind, content, row["timestamp"])], 0)
