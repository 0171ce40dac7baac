"""The sentences that say which part of S a picture shows: its slices, its heads and its input."""

from __future__ import annotations

from collections.abc import Sequence

from unified.acceleration.traced_layer import TracedLayer
from unified.figures.reading import Reader
from unified.layers.attention import Attention


def contents(reader: Reader, slices: Sequence[int]) -> str:
    """Say which heads and slices are drawn, and for which input. It is empty if all is plain."""
    sentences = [heads(reader, slices), some_slices(len(slices), reader.slices), source(reader)]
    return " ".join(filter(None, sentences))


def some_slices(shown: int, total: int) -> str:
    return "" if shown == total else f"{shown} of {total:,} slices are drawn."


def heads(reader: Reader, slices: Sequence[int]) -> str:
    """Name the heads among these slices, if the layer has heads, or say where they were read."""
    if isinstance(reader.layer, TracedLayer):
        sums = reader.layer.aggregations
        where = (
            "its sum over arcs" if sums == 1 else f"its {sums} sums over arcs, one after another"
        )
        return f"The slices were read from {where}. What it does at each vertex is not drawn."
    count = getattr(reader.layer, "heads", None)
    if not isinstance(count, int):
        return ""
    if not (isinstance(reader.layer, Attention) or count == reader.slices):
        return "It has one head." if count == 1 else f"It has {count} heads."
    drawn = [str(k) for k in slices if k < count]
    if not drawn:
        return "No head is drawn."
    if count == 1:
        return "It has one head, which is slice 0."
    if len(drawn) == count:
        quantity = "Both" if count == 2 else f"All {count}"
        return f"{quantity} heads are drawn; head k is slice k."
    if len(drawn) == 1:
        return f"Head {drawn[0]} of {count} is drawn; head k is slice k."
    names = f"{', '.join(drawn[:-1])} and {drawn[-1]}"
    return f"Heads {names} of {count} are drawn; head k is slice k."


def source(reader: Reader) -> str:
    """Name the input, if S depends on it."""
    if not reader.depends_on_input:
        return ""
    features = "random normal features" if reader.input_is_noise else "the given features"
    return f"S depends on the input, and is drawn for {features}."
