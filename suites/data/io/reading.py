"""What every step of reading a data set needs, and where it leaves its notes."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from suites.config.requests import Request
from suites.core.messages import first_line
from suites.core.notes import Note
from suites.data.fitted import Fitted
from suites.data.schema import Schema


@dataclass
class Reading:
    """The request that is being read, and the notes that reading it has left so far.

    With `fitted`, the data is new data for a trained network, and no label is read. `faults` then
    says, by the number of the row, why a row could not be read, and `cautions` what is new in it.
    """

    request: Request = field(default_factory=Request)
    for_links: bool = False
    fitted: Fitted | None = None
    notes: list[Note] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)
    cautions: dict[int, str] = field(default_factory=dict)

    @property
    def wants_labels(self) -> bool:
        return not (self.fitted or self.for_links)

    @property
    def schema(self) -> Schema | None:
        """How the trained network's files were read, if it was trained on files."""
        return self.fitted.schema if self.fitted else None

    def note(self, code: str, text: str, subject: str = "") -> None:
        self.notes.append(Note(code, text, subject))

    def warn(self, code: str, text: str, subject: str = "") -> None:
        self.notes.append(Note(code, text, subject, warning=True))


def only_name(names: Collection[object]) -> str:
    """Return the subject of a note about these columns: the name if there is just one, or ""."""
    return str(next(iter(names))) if len(names) == 1 else ""


@contextlib.contextmanager
def reading_as(path: object, file_format: str) -> Iterator[None]:
    """Name the file in a library's error. For a damaged file they raise errors of many classes."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"{path} can't be read as {file_format}: {first_line(error)}") from error
