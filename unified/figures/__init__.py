"""Pictures of S. Each function returns a Matplotlib figure, and leaves pyplot alone.

All take a layer and its graph. `x` [vertices, channels] matters only where S depends on it; by
default it is seeded noise. On a large graph they show the neighbourhood of `vertex`, cut from the
S of the whole graph. `names` label the vertices.
"""

from unified.figures.arcs import attention, receives
from unified.figures.frequencies import filters, response
from unified.figures.lesson import side_by_side
from unified.figures.matrices import allocations, sharing, slices

__all__ = [
    "allocations",
    "attention",
    "filters",
    "receives",
    "response",
    "sharing",
    "side_by_side",
    "slices",
]
