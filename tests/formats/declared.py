"""Examples made from an SDK's own request types, and a strict check against them.

Pydantic would do neither: it lets unknown keys into a TypedDict, and leaves an `Iterable` unchecked.
"""

import dataclasses
import enum
import types
import typing
from collections import abc
from functools import cache
from typing import get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

_LISTS = (list, abc.Iterable, abc.Sequence)
_SCALARS = {str: "x", int: 1, float: 1.0, bool: True, bytes: b"x", type(None): None}


def members(hint):
    """The alternatives of a union, with aliases and annotations taken off."""
    if hasattr(hint, "__value__"):
        return members(hint.__value__)
    origin = get_origin(hint)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return members(get_args(hint)[0])
    if origin in (typing.Union, types.UnionType):
        return [member for each in get_args(hint) for member in members(each)]
    return [hint]


@cache
def hints(kind):
    return get_type_hints(kind)


@cache
def required(kind):
    # Under postponed annotations, `__required_keys__` does not see these marks.
    marks = {name: get_origin(hint) for name, hint in get_type_hints(kind, include_extras=True).items()}
    return {
        name
        for name, mark in marks.items()
        if mark is typing.Required or (name in kind.__required_keys__ and mark is not typing.NotRequired)
    }


def parts_of(kind, name):
    """Every type that the list under a key may hold, but for the classes that replies are made of."""
    lists = [each for each in members(hints(kind)[name]) if get_origin(each) in _LISTS]
    return [part for each in lists for part in members(get_args(each)[0]) if is_typeddict(part)]


def example(hint):
    """The smallest value of a type."""
    kind = members(hint)[0]
    if is_typeddict(kind):
        wanted = required(kind) | {"type"}
        return {name: example(each) for name, each in hints(kind).items() if name in wanted}
    if dataclasses.is_dataclass(kind):
        fields = [
            each for each in dataclasses.fields(kind) if each.init and each.default is each.default_factory
        ]
        return kind(**{each.name: example(hints(kind)[each.name]) for each in fields})
    if get_origin(kind) is typing.Literal:
        return get_args(kind)[0]
    if get_origin(kind) in _LISTS:
        return []
    if isinstance(kind, enum.EnumType):
        return next(iter(kind))
    return _SCALARS.get(kind, {})


def conforms(value, hint):
    return any(_is(value, kind) for kind in members(hint))


def _is(value, kind):
    origin = get_origin(kind)
    if is_typeddict(kind):
        known = hints(kind)
        return (
            isinstance(value, dict)
            and required(kind) <= value.keys() <= known.keys()
            and all(conforms(each, known[name]) for name, each in value.items())
        )
    if origin is typing.Literal:
        return value in get_args(kind)
    if origin in _LISTS:
        return isinstance(value, list) and all(conforms(each, get_args(kind)[0]) for each in value)
    return kind is typing.Any or isinstance(value, origin or kind)


def boto_example(shape):
    if shape.type_name == "structure":
        names = list(shape.members)[:1] if shape.is_tagged_union else shape.required_members
        return {name: boto_example(shape.members[name]) for name in names}
    if shape.type_name == "list":
        return [boto_example(shape.member)]
    if shape.type_name == "string":
        return shape.enum[0] if shape.enum else "x"
    return {"blob": b"x", "boolean": True}.get(shape.type_name, 1)
