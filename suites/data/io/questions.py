"""Stopping where data can be read in two ways, with the flags that settle it."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]


class Ambiguous(ValueError):
    """A question about data that can be read in several ways.

    `answers` maps each reading, as in "if they are amounts", to the settings that ask for it.

    >>> error = Ambiguous("y has -1", {"if that is no label": {"missing": ["-1"]}})
    >>> print(error, error.in_python(), sep="\\n")
    y has -1: pass --missing=-1 if that is no label
    y has -1: pass missing=['-1'] if that is no label
    """

    def __init__(self, cause: str, answers: dict[str, Settings]) -> None:
        self.cause, self.answers = cause, answers
        super().__init__(self._worded(_flag))

    def in_python(self) -> ValueError:
        """Return the same question, with keywords in place of flags."""
        return ValueError(self._worded(lambda key, value: f"{key}={value!r}"))

    def _worded(self, spell: Callable[[str, Any], str]) -> str:
        choices = [
            " ".join([*(spell(key, value) for key, value in settings.items()), reading])
            for reading, settings in self.answers.items()
        ]
        return f"{self.cause}: pass {'; or '.join(choices)}"


def _flag(key: str, value: Any) -> str:
    flag = "--" + key.replace("_", "-")
    if value is True:
        return flag
    text = value if isinstance(value, str) else ",".join(value)
    return flag + ("=" if text.startswith("-") else " ") + shlex.quote(text)
