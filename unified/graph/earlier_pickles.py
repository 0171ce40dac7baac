"""Loading the graphs and the sparse features that an earlier release pickled."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from torch import Tensor

from unified.graph import sparse
from unified.graph.arc_list import ArcList


class Listing(NamedTuple):
    """What a graph held for its listed arcs."""

    ends: Tensor
    weight: Tensor | None = None
    features: Tensor | None = None
    types: Tensor | None = None


# A pickle names each class by the module that had it then.
sys.modules.update({"unified.sparse": sparse, "unified.listing": sys.modules[__name__]})


def graph_state(earlier: dict[str, Any]) -> dict[str, Any]:
    """Return today's attributes of a graph that held a SciPy matrix or a `Listing`."""
    from unified.graph.base import _EdgeAttributes

    if listing := earlier.get("_listing"):
        shape = earlier["_count"], earlier["_count"]
        arc_list = ArcList(listing.ends, shape, False, *listing[1:])
    else:
        arc_list = ArcList._from_matrix(earlier["_matrix"])
    state = {
        "_arc_list": arc_list,
        "_parts": earlier.get("_parts"),
        "_device": earlier["_device"],
        "_cache": {},
        "_is_differentiable": arc_list.is_differentiable,
        "_without_values": earlier.get("_bare"),
    }
    described, errors = earlier.get("_described"), earlier.get("_faults") or {}
    if described is not None or errors:
        state["_edge_attributes"] = _EdgeAttributes(described, errors)
    return state
