"""Saved tensors: a running trial's checkpoint, and a finished one's weights."""

from __future__ import annotations

import io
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
    """Where a trial keeps its state, every so many seconds. `load` gives b"" if there is none."""

    load: Callable[[], bytes]
    save: Callable[[bytes], object]
    seconds: float


def in_file(path: Path) -> Checkpoint:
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
    torch.save({"format": FORMAT, **state}, buffer := io.BytesIO())
    return buffer.getvalue()


def restored(content: bytes, device: torch.device | str, name: str = "the checkpoint") -> State:
    state = torch.load(io.BytesIO(content), map_location=device, weights_only=True)
    if state["format"] > FORMAT:
        known = f"this thetasx reads up to {FORMAT}"
        raise ValueError(f"{name} has format {state['format']}, and {known}: upgrade it")
    return state
