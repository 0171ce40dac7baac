"""Find the two sides of a graph whose edges all join one kind of vertex to another."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

# The side of a vertex without an edge, of which the edges tell nothing.
NO_SIDE = -1


def by_direction(ends: np.ndarray, vertices: int) -> np.ndarray | None:
    """Put the sources of `ends` [2, edges] on side 0, and the targets on side 1.

    Return None if a vertex is both, or if there is no edge. Loops are ignored.
    """
    sources, targets = ends[:, ends[0] != ends[1]]
    sides = np.full(vertices, NO_SIDE, np.int8)
    sides[sources] = 0
    sides[targets] = 1
    return sides if len(sources) and not sides[sources].any() else None


def by_colouring(ends: np.ndarray, vertices: int) -> np.ndarray | None:
    """Give each vertex the side 0 or 1, so that every edge of `ends` [2, edges] crosses.

    Return None if the graph has an odd cycle, or no edge. Loops are ignored. Each component could
    be turned round, so they are aligned: by the numbering where it lists one side first, and
    otherwise so that their larger sides are together.
    """
    sources, targets = ends[:, ends[0] != ends[1]]
    if not len(sources):
        return None
    # Take every vertex twice, and let each edge change between the twins. A walk of odd length
    # then ends at a twin, so a vertex reaches its own twin only through an odd cycle.
    arcs = np.hstack([[sources, targets + vertices], [sources + vertices, targets]])
    cover = sp.coo_array((np.ones(arcs.shape[1], bool), tuple(arcs)), (2 * vertices,) * 2)
    half, other_half = connected_components(cover, directed=False)[1].reshape(2, vertices)
    if (half == other_half).any():
        return None

    # Each component now has two halves. `half` numbers a vertex's, and `other_half` the other.
    first_vertex = np.full(2 * vertices, vertices)
    np.minimum.at(first_vertex, half, np.arange(vertices))
    size = np.bincount(half, minlength=2 * vertices)
    has_edge = size[other_half] > 0
    starts_later = first_vertex[half] > first_vertex[other_half]
    one_side_is_listed_first = (np.diff(starts_later[has_edge].astype(np.int8)) >= 0).all()
    if one_side_is_listed_first:
        side = starts_later
    else:
        side = np.where(size[half] == size[other_half], starts_later, size[half] < size[other_half])
    return np.where(has_edge, side, NO_SIDE).astype(np.int8)


def members(sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices of each side, in rising order."""
    return np.flatnonzero(sides == 0), np.flatnonzero(sides == 1)
