"""What `--search` searches: the ranges, as data, and the points that are drawn from them."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping
from typing import Any

from suites.config.recipes import OPTION

# A list of values, or the text "LOW..HIGH".
Range = list[Any] | str

SKELETON: dict[str, Range] = {
    "depth": "1..6",
    "width": [64, 128, 256, 512],
    "norm": ["none", "layer", "batch"],
    "skip": [False, True],
    "dropout": "0.2..0.7",
    "rate": "0.001..0.03",
}
# A channel of a signal costs as much as the whole graph, and one of a batch of graphs as the batch.
BY_TASK: dict[str, dict[str, Range]] = {
    "signal": {"depth": "1..3", "width": [8, 16, 32, 64], "rate": "0.003..0.1"},
    "graph": {"width": [32, 64, 128, 256], "dropout": "0.0..0.5"},
    "link": {"depth": "1..3", "dropout": "0.0..0.5"},
}
_ATTENTION: dict[str, Range] = {"heads": [1, 2, 4, 8], "attention_dropout": [0.0, 0.3, 0.6]}
_DIFFUSION: dict[str, Range] = {"hops": [5, 10, 16], "alpha": [0.05, 0.1, 0.2, 0.5]}
_BASIS: dict[str, Range] = {"hops": [2, 5, 10]}
# By built-in layer, its own options.
LAYERS: dict[str, dict[str, Range]] = {
    **dict.fromkeys(("gat", "gatv2", "transformer", "gps"), _ATTENTION),
    **dict.fromkeys(("appnp", "gpr", "ssg"), _DIFFUSION),
    **dict.fromkeys(("bernnet", "chebnetii", "jacobiconv"), _BASIS),
    **{name: {"terms": [2, 3, 4]} for name in ("chebnet", "polynomial")},
    **{name: {"hops": [1, 2, 3]} for name in ("tagcn", "sgc")},
    **{name: {"kernel_size": [3, 5]} for name in ("conv", "splinecnn")},
    **{name: {"heads": [1, 2, 4]} for name in ("feast", "eg")},
    **{name: {OPTION + "steps": [1, 2, 3]} for name in ("arma", "gatedgraph", "antisymmetric")},
    **{name: {OPTION + "train_eps": [False, True]} for name in ("gin", "gine")},
    **{name: {OPTION + "hidden": [4, 8, 16]} for name in ("nnconv", "pdn")},
    "spline": {"terms": [5, 10, 25]},
    "gcnii": {"alpha": [0.1, 0.2, 0.5]},
    "dirgnn": {"alpha": [0.0, 0.25, 0.5, 0.75]},
    "fagcn": {OPTION + "eps": "0.1..1.0"},
    "clustergcn": {OPTION + "diag_lambda": [0.0, 0.5, 1.0]},
    "monet": {OPTION + "kernels": [2, 3, 5]},
}
# So many points in a row fall in as many different parts of each range.
STRATA = 12


def values(text: str) -> list[Any]:
    """The two ends of "LOW..HIGH".

    >>> values("1..4"), values("1e-3..1")
    ([1, 4], [0.001, 1.0])
    """
    words = text.split("..")
    try:
        whole = all(word.strip().lstrip("+-").isdecimal() for word in words)
        low, high = map(int if whole else float, words)
    except ValueError:
        raise ValueError(f"a range is a list, or LOW..HIGH; got {text!r}") from None
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"the range {text} must run from a number to one that is no lower")
    return [low, high]


def at(span: Range, share: float) -> Any:
    """The value that far along a range. One that covers a factor of 10 is on a log scale.

    >>> at([8, 16], 0.6), at("1..4", 0.99), at("0.001..0.1", 0.5), at("0.0..0.5", 0.5)
    (16, 4, 0.01, 0.25)
    """
    if not isinstance(span, str):
        return span[int(share * len(span))]
    low, high = values(span)
    top = high + isinstance(low, int)
    found = low * (top / low) ** share if 0 < 10 * low <= high else low + (top - low) * share
    return min(max(math.floor(found) if isinstance(low, int) else _short(found), low), high)


def _short(value: float) -> float:
    """It reads well in a table, and is the same whatever the machine's rounding."""
    return float(f"{value:.2g}")


def points(space: Mapping[str, Range]) -> Iterator[dict[str, Any]]:
    """Latin hypercubes, without end. A key's draws depend on its name alone, so models that share
    a range try the same values of it, and a longer search begins as a shorter one does."""
    streams = {key: _shares(key) for key in space}
    while True:
        yield {key: at(span, next(streams[key])) for key, span in space.items()}


def _shares(key: str) -> Iterator[float]:
    # Of Python's generator, only `random()` is promised to stay the same in every version.
    draw = random.Random(key).random
    while True:
        for stratum in sorted(range(STRATA), key=lambda _: draw()):
            yield (stratum + draw()) / STRATA
