"""Results as plain JSON data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any


def to_json(value: object) -> Any:
    """Any result, row, matrix, review or summary, or a collection of them, with its fields and properties."""
    if is_dataclass(value):
        shown = {field.name: field.repr for field in fields(value)}
        names = [name for name in {**shown, **dict.fromkeys(dir(value))} if shown.get(name, name[0] != "_")]
        return {name: to_json(item) for name in names if not callable(item := getattr(value, name))}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    return value
