"""A layer's reference: the same function, as PyG or torch has it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from unified.graph import Graph
from unified.layer import Layer


def call_weighted(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
    return module(x, graph.edge_index, graph.weight.to(x.dtype))


def call_per_signal(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
    """Call a module that ignores weights, on one signal at a time: it may refuse a batch."""
    edge_index = graph.edge_index
    y = torch.stack([module(signal, edge_index) for signal in x.reshape(-1, *x.shape[-2:])])
    return y.reshape(*x.shape[:-1], -1)


@dataclass(frozen=True)
class PerSignalCall:
    """A reference's call that gives the module one signal of a batch at a time.

    `on_arcs` makes the module's keywords from the graph. With `twice`, x is passed as x₀ as well.
    """

    on_arcs: Callable[[Graph], dict[str, Tensor]] | None = None
    twice: bool = False

    def options(self, graph: Graph, like: Tensor) -> dict[str, Tensor]:
        """Return the module's keywords, with their real numbers in the type of `like`."""
        keywords = self.on_arcs(graph) if self.on_arcs else {}
        return {
            name: values.to(like.dtype) if values.is_floating_point() else values
            for name, values in keywords.items()
        }

    def __call__(self, module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
        options = self.options(graph, x)

        def call(signal: Tensor, edge_index: Tensor) -> Tensor:
            if self.twice:
                return module(signal, signal, edge_index, **options)
            return module(signal, edge_index, **options)

        return call_per_signal(call, x, graph)


def weights_of(graph: Graph) -> dict[str, Tensor]:
    return {"edge_weight": graph.weight}


@dataclass(frozen=True)
class Reference:
    """Another library's version of a layer.

    `weights` maps each parameter of `module` to the view of our parameters that it equals, so one
    table serves for copying both ways and for comparing gradients. None marks one that the module
    lacks, or never reads. `call(module, x, graph)` applies the module to x in our layout. `caveat`
    says why the module alone is another function, and `to_pyg` and `from_pyg` then refuse it.
    `takes_adjacency` is set where torch-sparse's `SparseTensor` gives the same function.
    """

    module: nn.Module
    weights: dict[str, Tensor | None]
    call: Callable[[Callable[..., Tensor], Tensor, Any], Tensor] = call_weighted
    caveat: str = ""
    takes_adjacency: bool = False

    @property
    def state(self) -> dict[str, Tensor]:
        return {name: view for name, view in self.weights.items() if view is not None}


def require_same_parts(layer: Layer, reference: Reference, theirs: Mapping[str, Tensor]) -> None:
    """Refuse a module's state dict unless it has the entries that the layer's reference has."""
    unknown = theirs.keys() - reference.weights.keys()
    missing = reference.state.keys() - theirs.keys()
    if unknown or missing:
        names = ", ".join(sorted(unknown | missing))
        raise ValueError(f"{type(layer).__name__} has no counterpart of {names}")


def slice_weights(layer: Layer) -> dict[str, Tensor | None]:
    """Return the table of weights for a layer of PyG's that keeps one `Linear` for each slice."""
    linears = {f"lins.{k}.weight": layer.weight[:, :, k] for k in range(layer.slices)}
    return {**linears, "bias": layer.bias}


def prefixed(prefix: str, module: nn.Module) -> dict[str, Tensor | None]:
    """Return the table of weights for a module of ours that the reference has under `prefix`."""
    return dict(module.state_dict(prefix=f"{prefix}.", keep_vars=True))


class WithLinearMaps(nn.Module):
    """A layer of PyG's with what ours has besides: a `Linear` before or after it, and a bias.

    With `twice` it reads x₀, which is x where none is given.
    """

    def __init__(self, propagation: nn.Module, parts: dict[str, Tensor], twice: bool) -> None:
        from torch_geometric.nn import Linear

        super().__init__()
        for name in ("lin", "after"):
            weight = parts.get(f"{name}.weight")
            if weight is not None:
                self.add_module(name, Linear(weight.shape[1], weight.shape[0], bias=False))
        self.propagation, self.twice = propagation, twice
        self.bias = nn.Parameter(torch.zeros(len(parts["bias"]))) if "bias" in parts else None

    def forward(self, x: Tensor, *arcs: Any, x_0: Tensor | None = None, **options: Any) -> Tensor:
        before, after = (self._modules.get(name) or nn.Identity() for name in ("lin", "after"))
        x = before(x)
        signals = [x]
        if self.twice:
            signals.append(x if x_0 is None else before(x_0))
        y: Tensor = after(self.propagation(*signals, *arcs, **options))
        return y if self.bias is None else y + self.bias


def joined(
    inner: Reference,
    *,
    before: Tensor | nn.Linear | None = None,
    after: Tensor | None = None,
    bias: Tensor | None = None,
    always: bool = False,
) -> Reference:
    """Wrap a reference in the linear maps and the bias that our layer has besides.

    With none of them it is returned as it is, unless `always`.
    """
    first = before.weight if isinstance(before, nn.Linear) else before
    optional = {"lin.weight": first, "after.weight": after, "bias": bias}
    parts = {name: weight for name, weight in optional.items() if weight is not None}
    if not (parts or always):
        return inner
    call, twice = inner.call, False
    if isinstance(call, PerSignalCall):  # `WithLinearMaps` takes over the passing of x₀
        call, twice = dataclasses.replace(call, twice=False), call.twice
    module = WithLinearMaps(inner.module, parts, twice)
    weights = {f"propagation.{name}": view for name, view in inner.weights.items()} | parts
    return dataclasses.replace(inner, module=module, weights=weights, call=call)


def after_linear(layer: Layer, propagation: nn.Module) -> Reference:
    """Return the reference of a layer that is a linear map, then a weightless module of PyG's."""
    inner = Reference(propagation, {}, takes_adjacency=True)
    return joined(inner, before=layer.weight[:, :, 0], bias=layer.bias)


def linear_maps(network: nn.Module) -> list[Any]:
    """Return the network's `Linear` modules, torch's and PyG's, in the order that it holds them."""
    from torch_geometric.nn import Linear

    return [part for part in network.modules() if type(part) in (nn.Linear, Linear)]


def one_input(*linears: nn.Module) -> tuple[int, int]:
    """Return the channels in and out of the first linear map. All must read the same signal."""
    if len({linear.weight.shape[1] for linear in linears}) > 1:  # type: ignore[index]
        raise ValueError("two different in_channels (a bipartite layer) are not supported")
    q, p = linears[0].weight.shape  # type: ignore[misc]
    return p, q


def require(module: nn.Module, **supported: Any) -> None:
    """Refuse a module unless these attributes have these values."""
    for name, value in supported.items():
        actual = getattr(module, name)
        if actual != value and (name, actual, value) != ("aggr", "sum", "add"):  # PyG's synonyms
            raise ValueError(
                f"{type(module).__name__} with {name}={actual!r} is not supported, only {value!r}"
            )


def reference_of(layer: Layer) -> Reference | None:
    """Return `layer.reference()` in the layer's type and mode. No random number is used up."""
    with torch.random.fork_rng([]):
        reference = layer.reference()
    if reference is not None:
        reference.module.to(layer.weight).train(layer.training)
    return reference
