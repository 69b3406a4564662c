"""Helpers that many tests share."""

from datetime import UTC, datetime, timedelta

HEADER = "[Context when this message was sent]"

# Keeps the frameworks from tracing, reporting and downloading.
OFFLINE = {
    "GRADIO_ANALYTICS_ENABLED": "False",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
}


class Clock:
    """A clock that moves only when told to."""

    def __init__(self, now=datetime(2026, 6, 30, 12, 4, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def said(session):
    """A session's messages as (role, text) pairs."""
    return [(message.role, message.text) for message in session.messages()]
