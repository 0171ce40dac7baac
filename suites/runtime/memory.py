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


def _group_limits() -> Iterator[int]:
    """What a container or a batch scheduler allows, under either version of control groups."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        for folder in (Path(group), *Path(group).parents) if name else ():
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield int(Path(f"{GROUPS / controller}{folder}/{name}").read_text())


def spare() -> int:
    """The bytes that this process can still take."""
    held = psutil.Process().memory_info().rss
    free = psutil.virtual_memory().available
    return max(0, min([free, *(limit - held for limit in _group_limits())]))


@contextlib.contextmanager
def bounded(device: str) -> Iterator[None]:
    """Within the block, an allocation fails if it goes past what was spare at its start."""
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
    """On the CPU, torch says so only in the text of a RuntimeError."""
    said = any(words in str(error) for words in ("can't allocate memory", "std::bad_alloc"))
    if said or isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return error.__cause__ is not None and ran_out(error.__cause__)
