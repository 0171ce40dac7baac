"""Remarks for the user. Code and tests go by a remark's `code`, and never by its wording."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """A remark, whose `code` says what kind it is and whose `subject` names what it is about.

    A `warning` says that a score may mislead, and is repeated wherever that score is shown. A note
    with a `dataset` belongs to that data set's tables alone.

    >>> print(Note("copies", "3 test rows have a copy", warning=True, dataset="cora"))
    cora: warning: 3 test rows have a copy
    """

    code: str
    text: str
    subject: str = ""
    warning: bool = False
    dataset: str = ""

    def __str__(self) -> str:
        prefixes = [self.dataset, "warning" if self.warning else ""]
        return ": ".join([*filter(None, prefixes), self.text])
