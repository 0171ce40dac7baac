"""Replacing only the files that we wrote.

An output folder lists the SHA-256 and the name of every table, page and picture that we put there.
A file that is not on the list is the user's, and so is one of ours that they edited or renamed.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from suites.core import storage
from suites.core.messages import listed
from suites.store import migrate

LIST = "thetasx.sha256"


def is_ours(folder: Path, path: Path) -> bool:
    """Say whether the list in `folder` has this file, as it is now."""
    return path.is_file() and _entry(path, path.read_bytes()) in _entries(folder)


def require(folder: Path, paths: Iterable[Path]) -> None:
    """Refuse if writing any of these paths would replace a file of the user's."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out: {folder} is a file, and the results need a folder")
    foreign = [str(path) for path in paths if path.exists() and not is_ours(folder, path)]
    if foreign:
        them = "it" if len(foreign) == 1 else "them"
        raise ValueError(
            f"this would replace {listed(foreign)}, which thetasx did not write for these results, "
            f"or which you have edited since: move {them}, or name another --out"
        )


def write(folder: Path, path: Path, content: str | bytes) -> None:
    """Write a file and put it on the list in `folder`. The file itself may lie elsewhere."""
    encoded = content.encode() if isinstance(content, str) else content
    if not (path.is_file() and path.read_bytes() == encoded):
        require(folder, [path])
    # The list comes first, so that a kill between the two leaves no file of ours unlisted.
    entry = _entry(path, encoded)
    if entry not in _entries(folder):
        _append(folder, [entry])
    storage.write(path, encoded)


def _entry(path: Path, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {path.name}"


def _entries(folder: Path) -> list[str]:
    if (folder / LIST).exists():
        return (folder / LIST).read_text("utf-8", "replace").splitlines()
    return _start_list(folder)


def _start_list(folder: Path) -> list[str]:
    """Put on a new list the files that an earlier release wrote, and return their entries."""
    entries = [_entry(path, path.read_bytes()) for path in migrate.outputs(folder)]
    if entries:
        _append(folder, entries)
    return entries


def _append(folder: Path, entries: list[str]) -> None:
    """Add to the list. It only grows, so commands that share a folder need no lock for it."""
    # `predict` can write elsewhere from results that are read-only.
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LIST).open("a", encoding="utf-8") as file:
            file.write("".join(f"{entry}\n" for entry in entries))
