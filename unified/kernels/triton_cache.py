"""A folder for Triton's compiled kernels, without which it compiles none."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from pathlib import Path

import triton


def make_writable() -> None:
    """If Triton's cache can't be written, as in a read-only home, use a temporary folder."""
    try:
        folder = Path(triton.knobs.cache.dir)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        triton.knobs.cache.dir = tempfile.mkdtemp(prefix="thetasx-triton-")
        atexit.register(shutil.rmtree, triton.knobs.cache.dir, ignore_errors=True)
