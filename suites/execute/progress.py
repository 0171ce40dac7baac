"""The progress bar, and the forecast for a long trial."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence

from tqdm import tqdm

from suites.config.spec import Spec
from suites.train.training import Progress

# A trial's pace is judged over this many seconds, after its first step.
SAMPLE_SECONDS = 3.0
LONG_SECONDS = 20.0


def bar(total: int, title: str) -> tqdm:
    layout = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} [{elapsed}<{remaining}{postfix}]"
    pause = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        total=total, desc=title, bar_format=layout, mininterval=pause, maxinterval=pause,
        miniters=0, smoothing=0, leave=False, disable=not total,
    )  # fmt: skip


def named(stack: Sequence[Spec]) -> str:
    which = f"seed {stack[0].seed}" if len(stack) == 1 else f"stack of {len(stack)}"
    return f"{stack[0].dataset} {stack[0].model} {which}"


def follow(shown: tqdm, *stack: Spec) -> Progress:
    """Moves the bar through these trials, and says once how long they will take if that is long."""
    name, base = named(stack), round(shown.n)
    shown.set_postfix_str(name, refresh=False)
    first: tuple[float, float] | None = None
    judged = False

    def report(done: float) -> None:
        nonlocal first, judged
        now = time.monotonic()
        first = first or (now, done)
        shown.update(base + (len(stack) - 0.001) * done - shown.n)
        if not judged and now - first[0] > SAMPLE_SECONDS and done > first[1]:
            judged, left = True, (now - first[0]) / (done - first[1]) * (1 - done)
            if left > LONG_SECONDS:
                length = tqdm.format_interval(left)
                tqdm.write(f"{name}: expect about {length} (--epochs shortens it)", sys.stderr)

    return report
