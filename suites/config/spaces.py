"""The ranges of a search, and the points that are drawn from them."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# A list of values, or the text "LOW..HIGH".
Range = Sequence[Any]

# What `--search` covers, unless the task, the suite, the model or the user has another range.
USUAL: dict[str, Range] = {
    "depth": "1..6",
    "width": [64, 128, 256, 512],
    "norm": ["none", "layer", "batch"],
    "skip": [False, True],
    "dropout": "0.2..0.7",
    "rate": "0.001..0.03",
}
# The settings that `--tune` searches.
TUNED = ("rate", "weight_decay", "dropout")
# Each range is cut into this many equal parts, and the draws visit every part once in each round.
STRATA = 12


def around(rate: float) -> dict[str, Range]:
    """Return the ranges of `--tune`, for a recipe with this learning rate."""
    return dict(zip(TUNED, [f"{rate / 10}..{rate * 10}", "1e-6..1e-2", "0.0..0.7"], strict=True))


def ends(text: str) -> list[Any]:
    """Return the two ends of "LOW..HIGH".

    >>> ends("1..4"), ends("1e-3..1")
    ([1, 4], [0.001, 1.0])
    """
    words = text.split("..")
    are_whole = all(word.strip().lstrip("+-").isdecimal() for word in words)
    try:
        low, high = map(int if are_whole else float, words)
    except ValueError:
        raise ValueError(f"a range is a list, or LOW..HIGH; got {text!r}") from None
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"the range {text} must run from a number to one that is no lower")
    return [low, high]


def at(span: Range, share: float) -> Any:
    """Return the value that far along a range. One that covers a factor of 10 is on a log scale.

    >>> at([8, 16], 0.6), at("1..4", 0.99), at("0.001..0.1", 0.5), at("0.0..0.5", 0.5)
    (16, 4, 0.01, 0.25)
    """
    if not isinstance(span, str):
        return span[int(share * len(span))]
    low, high = ends(span)
    is_whole = isinstance(low, int)
    top = high + 1 if is_whole else high
    is_logarithmic = 0 < 10 * low <= high
    value = low * (top / low) ** share if is_logarithmic else low + (top - low) * share
    # Two digits read well in a table, and are the same whatever the machine's rounding.
    rounded = math.floor(value) if is_whole else float(f"{value:.2g}")
    return min(max(rounded, low), high)


def points(space: Mapping[str, Range]) -> Iterator[dict[str, Any]]:
    """Yield the points of Latin hypercubes, without end.

    A key's draws depend on its name alone. So models that share a range try the same values of it,
    and a longer search begins as a shorter one does.
    """
    streams = {key: _shares(key) for key in space}
    while True:
        yield {key: at(span, next(streams[key])) for key, span in space.items()}


def _shares(key: str) -> Iterator[float]:
    # Of Python's generator, only `random()` is promised to stay the same in every version.
    draw = random.Random(key).random
    while True:
        for stratum in sorted(range(STRATA), key=lambda _: draw()):
            yield (stratum + draw()) / STRATA
