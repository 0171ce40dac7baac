"""The steps of PyG's message passing, as a deferral takes them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from unified.acceleration import lazy
from unified.acceleration.context import FEWEST_ARCS, Context, is_edge_index
from unified.acceleration.expressions import (
    Aggregation,
    LinearMap,
    Rectified,
    Sum,
    Summable,
    Term,
)
from unified.acceleration.promises import Promise, Propagation
from unified.acceleration.recent import is_comparable
from unified.acceleration.rules.linear import times_matrix
from unified.acceleration.rules.operands import FEW
from unified.acceleration.sparse_features import SparseFeatures
from unified.acceleration.wiring import ARC, ENDS, SOURCE, TARGET, Wiring
from unified.kernels import modes

FLOATS = (torch.float32, torch.float64)
# A linear map of the arcs' own numbers is deferred if it makes them this many times as many.
WIDENING = 4


class Steps:
    """The propagations of one call of a layer. A step returns None to leave its work to PyG."""

    def __init__(self, context: Context) -> None:
        self._context, self._conditions = context, modes.Conditions.now()
        self.propagations: list[Propagation] = []
        self._latest: Propagation | None = None
        self._refusal = ""

    @property
    def reason(self) -> str:
        """What was not fused in this call, and why. It is empty if everything was."""
        width, cause = max((call.widest for call in self.propagations), default=(0, ""))
        is_fused = any(call.is_fused for call in self.propagations)
        if width > FEW or (cause and not is_fused):
            what = "a part of its work" if is_fused else "its aggregation"
            return f"{what} was not fused: {cause} built a tensor of arcs × {width}"
        if self.propagations and not (is_fused or self._refusal):
            return "its aggregation was not fused: it sums nothing that PyG gathered for it"
        return self._refusal

    def _is_undisturbed(self) -> bool:
        """Say whether the layer has left gradients, autocast and the like as it found them."""
        return modes.Conditions.now() == self._conditions

    def begin(self, edge_index: Any, flow: str) -> None:
        """Take note of the graph of a call of `propagate` or of `edge_updater`."""
        self._latest = None
        if not is_edge_index(edge_index):
            self._refusal = "its graph is a sparse matrix, or an edge_index that is not of int64"
        elif edge_index.device.type not in FEWEST_ARCS:
            self._refusal = f"there are no kernels for the device {edge_index.device.type}"
        elif modes.tracked(edge_index) or not self._is_undisturbed():
            self._refusal = "it changes how gradients, autocast or transforms work within its call"
        elif not self._context.is_small(edge_index):
            if hasattr(edge_index, "as_tensor"):  # PyG's EdgeIndex
                edge_index = edge_index.as_tensor()
            is_reversed, rows = flow == "target_to_source", edge_index.unbind()
            ends = dict(zip(ENDS, rows[::-1] if is_reversed else rows, strict=True))
            wiring = self._wiring(edge_index, ends[TARGET], is_reversed)
            self._latest = Propagation(wiring, ends, self._conditions)
            self.propagations.append(self._latest)

    def _wiring(self, edge_index: Tensor, targets: Tensor, is_reversed: bool) -> Wiring:
        earlier = self._ending_at(targets)
        if earlier and earlier.end_of(edge_index[int(is_reversed)]):
            return earlier.wiring
        make = functools.partial(Wiring, reverse=is_reversed)
        return self._context.graphs.get((Wiring, is_reversed), [edge_index], make)

    def _ending_at(self, index: Any) -> Propagation | None:
        """Return the latest call whose arcs have these targets."""
        calls = reversed(self.propagations)
        return next((call for call in calls if call.end_of(index) == TARGET), None)

    def gather(self, x: Any, index: Tensor, dim: int) -> Promise | None:
        call = self._latest
        end = call.end_of(index) if call else None
        is_sparse = isinstance(x, SparseFeatures) and not x.is_built and dim in (0, -2)
        x = x.followed_by() if is_sparse else lazy.values_of(x, "a gather")
        if not (call and end and x.is_floating_point() and -x.dim() <= dim < x.dim()):
            return None
        if not (is_sparse or _is_dense_float(x)) or x.device != index.device:
            self._refusal = f"it gathers from {x.dtype}, and not from dense float32 or float64"
            return None
        vertices, axis = x.shape[dim], dim % x.dim()
        if not call.takes(end, vertices):
            return None
        rows = x.movedim(axis, 0) if axis else x
        if not is_sparse:
            call.borrow(rows)
        return Promise.of(Sum.of(end, rows), call, axis)

    def scatter(
        self, src: Any, index: Any, dim: int = 0, dim_size: Any = None, reduce: str = "sum"
    ) -> Tensor | None:
        if not isinstance(src, Promise) or src.is_built:
            return None
        call = src.propagation
        if reduce not in ("sum", "add", "mean"):
            src.built(f"the aggregation {reduce!r}")
            return None
        if not (isinstance(src.expression, Summable) and dim in (src.axis, src.axis - src.dim())):
            return None
        targets = call.wiring.needs(TARGET) if dim_size is None else dim_size
        if not (type(targets) is int and call.end_of(index) == TARGET and self._is_undisturbed()):
            return None
        if not call.takes(TARGET, targets):
            return None
        if not (isinstance(src.expression, Sum) and src.expression.saves_no_rows):
            src.own()
        aggregation = Aggregation(call.wiring, targets, reduce == "mean")
        if self._context.on_sum:
            self._context.on_sum(src.expression, aggregation, call.vertices)
        call.is_fused = self._context.has_fused = True
        sums = src.expression.summed(aggregation)
        src.mark_used()
        return (sums.movedim(0, src.axis) if src.axis else sums).contiguous()

    def softmax(
        self, src: Any, index: Any = None, ptr: Any = None, num_nodes: Any = None, dim: int = 0
    ) -> Tensor | None:
        call = self._ending_at(index)
        if not (call and dim == 0 and type(num_nodes) is int and self._is_undisturbed()):
            return None
        if not call.wiring.fits(TARGET, num_nodes) or src.shape[:1] != index.shape:
            return None
        is_open = isinstance(src, Promise) and not src.is_built and src.propagation is call
        expression = src.expression if is_open else None
        if isinstance(expression, Rectified) and expression.probe is expression.on_arcs is None:
            target, source = expression.target.flatten(1), expression.source.flatten(1)
            pattern = call.wiring.pattern(len(target), len(source))
            shares = pattern.ones.attention(source, target, expression.slope)
            src.mark_used()
        else:
            scores = lazy.values_of(src, "softmax")
            if not _is_dense_float(scores) or scores.shape[1:].numel() > FEW:
                return None
            pattern = call.wiring.pattern(num_nodes, call.vertices.get(SOURCE, 0))
            shares = pattern.ones.softmax(pattern.to_entries(scores.reshape(len(scores), -1)))
        return pattern.to_arcs(shares).view(src.shape)

    def remembered(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a pure function of the graph, such as `gcn_norm`, unless its result is known."""
        values = [*arguments, *options.values()]
        tensors = [value for value in values if isinstance(value, Tensor)]
        others = tuple(Tensor if isinstance(value, Tensor) else value for value in values)
        is_simple = (isinstance(v, type | int | float | str | torch.dtype | None) for v in others)
        if not (tensors and all(map(is_comparable, tensors)) and all(is_simple)):
            return None
        if any(tensor.dim() > 1 and not is_edge_index(tensor) for tensor in tensors):
            return None  # the arcs' features would take too much room

        def compute(*copies: Tensor) -> list[Any]:
            """Return the results, with its position in place of a tensor that was passed on."""
            copy_of = dict(zip(map(id, tensors), copies, strict=True))
            results = function(
                *(copy_of.get(id(value), value) for value in arguments),
                **{key: copy_of.get(id(value), value) for key, value in options.items()},
            )
            positions = {id(copy): position for position, copy in enumerate(copies)}
            return [positions.get(id(result), result) for result in results]

        key = function, others, tuple(options), torch.get_default_dtype()
        results = self._context.graphs.get(key, tensors, compute)
        copies = (result.clone() if isinstance(result, Tensor) else result for result in results)
        return tuple(tensors[result] if isinstance(result, int) else result for result in copies)

    def linear(self, x: Any, weight: Any, bias: Any = None) -> Tensor | None:
        """Apply a linear map to an ordinary tensor, or defer one that widens the arcs' numbers."""
        tensors = [x, weight] if bias is None else [x, weight, bias]
        if not all(_is_dense_float(tensor) and tensor.dtype == x.dtype for tensor in tensors):
            return None
        if x.dim() != 2 or weight.shape[1:] != x.shape[1:] or not self._is_undisturbed():
            return None
        if bias is not None and bias.shape != weight.shape[:1]:
            return None
        call, outputs = self._latest, len(weight)
        is_on_arcs = call and len(x) == call.wiring.count and len(x) not in call.vertices.values()
        if not (call and is_on_arcs and outputs > max(FEW, WIDENING * x.shape[1])):
            return times_matrix(x, weight.T, bias)
        matrix = weight.T
        if bias is not None:
            x, matrix = functional.pad(x, (0, 1), value=1), torch.cat([matrix, bias[None]])
        term = Term({ARC: x}, maps=(LinearMap(times_matrix, (matrix,)),))
        return Promise.of(Sum((term,), (outputs,)), call)


def _is_dense_float(x: Any) -> bool:
    is_plain = type(x) in (Tensor, torch.nn.Parameter) and x.layout == torch.strided
    return is_plain and x.dtype in FLOATS and x.numel() > 0 and not x.is_nested
