"""The mode that is active during one call of a layer, and sees each of its operations."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from unified.acceleration import lazy, rules
from unified.acceleration.expressions import (
    Aggregation,
    Expression,
    LinearMap,
    Rectified,
    Sum,
    Summable,
    Term,
)
from unified.acceleration.promises import Promise, Propagation
from unified.acceleration.recent import Recent, is_comparable
from unified.acceleration.rules.linear import times_matrix
from unified.acceleration.rules.operands import FEW
from unified.acceleration.sparse_features import SparseFeatures
from unified.acceleration.wiring import ARC, ENDS, SOURCE, TARGET, Wiring
from unified.kernels import modes

# On fewer arcs a promise costs more than it saves, by type of device. No other type has kernels.
FEWEST_ARCS = {"cpu": 4096, "cuda": 1 << 17}
FLOATS = (torch.float32, torch.float64)
# A linear map of the arcs' own numbers is deferred if it makes them this many times as many.
WIDENING = 4

current: contextvars.ContextVar[Deferral | None] = contextvars.ContextVar("deferral", default=None)


@dataclass
class Context:
    """What the layers of one model share.

    `reasons` says what was left to PyG, by the id of the layer. `on_sum` is told of each fused
    aggregation, and makes a graph of any size worth deferring.
    """

    graphs: Recent = field(default_factory=lambda: Recent(6, most=32, budget=128 << 20))
    reasons: dict[int, str] = field(default_factory=dict)
    has_fused: bool = False
    on_sum: Callable[[Expression, Aggregation, dict[str, int]], None] | None = None

    def is_small(self, edge_index: Tensor) -> bool:
        fewest = 2 if self.on_sum else FEWEST_ARCS.get(edge_index.device.type, 0)
        return edge_index.shape[1] < fewest


def is_edge_index(value: Any) -> bool:
    if not isinstance(value, Tensor) or value.dtype != torch.int64:
        return False
    return value.layout == torch.strided and value.dim() == 2 and value.shape[0] == 2


class Deferral(TorchFunctionMode):
    """While it is active, gathers become promises and operations on those follow the `RULES`.

    It also watches for writes to the tensors that a promise depends on, and builds it first.
    """

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._conditions = context, modes.Conditions.now()
        self._propagations: list[Propagation] = []
        self._latest: Propagation | None = None
        self._refusal = ""

    def run(self, forward: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call `forward`. No promise is in its result, and any that it has stored is built."""
        token = current.set(self)
        try:
            with self:
                result = forward(*arguments, **options)
        finally:
            current.reset(token)
        if type(result) is not Tensor and any(type(x) is Promise for x in tree_leaves(result)):
            result = lazy.values_of(result, "returning it")
        for propagation in self._propagations:
            for promise in propagation.open_promises():
                promise.built("storing it")
        return result

    @property
    def reason(self) -> str:
        """What was not fused in this call, and why. It is empty if everything was."""
        width, cause = max((call.widest for call in self._propagations), default=(0, ""))
        is_fused = any(call.is_fused for call in self._propagations)
        if width > FEW or (cause and not is_fused):
            what = "a part of its work" if is_fused else "its aggregation"
            return f"{what} was not fused: {cause} built a tensor of arcs × {width}"
        return self._refusal

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = None
        if function is _own_work:
            return args[0](*args[1:], **kwargs)
        if (written := _written(function, args, kwargs)) is not None:
            self._before_write(written)
        elif Promise in types:
            result = rules.apply(function, args, kwargs)
        elif function is functional.linear and not kwargs and self._is_undisturbed():
            result = self._linear(*args)
        if result is not None:
            return result
        if Promise in types:
            return lazy.call_on_values(function, args, kwargs)
        return function(*args, **kwargs)

    def unwatched(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call one of the methods below, with this mode switched off for its own operations."""
        dispatch: Any = torch.overrides.handle_torch_function
        return dispatch(_own_work, (), method, *arguments, **options)

    def _is_undisturbed(self) -> bool:
        """Say whether the layer has left gradients, autocast and the like as it found them."""
        return modes.Conditions.now() == self._conditions

    def _before_write(self, written: Any) -> None:
        if self._propagations:
            tensors = [leaf for leaf in tree_leaves(written) if isinstance(leaf, Tensor)]
            values = lazy.values_of(tensors, "a write in place")
            storages = set(map(modes.storage_of, values))
            for propagation in self._propagations:
                propagation.before_write(storages)

    # PyG's own steps. Each returns None to leave the step to PyG.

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
            self._propagations.append(self._latest)

    def _wiring(self, edge_index: Tensor, targets: Tensor, is_reversed: bool) -> Wiring:
        earlier = self._ending_at(targets)
        if earlier and earlier.end_of(edge_index[int(is_reversed)]):
            return earlier.wiring
        make = functools.partial(Wiring, reverse=is_reversed)
        return self._context.graphs.get((Wiring, is_reversed), [edge_index], make)

    def _ending_at(self, index: Any) -> Propagation | None:
        """Return the latest call whose arcs have these targets."""
        calls = reversed(self._propagations)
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
        if (
            not call.wiring.fits(end, vertices)
            or call.vertices.setdefault(end, vertices) != vertices
        ):
            return None
        return Promise.of(Sum.of(end, x.movedim(axis, 0) if axis else x), call, axis)

    def scatter(
        self, src: Any, index: Any, dim: int = 0, dim_size: Any = None, reduce: str = "sum"
    ) -> Tensor | None:
        if not isinstance(src, Promise) or src.is_built:
            return None
        call, expression = src.propagation, src.expression
        if reduce not in ("sum", "add", "mean"):
            src.built(f"the aggregation {reduce!r}")
            return None
        if not (isinstance(expression, Summable) and dim in (src.axis, src.axis - src.dim())):
            return None
        if not (type(dim_size) is int and call.end_of(index) == TARGET and self._is_undisturbed()):
            return None
        if (
            not call.wiring.fits(TARGET, dim_size)
            or call.vertices.get(TARGET, dim_size) != dim_size
        ):
            return None
        aggregation = Aggregation(call.wiring, dim_size, reduce == "mean")
        if self._context.on_sum:
            self._context.on_sum(expression, aggregation, call.vertices)
        call.is_fused = self._context.has_fused = True
        sums = expression.summed(aggregation)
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
        return tuple(
            tensors[result]
            if isinstance(result, int)
            else None
            if result is None
            else result.clone()
            for result in self._context.graphs.get(key, tensors, compute)
        )

    def _linear(self, x: Any, weight: Any, bias: Any = None) -> Tensor | None:
        """Apply a linear map to an ordinary tensor, or defer one that widens the arcs' numbers."""
        tensors = [x, weight] if bias is None else [x, weight, bias]
        if not all(_is_dense_float(tensor) and tensor.dtype == x.dtype for tensor in tensors):
            return None
        if x.dim() != 2 or weight.shape[1:] != x.shape[1:]:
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


def _own_work() -> None:
    """Stand for the deferral's own methods, which reach it as an operation does."""


def _is_dense_float(x: Any) -> bool:
    is_plain = type(x) in (Tensor, torch.nn.Parameter) and x.layout == torch.strided
    return is_plain and x.dtype in FLOATS and x.numel() > 0 and not x.is_nested


def _written(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Return the arguments that an operation may write to, or None if it only reads."""
    if kwargs.get("out") is not None:
        return kwargs["out"]
    if kwargs.get("inplace") or _writes_to_its_first(function):
        return args[0] if args else kwargs
    return None


@functools.lru_cache(4096)
def _writes_to_its_first(function: Any) -> bool:
    name = getattr(function, "__name__", "").partition(".")[0]
    if name.startswith("__"):
        return name in ("__setitem__", "__set__", "__array__") or (
            name.startswith("__i") and hasattr(Tensor, "__" + name[3:])
        )
    return name.endswith("_") or name == "numpy"
