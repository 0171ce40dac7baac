"""Saved tensors: a running trial's checkpoint, and a finished one's weights."""

from __future__ import annotations

import io
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from suites.core import storage

FORMAT = 1
SECONDS = 15.0

State = dict[str, Any]


class Unsaved(OSError):
    """A checkpoint could not be kept. That is the disk's fault, not the trial's."""


@dataclass(frozen=True)
class Checkpoint:
    """The place where a trial saves its state every `seconds`. `load` gives b"" if it is empty."""

    load: Callable[[], bytes]
    save: Callable[[bytes], object]
    seconds: float


# This one has nothing to load, and is never due to be saved.
NOWHERE = Checkpoint(load=lambda: b"", save=lambda content: None, seconds=math.inf)


def in_file(path: Path) -> Checkpoint:
    """Return a checkpoint that is kept in this file. A damaged file is deleted, with a message."""

    def load() -> bytes:
        if storage.sound_zip(path):
            return path.read_bytes()
        if path.exists():
            tqdm.write(f"{path} was damaged: the trial starts over", sys.stderr)
            path.unlink()
        return b""

    def save(content: bytes) -> None:
        try:
            storage.write(path, content)
        except OSError as error:
            raise Unsaved(error.errno, error.strerror, str(path)) from error

    return Checkpoint(load, save, SECONDS)


def serialised(state: State) -> bytes:
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, **state}, buffer)
    return buffer.getvalue()


def restored(content: bytes, device: torch.device | str, name: str = "the checkpoint") -> State:
    """Read what `serialised` wrote. A newer format is refused, in a message that uses `name`."""
    state = torch.load(io.BytesIO(content), map_location=device, weights_only=True)
    if state["format"] > FORMAT:
        known = f"this thetasx reads up to {FORMAT}"
        raise ValueError(f"{name} has format {state['format']}, and {known}: upgrade it")
    return state
