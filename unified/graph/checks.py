"""The checks that arcs, and the values on them, pass on their way into a graph."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from unified.kernels import modes

# Operators have 32-bit indices, and may add one loop to each vertex.
MAX_ENTRIES = 2**31 - 1
# The kinds of node that a trace gives a tensor which is no input: one from outside, or a module's.
TRACED_CONSTANTS = ("prim::Constant", "prim::TracedAttr")


def to_numpy(values: Any) -> np.ndarray:
    """Return the values as an array that SciPy can use. It may share their memory."""
    if not isinstance(values, Tensor):
        return np.asarray(values)
    require_untraced(values)
    with modes.outside_transforms():
        # NumPy has no bfloat16, and SciPy's sparse arrays no float16.
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
        return values.numpy(force=True)


def require_untraced(*tensors: Tensor | None) -> None:
    """Refuse an input of `torch.jit.trace`, which would keep its first value for every call."""
    if not torch.jit.is_tracing():
        return
    traced_value = torch._C._get_value_trace  # type: ignore[attr-defined]
    for tensor in tensors:
        if tensor is not None and traced_value(tensor).node().kind() not in TRACED_CONSTANTS:
            raise ValueError(
                "a trace holds its graph as a constant, so the arcs can't be among its inputs: "
                "make a Graph first, and trace lambda x: layer(x, graph)"
            )


def carries_gradient(values: Any) -> bool:
    """Say whether a derivative, in either mode, would be lost now if the values were detached."""
    if not (isinstance(values, Tensor) and values.is_floating_point()):
        return False
    if torch.is_grad_enabled() and modes.wants_gradient(values):
        return True
    return values.layout == torch.strided and forward_ad.unpack_dual(values).tangent is not None


def is_differentiable(values: Any) -> bool:
    """Say whether a derivative may be asked for, now or later, even under `no_grad`.

    Nothing that is computed from such values can be cached.
    """
    return isinstance(values, Tensor) and (values.requires_grad or modes.tracked(values))


def require_constant(values: Any, name: str) -> None:
    """Refuse values whose gradient would be lost. `name` says what they are."""
    if carries_gradient(values):
        raise ValueError(
            f"no gradient can reach the {name} that a Graph is made from: use detach(), or give "
            "the weights that are learned to Graph(edge_index, num_vertices, weight)"
        )


def describe_first_arc(ends: np.ndarray, marked: np.ndarray) -> str:
    """Name the first of the marked arcs, for an error message."""
    arc = marked.argmax()
    return f"edge {arc} ({ends[0, arc]} -> {ends[1, arc]})"


def checked_ends(edge_index: Any, num_vertices: int) -> np.ndarray:
    """Return `edge_index` as an array [2, arcs] whose entries are all vertices of the graph."""
    if not isinstance(num_vertices, numbers.Integral) or num_vertices < 1:
        raise ValueError(f"num_vertices must be a positive integer, got {num_vertices!r}")
    ends = to_numpy(edge_index)
    if ends.ndim != 2 or len(ends) != 2:
        raise ValueError(f"edge_index must have shape [2, arcs], got {list(ends.shape)}")
    if ends.size and ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must hold integers, got {ends.dtype}")
    num_arcs = ends.shape[1]
    if num_arcs + int(num_vertices) > MAX_ENTRIES:
        raise ValueError(f"{num_vertices:,} vertices + {num_arcs:,} arcs is over {MAX_ENTRIES:,}")
    if num_arcs and not 0 <= ends.min() <= ends.max() < num_vertices:
        arc = describe_first_arc(ends, ((ends < 0) | (ends >= num_vertices)).any(0))
        raise ValueError(f"{arc} is out of range: vertices are 0 to {num_vertices - 1}")
    return ends


def checked_weights(weight: Any, ends: np.ndarray) -> np.ndarray:
    """Return a finite weight that is not negative for each arc, in float64. The default is 1.

    The result may share the memory of `weight`.
    """
    num_arcs = ends.shape[1]
    if weight is None:
        return np.ones(num_arcs)
    weights = to_numpy(weight)
    if weights.dtype.kind == "c":
        raise ValueError(f"weights must be real numbers, got {weights.dtype}")
    weights = weights.astype(np.float64, copy=False)
    if weights.shape != (num_arcs,):
        raise ValueError(f"weight must have shape [{num_arcs}], got {list(weights.shape)}")
    invalid = ~np.isfinite(weights) | (weights < 0)
    if invalid.any():
        raise ValueError(
            f"{describe_first_arc(ends, invalid)} has weight {weights[invalid][0]}: "
            "weights must be finite and not negative"
        )
    return weights


def checked_values(name: str, values: Any, num_arcs: int, max_axes: int) -> Tensor | None:
    """Return a copy of finite, real values with one row for each arc, and at most `max_axes` axes.

    Differentiable values are not copied, and their numbers are not read.
    """
    if values is None:
        return None
    values = _copy_unless_differentiable(values)
    if values.dim() > max_axes and values.shape[1:] == (1,):
        values = values[:, 0]
    if not 0 < values.dim() <= max_axes or len(values) != num_arcs:
        expected = f"[{num_arcs}]" if max_axes == 1 else f"[{num_arcs}, features]"
        raise ValueError(f"the arcs' {name} must have shape {expected}, got {list(values.shape)}")
    if values.is_complex():
        raise ValueError(f"the arcs' {name} must be real numbers, got {values.dtype}")
    if not is_differentiable(values):
        invalid = ~values.isfinite()
        if invalid.any():
            raise ValueError(f"the {name} of edge {int(invalid.nonzero()[0, 0])} must be finite")
    return values


def checked_labels(name: str, labels: Any, count: int, item: str) -> Tensor | None:
    """Return a copy of `count` integers from 0 up, one for each `item`: "arc" or "vertex"."""
    if labels is None:
        return None
    labels = _copy_unless_differentiable(labels)
    # An empty list becomes a tensor of floats.
    are_integers = count == 0 or not (labels.is_floating_point() or labels.is_complex())
    if labels.shape != (count,) or not are_integers or (labels < 0).any():
        raise ValueError(
            f"{name} must be {count} integers from 0 up, one for each {item}; "
            f"got {labels.dtype} of shape {list(labels.shape)}"
        )
    with modes.outside_modes():
        return labels.long()


def checked_vertices(vertices: Any, num_vertices: int) -> np.ndarray:
    """Return the numbers of a subgraph's vertices, which are given as numbers or as a mask."""
    chosen = to_numpy(vertices)
    if chosen.dtype == bool and chosen.shape == (num_vertices,):
        chosen = chosen.nonzero()[0]
    if (
        chosen.ndim != 1
        or chosen.dtype.kind not in "iu"
        or not 0 < len(np.unique(chosen)) == len(chosen)
        or not 0 <= chosen.min() <= chosen.max() < num_vertices
    ):
        raise ValueError(f"a subgraph needs distinct vertices among 0 to {num_vertices - 1}")
    return chosen


def _copy_unless_differentiable(values: Any) -> Tensor:
    if is_differentiable(values):
        return values
    with modes.outside_modes():
        return values.clone() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
