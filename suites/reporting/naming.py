"""Names that are safe in a path and in a link."""

from __future__ import annotations

import re
from collections.abc import Iterable


def slug(text: str) -> str:
    """Return the text's first words in lower case, joined by hyphens."""
    return "-".join(re.findall(r"[a-z0-9_]+", text[:60].lower()))


def distinct(names: Iterable[str]) -> list[str]:
    """Return the names, with a number after each that repeats an earlier one."""
    taken: list[str] = []
    for name in names:
        while name in taken:
            name = f"{name}-{len(taken) + 1}"
        taken.append(name)
    return taken
