"""Running out of the host's memory as an exception.

Linux grants memory that it doesn't have, and kills the process that touches it. That would end
the sweep, and end it again at the same trial on every rerun.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The file that has a group's limit, by controller. Version 2 of control groups names none.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def _group_limits() -> Iterator[int]:
    """Yield the bytes that a container or a batch scheduler allows, at each level of its groups."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in LIMIT_FILES:
            continue
        for folder in (Path(group), *Path(group).parents):
            path = Path(f"{GROUPS / controller}{folder}/{LIMIT_FILES[controller]}")
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield int(path.read_text())


def spare() -> int:
    """Return the bytes that this process can still take."""
    resident = psutil.Process().memory_info().rss
    free = psutil.virtual_memory().available
    return max(0, min([free, *(limit - resident for limit in _group_limits())]))


@contextlib.contextmanager
def bounded(device: str) -> Iterator[None]:
    """Make an allocation in the block fail if it goes past what was spare at the block's start."""
    # CUDA maps far more than it uses, and reports a full device by itself.
    if device != "cpu" or sys.platform != "linux":
        yield
        return
    import resource

    before = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    bound = psutil.Process().memory_info().data + spare()
    if soft == resource.RLIM_INFINITY or bound < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (bound, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def ran_out(error: BaseException) -> bool:
    """Say whether the error, or its cause, is a lack of memory."""
    # On the CPU, torch says so only in the text of a RuntimeError.
    says_so = any(words in str(error) for words in ("can't allocate memory", "std::bad_alloc"))
    if says_so or isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return error.__cause__ is not None and ran_out(error.__cause__)
