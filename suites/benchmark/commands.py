"""Timing a whole command, in a process of its own."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path


def seconds(words: Sequence[str], folder: Path | None = None, status: int = 0) -> float:
    """Run `thetasx WORDS` in `folder`, and return its time by the clock.

    If it ends with another `status`, this raises with what it wrote to stderr.
    """
    name, *flags = words
    command = [sys.executable, "-m", f"suites.{name}", *flags]
    start = time.perf_counter()
    process = subprocess.run(command, cwd=folder, capture_output=True)
    if process.returncode != status:
        errors = process.stderr.decode(errors="replace")
        raise RuntimeError(f"thetasx {name} ended with status {process.returncode}\n{errors}")
    return time.perf_counter() - start
