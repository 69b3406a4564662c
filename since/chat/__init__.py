"""Keeps `since.chat.formats.base` importable."""
