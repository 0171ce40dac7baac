"""The wording that messages in several parts of the harness share."""

from __future__ import annotations

import contextlib
import difflib
import importlib
from collections.abc import Iterable, Iterator
from types import ModuleType

# A message quotes at most so many of a user's values, and so many characters of each.
SHOWN, LONGEST = 8, 40


class Problems:
    """The faults of several models, so that one run reports them all."""

    def __init__(self) -> None:
        self._by_model: dict[str, tuple[str, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_model)

    @contextlib.contextmanager
    def collecting(self, model: str, label: str = "") -> Iterator[None]:
        """Keep a ValueError of the block, if it is this model's first. `label` goes before it."""
        try:
            yield
        except ValueError as error:
            self._by_model.setdefault(model, (label, str(error)))

    def raise_any(self) -> None:
        """Raise one ValueError for all the faults, if there are any. Equal ones share a line."""
        labels_by_message: dict[str, list[str]] = {}
        for label, message in self._by_model.values():
            labels_by_message.setdefault(message, []).append(label)
        lines = []
        for message, labels in labels_by_message.items():
            models = ", ".join(filter(None, labels))
            lines.append(f"{models}: {message}" if models else message)
        if len(lines) > 1:
            raise ValueError("\n  ".join([f"{len(self._by_model)} models can't run:", *lines]))
        if lines:
            raise ValueError(lines[0])


def unknown(noun: str, name: str, choices: Iterable[str]) -> ValueError:
    """Return the error for a name that is none of the choices. It suggests the nearest one."""
    choices = list(choices)
    folded = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), folded, n=1)
    hint = f" (did you mean {folded[nearest[0]]!r}?)" if nearest else ""
    return ValueError(f"unknown {noun} {name!r}{hint}; the choices are {', '.join(choices)}")


def listed(names: Iterable[str], word: str = "and") -> str:
    """Join the names as a sentence would.

    >>> listed([]), listed(["gcn"]), listed(["gcn", "gat", "sgc"])
    ('', 'gcn', 'gcn, gat and sgc')
    """
    *most, last = list(names) or [""]
    return f"{', '.join(most)} {word} {last}" if most else last


def quoted(value: object) -> str:
    """Return a user's value in quotes, cut short if it is long."""
    text = str(value)
    return repr(text if len(text) <= LONGEST else text[:LONGEST] + "…")


def some(values: Iterable[object]) -> str:
    """Quote the first few of a user's values, and count the rest.

    >>> some("ab"), some(range(10))[-19:]
    ("'a', 'b'", "'6', '7' and 2 more")
    """
    values = list(values)
    more = f" and {len(values) - SHOWN:,} more" if len(values) > SHOWN else ""
    return ", ".join(map(quoted, values[:SHOWN])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0]


def extra(module: str, name: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(
            f"this needs {module.partition('.')[0]}: pip install 'thetasx[{name}]'"
        ) from error
