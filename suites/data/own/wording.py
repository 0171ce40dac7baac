"""Counts and lists in notes and messages."""

from __future__ import annotations

from collections.abc import Iterable

SHOWN, LONGEST = 8, 40


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= LONGEST else text[:LONGEST] + "…")


def listed(values: Iterable[object]) -> str:
    every = list(values)
    more = f" and {len(every) - SHOWN:,} more" if len(every) > SHOWN else ""
    return ", ".join(map(quoted, every[:SHOWN])) + more
