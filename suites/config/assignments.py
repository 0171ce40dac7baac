"""Reading TOML from a user: a whole file, or the KEY=VALUE of `--set` and `--range`."""

from __future__ import annotations

import re
import tomllib
from typing import Any

# Lists and tables may be nested at most this deep.
MAX_NESTING = 16
TOO_DEEP = f"its brackets are nested more than {MAX_NESTING} deep"


def require_shallow(values: Any) -> None:
    """Refuse nesting that would exhaust the stack of whatever walks through it later."""
    level = [values]
    for _ in range(MAX_NESTING + 1):
        in_tables = [inner for item in level if isinstance(item, dict) for inner in item.values()]
        in_lists = [inner for item in level if isinstance(item, list | tuple) for inner in item]
        level = in_tables + in_lists
    if level:
        raise ValueError(TOO_DEEP)


def parse_toml(text: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    require_shallow(values)
    return values


def assignment(text: str, flag: str = "--set") -> dict[str, Any]:
    """Read KEY=VALUE, where the value is TOML or else a bare word.

    >>> assignment("gat.heads=[2, 4]"), assignment("norm=layer")
    ({'gat.heads': [2, 4]}, {'norm': 'layer'})
    """
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"{flag} needs KEY=VALUE, got {text!r}")
    try:
        value = _value(written)
    except ValueError as error:
        raise ValueError(f"{flag} {key}: {error}") from None
    # A table is one value of an option, and else the settings of a model.
    is_of_an_option = isinstance(value, dict) and re.search(r"\.(?!layer$)\w+$", key)
    return {key: [value] if is_of_an_option else value}


def _value(text: str) -> Any:
    if re.match(rf"(\[\s*){{{MAX_NESTING}}}", text):
        raise ValueError(TOO_DEEP)
    try:
        return parse_toml(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):  # a shell has eaten the quotes
            return [_value(word.strip()) for word in text[1:-1].split(",")]
        return text
