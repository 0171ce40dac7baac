"""Deciding whether a form can serve a call of one of PyG's layers, and reading its arguments."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from unified.acceleration import calls
from unified.changes.snapshots import STORES
from unified.graph import Graph
from unified.graph.edge_index_cache import graph_of
from unified.kernels import forks
from unified.kernels.precision import autocasting

# The parts of a layer that a user supplies, and that we call as PyG does.
USER_PARTS = ("nn", "mlp")
STEPS = ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
AGGREGATIONS = {"add": "SumAggregation", "sum": "SumAggregation", "mean": "MeanAggregation"}
ON_ARCS = ("edge_weight", "edge_attr", "edge_type")
# What a call may hold besides, for the layers that take it.
EXTRA = ("x_0", "batch", "lambda_max")
ON_STEPS = {f"_{step}_forward{when}_hooks" for step in STEPS for when in ("", "_pre")}
ON_PARTS = {*ON_STEPS, "_forward_hooks", "_forward_pre_hooks", "_backward_hooks"}

# A layer and all that it holds, by name.
Parts = list[tuple[str, nn.Module]]


def is_layer(module: nn.Module) -> bool:
    from torch_geometric.nn import DirGNNConv, MessagePassing

    return isinstance(module, MessagePassing | DirGNNConv)


class _Snapshot:
    """A record that tells in a few microseconds whether a module still holds the same objects."""

    def __init__(self, module: nn.Module) -> None:
        self.parts: Parts = list(module.named_modules())
        namespaces = [vars(part) for _, part in self.parts]
        self._stores = [
            *namespaces,
            *(attributes[store] for attributes in namespaces for store in STORES),
        ]
        # Kept, so that no later object gets the id of one.
        self._objects = [value for store in self._stores for value in store.values()]
        self._lazy = any(map(nn.parameter.is_lazy, module.parameters()))
        self._parameters = [] if self._lazy else list(module.parameters())
        self._classes = [type(part) for _, part in self.parts]
        self._marks = self._now()

    def _now(self) -> tuple[list[int], list[torch.Size]]:
        objects = itertools.chain.from_iterable([store.values() for store in self._stores])
        return list(map(id, objects)), [parameter.shape for parameter in self._parameters]

    def holds(self) -> bool:
        same = not self._lazy and self._now() == self._marks
        return same and [type(part) for _, part in self.parts] == self._classes


class Server:
    """It serves the calls of one layer. Each refusal is a `ValueError` that gives the reason."""

    def __init__(self, module: nn.Module) -> None:
        self.module, self._refused = module, ""
        self._state: Any = None
        self._snapshot: _Snapshot | None = None
        self._class: Any = type(module)
        self._call: calls.Call | str = ""
        self._hooks: list[tuple[str, Any]] = []
        self._explained = False

    def reason(self) -> str:
        call = self._current()
        return call if isinstance(call, str) else self._refused

    @torch.compiler.disable
    def run(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Tensor | None:
        """Return the layer's output, or None if PyG must compute it."""
        try:
            _require_servable(arguments[0] if arguments else options.get("x"))
            call = self._current()
            if self._explained:
                raise ValueError("an explainer has set a mask on its edges")
            if isinstance(call, str):
                return None
            for why, hooks in self._hooks:
                if hooks:
                    raise ValueError(why)
            x, graph, extra = _read_call(
                self.module, _arguments_by_name(self._class, arguments, options)
            )
            forks.expect_threads()
            return call(x, graph, **extra).contiguous()
        except ValueError as error:
            self._refused = str(error)
            return None

    def _current(self) -> calls.Call | str:
        """Return the function that serves the module as it now is, or the reason why none can."""
        if self._snapshot and self._snapshot.holds():
            return self._call
        snapshot = _Snapshot(self.module)
        state = _state_of(snapshot.parts)
        if state != self._state:
            try:
                call: calls.Call | str = calls.for_module(self.module)
                _require_usual_parts(snapshot.parts)
            except ValueError as error:
                call = str(error).partition("; supported: ")[0]
            except AttributeError as error:
                call = f"one of its parts is not what PyG gave it: {error}"
            self._call, self._state = call, state
        self._explained = any(vars(part).get("_explain") for _, part in _pyg_parts(snapshot.parts))
        self._hooks, self._snapshot = list(_hooks_of(self.module, snapshot.parts)), snapshot
        return self._call


def _arguments_by_name(
    cls: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> dict[str, Any]:
    names = _positional_names(cls, len(arguments), tuple(options))
    return dict(zip(names, arguments, strict=False)) | options


@functools.cache
def _positional_names(cls: Any, count: int, keywords: tuple[str, ...]) -> list[str]:
    """Return the names of a call's positional arguments, for so many and with these keywords."""
    try:
        bound = inspect.signature(cls.forward).bind(*range(count + 1), **dict.fromkeys(keywords))
    except TypeError as error:
        raise ValueError(str(error)) from error
    return list(bound.arguments)[1:]


def _state_of(parts: Parts) -> list[Any]:
    """Return a layer's options, its parts and the shapes of its parameters."""
    state: list[Any] = []
    for _, part in parts:
        shapes = [
            (name, p is None or nn.parameter.is_lazy(p) or p.shape)
            for name, p in part._parameters.items()
        ]
        options = [
            value
            for name, value in vars(part).items()
            if name[0] != "_" and name != "training" and isinstance(value, int | float | str)
        ]
        state.append((id(part), type(part), shapes, options))
    return state


def _require_servable(x: Any) -> None:
    """Refuse an x or a mode that no form serves, before anything is built for the layer."""
    if not isinstance(x, Tensor):
        raise ValueError("x is a pair (a bipartite input), or is no tensor")
    if x.layout != torch.strided or x.dtype not in (torch.float32, torch.float64):
        raise ValueError(f"x is {x.dtype} in {x.layout}, and not dense float32 or float64")
    if autocasting(x.device.type):
        raise ValueError("it was called under autocast")
    captured = x.is_cuda and torch.cuda.is_current_stream_capturing()
    if captured or x.is_meta or torch.jit.is_tracing() or get_proxy_mode() is not None:
        raise ValueError("it was being traced or captured, which would fix its graph for good")


def _pyg_parts(parts: Parts) -> Parts:
    return [(name, part) for name, part in parts if name.partition(".")[0] not in USER_PARTS]


def _require_usual_parts(parts: Parts) -> None:
    """Refuse a part that was swapped, say for a quantised map, since it may compute anything."""
    for name, part in _pyg_parts(parts):
        home, sums = type(part).__module__, getattr(part, "aggr_module", None)
        usual = AGGREGATIONS.get(str(getattr(part, "aggr", "")))
        if usual not in (None, type(sums).__name__):
            raise ValueError(f"its aggr_module is a {type(sums).__name__}, and not a {usual}")
        if not home.startswith(("torch_geometric.nn", "torch.nn.modules")):
            raise ValueError(f"its {name} is a {type(part).__name__}, and not PyG's own")
        linear = name.rpartition(".")[2].startswith("lin") and not isinstance(part, nn.ModuleList)
        if (linear or (name and hasattr(part, "weight"))) and type(part).__name__ != "Linear":
            raise ValueError(f"its {name} is a {type(part).__name__}, and not a Linear")


def _hooks_of(module: Any, parts: Parts) -> Iterator[tuple[str, Any]]:
    """Yield a reason and a store of hooks, for each store that must be empty.

    A form has no messages, and calls none of the layer's parts, so their hooks would not run.
    """
    for name, part in [
        *_pyg_parts(parts),
        *(("nn", absorbed) for absorbed in calls.absorbed(module)),
    ]:
        attributes = vars(part)
        why = f"its {name or 'message passing'} has a hook"
        yield from (
            (why, attributes[hook])
            for hook in (ON_PARTS if name else ON_STEPS)
            if hook in attributes
        )
        yield from ((why, True) for step in STEPS[1:] if step in attributes)


def _read_call(module: Any, arguments: dict[str, Any]) -> tuple[Tensor, Graph, dict[str, Any]]:
    arguments = {name: value for name, value in arguments.items() if value is not None}
    x, edge_index = arguments.pop("x"), arguments.pop("edge_index", None)
    if x.dim() < 2 or getattr(module, "node_dim", -2) not in (-2, x.dim() - 2):
        raise ValueError("the vertices are not on the last axis but one of x")
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        raise ValueError("the graph is a sparse matrix, and not an edge_index")
    vertices = x.shape[-2]
    if tuple(arguments.pop("size", (vertices,) * 2)) != (vertices,) * 2:
        raise ValueError("size makes the input bipartite")
    if other := arguments.keys() - {*ON_ARCS, *EXTRA}:
        raise ValueError(f"it was called with {', '.join(sorted(other))}")
    weight, features, types = (arguments.pop(name, None) for name in ON_ARCS)
    for values in (weight, features):
        if values is not None and values.dtype != x.dtype:
            raise ValueError(f"x is {x.dtype}, and the values on its arcs are {values.dtype}")
    if getattr(module, "cached", False) and getattr(module, "normalize", True):
        return x, _first_graph(module, x, edge_index, weight), arguments
    return x, graph_of(edge_index, vertices, weight, features, types), arguments


def _first_graph(module: Any, x: Tensor, edge_index: Tensor, weight: Tensor | None) -> Graph:
    """Return the graph that a layer with `cached=True` met first.

    It is kept where PyG keeps it, so the first call may have been PyG's or ours.
    """
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    if module._cached_edge_index is None:
        options = {"add_self_loops": module.add_self_loops, "dtype": x.dtype}
        module._cached_edge_index = gcn_norm(edge_index, weight, x.shape[-2], **options)
    ends, normalised = module._cached_edge_index
    return calls.Normalised.of(graph_of(ends, x.shape[-2], normalised))
