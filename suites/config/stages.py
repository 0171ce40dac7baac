"""Networks written as Defferrard et al. write them, such as GC32-P4-GC64-P4-FC512."""

from __future__ import annotations

import re
from typing import NamedTuple

FILTERS = ("GC", "C")


class Stage(NamedTuple):
    """A filter with `size` maps (GC, C), a max-pool of `size` (P), or a dense layer (FC)."""

    kind: str
    size: int


def parse(text: str) -> list[Stage]:
    """Return the stages before the linear head, which is implied.

    >>> [tuple(stage) for stage in parse("GC32-P4-FC512")]
    [('GC', 32), ('P', 4), ('FC', 512)]
    """
    stages: list[Stage] = []
    for word in text.upper().split("-") if text else []:
        match = re.fullmatch(r"(GC|C|P|FC)([1-9][0-9]*)", word.strip())
        if not match:
            raise ValueError(f"network {text!r}: {word!r} is not GC, C, P or FC and a size")
        stage = Stage(match[1], int(match[2]))
        previous = stages[-1].kind if stages else ""
        if previous == "FC" and stage.kind != "FC":
            raise ValueError(f"network {text!r}: only FC can follow FC")
        if stage.kind == "P" and (previous not in FILTERS or stage.size.bit_count() != 1):
            raise ValueError(f"network {text!r}: P follows a filter, and is a power of two")
        stages.append(stage)
    if {stage.kind for stage in stages}.issuperset(FILTERS):
        raise ValueError(f"network {text!r}: C pools on the image and GC on the graph; use one")
    return stages
