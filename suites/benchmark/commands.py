"""Timing the whole `thetasx run` command, in a process of its own."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Seconds(NamedTuple):
    """A command's time on the processor and on the clock."""

    cpu: float
    clock: float


def time_run(
    flags: Sequence[str],
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    status: int = 0,
) -> Seconds:
    """Run the command in `folder`, with more environment `variables`, and return its times.

    If it ends with another `status`, this raises with what it wrote to stderr.
    """
    command = [sys.executable, "-m", "suites.run", *flags]
    environment = {**os.environ, **(variables or {})}
    cpu_before, start = _cpu_seconds_of_children(), time.perf_counter()
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    seconds = Seconds(_cpu_seconds_of_children() - cpu_before, time.perf_counter() - start)
    if process.returncode != status:
        errors = process.stderr.decode(errors="replace")
        raise RuntimeError(f"thetasx run ended with status {process.returncode}\n{errors}")
    return seconds


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
