"""Time and memory, on either kind of device."""

from __future__ import annotations

import contextlib
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

MIB = 2**20
# The first calls compile kernels, build operators and fill the allocator.
WARM_UP = 3


class Stopwatch:
    """Times spans of work. On a GPU it queues an event at each end, and waits only when read."""

    def __init__(self, device: str) -> None:
        self._on_gpu = device == "cuda"
        self._spans: list[tuple[Any, Any]] = []

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    @contextlib.contextmanager
    def span(self) -> Iterator[None]:
        start = self._now()
        yield
        self._spans.append((start, self._now()))

    def __len__(self) -> int:
        return len(self._spans)

    def milliseconds(self) -> list[float]:
        if not self._on_gpu:
            return [1e3 * (end - start) for start, end in self._spans]
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in self._spans]


def once_ms(work: Callable[[], object], device: str) -> float:
    """One call, from an idle device to an idle device."""
    if device == "cuda":
        torch.cuda.synchronize()
    watch = Stopwatch(device)
    with watch.span():
        work()
    return watch.milliseconds()[0]


@dataclass
class Budget:
    """The time that a timing may take, and whether one has been cut short by it."""

    milliseconds: float
    ran_out: bool = False


def median_ms(work: Callable[[], object], device: str, seconds: float, budget: Budget) -> float:
    """The median of 3 to 25 calls, as many as fit in `seconds`, after one that is left out.

    If those four calls would exceed the budget, it is the faster of the first two.
    """
    first, *times = once_ms(work, device), once_ms(work, device)
    faster = min(first, *times)
    if 4 * faster > budget.milliseconds:
        budget.ran_out = True
        return faster
    while len(times) < 3 or (len(times) < 25 and sum(times) < 1e3 * seconds):
        times.append(once_ms(work, device))
    return statistics.median(times)


def peak_mib(
    work: Callable[[], object], device: str, release: Callable[[], object] = lambda: None
) -> float:
    """The most tensor memory that a call holds at once, beyond what was held before it.

    `release` frees what a call leaves behind.
    """
    if device == "cuda":
        work()  # the first call on a stream also allocates cuBLAS's workspaces, which then stay
    release()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / MIB
    os.environ.setdefault(
        "KINETO_LOG_LEVEL", "6"
    )  # or the profiler prints when it starts and stops
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return max(itertools.accumulate(changes, initial=0)) / MIB
