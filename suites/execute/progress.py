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
        total=total,
        desc=title,
        bar_format=layout,
        mininterval=pause,
        maxinterval=pause,
        miniters=0,
        smoothing=0,
        leave=False,
        disable=not total,
    )


def name_of(stack: Sequence[Spec]) -> str:
    members = f"seed {stack[0].seed}" if len(stack) == 1 else f"stack of {len(stack)}"
    return f"{stack[0].dataset} {stack[0].model} {members}"


def follow(bar: tqdm, *stack: Spec) -> Progress:
    """Return what moves the bar through these trials, and forecasts them once if they are long."""
    name, trials_before = name_of(stack), round(bar.n)
    bar.set_postfix_str(name, refresh=False)
    first_report: tuple[float, float] | None = None
    is_forecast = False

    def report(done: float) -> None:
        nonlocal first_report, is_forecast
        now = time.monotonic()
        first_report = first_report or (now, done)
        bar.update(trials_before + (len(stack) - 0.001) * done - bar.n)
        seconds, advance = now - first_report[0], done - first_report[1]
        if not is_forecast and seconds > SAMPLE_SECONDS and advance > 0:
            is_forecast = True
            seconds_left = seconds / advance * (1 - done)
            if seconds_left > LONG_SECONDS:
                length = tqdm.format_interval(seconds_left)
                tqdm.write(f"{name}: expect about {length} (--epochs shortens it)", sys.stderr)

    return report
