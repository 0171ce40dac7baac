"""The conditions under which a case is timed, and its results."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from suites.benchmark.cases import Case
from suites.core.messages import first_line
from suites.runtime import machine


@dataclass(frozen=True)
class Conditions:
    """Where a case runs. It is timed for at least `seconds`, unless `most_rounds` end sooner."""

    device: str
    threads: int
    seconds: float
    data_dir: str = ""
    most_rounds: int = 200
    gpu: int | None = field(default_factory=machine.gpu_in_use)


@dataclass
class Entry:
    """One contender's figures. Times are the three quartiles, in milliseconds.

    `setup_ms` runs from the list of arcs to the first output, and `first_ms` is the first
    training call: between them they hold all compiling. `reason` says why a contender was not
    timed, or why it ran otherwise than it would have.
    """

    contender: str
    status: str = "ok"
    reason: str = ""
    error: float | None = None
    setup_ms: float | None = None
    first_ms: float | None = None
    peak_mib: float | None = None
    forward_ms: list[float] = field(default_factory=list)
    train_ms: list[float] = field(default_factory=list)
    calls: int = 0
    backend: str = ""
    captured: bool = False

    @property
    def median_ms(self) -> float:
        """The median time of a training call."""
        return self.train_ms[1]


@dataclass(frozen=True)
class Result:
    """A case's entries, with ours first, and `facts` such as the size of its graph."""

    case: Case
    entries: list[Entry]
    facts: dict[str, Any] = field(default_factory=dict)
    shared_hardware: bool = False

    @property
    def timed(self) -> dict[str, Entry]:
        """The entries that have times, by contender."""
        return {entry.contender: entry for entry in self.entries if entry.train_ms}


def quartiles(times: list[float]) -> list[float]:
    return np.percentile(times, [25, 50, 75]).tolist()


def cause(error: Exception) -> str:
    """Return a refusal's first line, or any other error's class and first sentence."""
    line = first_line(error)
    if isinstance(error, ValueError):
        return line
    return f"{type(error).__name__}: {line.partition('. ')[0]}"
