"""Declaring a key once, for the command line, an experiment file and the reference."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Values(NamedTuple):
    """The values that a key accepts.

    `wanted` completes the sentence "it must be …". `parse` reads a flag's text, and is None for a
    flag that takes no value.
    """

    wanted: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any] | None = str
    choices: Sequence[str] | None = None


class Key(NamedTuple):
    """A key and its flag. One without `help` has no flag of its own name."""

    values: Values
    metavar: str | None
    help: str
    section: str


def key(
    values: Values, default: Any, metavar: str | None = None, help: str = "", section: str = ""
) -> Any:
    """Return a dataclass field that declares a `Key`."""
    metadata = {"key": Key(values, metavar, help, section)}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def keys_of(cls: type) -> dict[str, Key]:
    return {
        field.name: field.metadata["key"] for field in dataclasses.fields(cls) if field.metadata
    }


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def count(text: str) -> int:
    """Read a positive whole number from a flag."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def names(text: str) -> list[str]:
    """Read names between commas from a flag."""
    listed = list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if not listed:
        raise argparse.ArgumentTypeError("expected at least one name")
    return listed


def is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def is_path(value: object) -> bool:
    return is_text(value) or isinstance(value, Path)


def one_of(*choices: str) -> Values:
    return Values(" or ".join(choices), choices.__contains__, choices=choices)


def list_of(
    wanted: str,
    accepts_item: Callable[[Any], bool],
    lengths: range = range(1, 2**31),
    parse: Callable[[str], Any] = names,
) -> Values:
    def accepts(value: object) -> bool:
        is_list = isinstance(value, list | tuple) and len(value) in lengths
        return is_list and all(map(accepts_item, value))  # type: ignore[call-overload]

    return Values(wanted, accepts, parse)


SWITCH = Values("true or false", lambda value: type(value) is bool, parse=None)
