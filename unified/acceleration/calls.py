"""How each of PyG's layers is computed. Any that `from_pyg` takes needs nothing here.

The others have no Θ, take more with each call than ours do, or have parameters that ours merge.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms, planner
from unified.acceleration.standin import StandIn
from unified.graph import Graph, weighting
from unified.graph.sparse import Sparse
from unified.kernels import modes
from unified.kernels.dense import affine
from unified.layers import agnn, chebnet, dirgnn, fagcn
from unified.pyg import require
from unified.pyg.conversion import counterpart

# (x, graph, **what else the call held) → y
Call = Callable[..., Tensor]


class Normalised(Graph):
    """A graph whose weights PyG has already normalised, and given loops."""

    @classmethod
    def of(cls, graph: Graph) -> Normalised:
        view = object.__new__(cls)
        vars(view).update(vars(graph))
        return view

    def operator(self, build: Callable[..., Any], *args: Hashable, like: Tensor | Sparse) -> Sparse:
        return super().operator(weighting.adjacency, like=like)


def for_module(module: Any) -> Call:
    import torch_geometric.nn as pyg

    name = type(module).__name__
    special = BY_NAME.get(name) if getattr(pyg, name, None) is type(module) else None
    if special and any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError(f"this {name} is lazy: run it once, to size its weights")
    if special and hasattr(module, "flow"):
        require(module, flow="source_to_target")
    return (special or _stand_in)(module)


def absorbed(module: Any) -> list[nn.Module]:
    """Return the parts of a user's network that become Θ, and so are never called."""
    chain = getattr(module, "nn", None) if type(module).__name__ == "NNConv" else None
    return [chain, *list(chain)[-1:]] if isinstance(chain, nn.Sequential) else []


def _stand_in(module: Any) -> StandIn:
    with modes.outside_modes():
        return StandIn(module, counterpart(module))


def _applied(form: forms.Form, theta: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    if (x.shape[-1], x.dtype, x.device) != (theta.shape[1], theta.dtype, theta.device):
        raise ValueError("x doesn't suit the layer's weights")
    shapes = planner.shapes_of(x, theta)
    return form.apply(theta, x, bias, planner.choose(form.work(shapes), shapes), "auto")


def _times(matrix: Sparse, x: Tensor, scale: float = 1.0, add: Tensor | None = None) -> Tensor:
    """Return scale · M·x + add, for signals [..., vertices, channels]."""
    if x.dim() == 2:
        return matrix.spread(x, "auto", scale, add)
    extra = None if add is None else add.movedim(-2, 0)
    return matrix.spread(x.movedim(-2, 0), "auto", scale, extra).movedim(0, -2).contiguous()


def _operator(module: Any, x: Tensor, graph: Graph) -> Sparse:
    if not module.normalize:
        return graph.operator(weighting.adjacency, like=x)
    return graph.operator(weighting.normalised, getattr(module, "add_self_loops", False), like=x)


def _gcn(module: Any) -> Call:
    require(module, improved=False, aggr="add")

    def call(x: Tensor, graph: Graph) -> Tensor:
        form = forms.Weighted(_operator(module, x, graph))
        return _applied(form, module.lin.weight[:, :, None], x, module.bias)

    return call


def _chebnet(module: Any) -> Call:
    require(module, aggr="add")

    def call(
        x: Tensor, graph: Graph, batch: Tensor | None = None, lambda_max: Any = None
    ) -> Tensor:
        if isinstance(lambda_max, Tensor):
            if lambda_max.numel() > 1 and batch is None:
                raise ValueError("lambda_max has several values, and there is no batch")
            bounds = lambda_max[batch] if lambda_max.numel() > 1 else lambda_max.reshape(1)
            m = chebnet.scaled_by(graph, module.normalization, bounds.expand(x.shape[-2]))
            m = m.with_values(m.values.to(x.dtype))
        else:
            options = module.normalization, None if lambda_max is None else float(lambda_max)
            m = graph.operator(chebnet.scaled_laplacian, *options, like=x)
        theta = torch.stack([linear.weight for linear in module.lins], 2)
        return _applied(
            forms.Recurrence(m, len(module.lins), basis="chebyshev"), theta, x, module.bias
        )

    return call


def _sage(module: Any) -> Call:
    """Serve SAGEConv without joining its two maps into Θ, which on a small graph loses to PyG."""
    stand_in = _stand_in(module)

    def call(x: Tensor, graph: Graph) -> Tensor:
        neighbours, root = module.lin_l, module.lin_r.weight
        if x.dim() > 2 or (x.shape[1], x.dtype, x.device) != (
            root.shape[1],
            root.dtype,
            root.device,
        ):
            return stand_in(x, graph)
        mean = graph.operator(weighting.mean, like=x)
        if root.shape[0] <= root.shape[1]:
            return _times(
                mean, affine(x, neighbours.weight.T), add=affine(x, root.T, neighbours.bias)
            )
        return affine(_times(mean, x), neighbours.weight.T, affine(x, root.T, neighbours.bias))

    return call


def _lg(module: Any) -> Call:
    require(module, aggr="add")
    return lambda x, graph: _times(_operator(module, x, graph), x)


def _appnp(module: Any) -> Call:
    require(module, aggr="add")

    def call(x: Tensor, graph: Graph) -> Tensor:
        if isinstance(module.alpha, Tensor):
            raise ValueError("its alpha is a tensor")
        if module.training and module.dropout:
            raise ValueError("in training, it drops other arcs on each hop")
        g, y, start = _operator(module, x, graph), x, module.alpha * x
        for _ in range(module.K):
            y = _times(g, y, 1 - module.alpha, start)
        return y

    return call


def _gin(module: Any) -> Call:
    require(module, aggr="add")

    def call(x: Tensor, graph: Graph) -> Tensor:
        a = graph.operator(weighting.counts, like=x)
        return module.nn(_times(a, x, add=(1 + module.eps) * x))

    return call


def _one_signal(x: Tensor) -> None:
    if x.dim() != 2:
        raise ValueError("x is a batch of signals")


def _agnn(module: Any) -> Call:
    require(module, aggr="add")

    def call(x: Tensor, graph: Graph) -> Tensor:
        _one_signal(x)
        arcs = graph.arcs(loops=module.add_self_loops, like=x)
        return _times(arcs.matrix(agnn.coefficients(arcs, x, module.beta, "auto")), x)

    return call


def _fagcn(module: Any) -> Call:
    require(module, normalize=True, aggr="add")

    def call(x: Tensor, graph: Graph, x_0: Tensor | None = None) -> Tensor:
        _one_signal(x)
        if x_0 is None or x_0.shape != x.shape or (graph._has("weight") and not module.cached):
            raise ValueError("it was called with weights, or with an x_0 unlike x")
        arcs = graph.arcs(loops=module.add_self_loops and not module.cached, like=x)
        g = arcs.weight if module.cached else weighting.balanced(arcs, arcs.weight)
        signs = fagcn.arc_gates(arcs, x @ module.att_l.weight[0], x @ module.att_r.weight[0])
        values = arcs.dropout(signs, module.dropout, module.training) * g
        return _times(arcs.matrix(values), x, add=module.eps * x_0 if module.eps else None)

    return call


def _gatv2(module: Any) -> Call:
    stand_in = _stand_in(module)

    def call(x: Tensor, graph: Graph) -> Tensor:
        biases = {"value_bias": module.lin_l.bias, "score_bias": module.lin_r.bias}
        return stand_in(x, graph, biases | {"bias": module.bias})

    return call


def _dirgnn(module: Any) -> Call:
    stand_in = _stand_in(module)
    return lambda x, graph: stand_in(x, graph, {"bias": dirgnn.total_bias(module)})


def _clustergcn(module: Any) -> Call:
    stand_in = _stand_in(module)
    return lambda x, graph: stand_in(x, graph, {"_degrees": torch.get_default_dtype()})


def _gated_graph(module: Any) -> Call:
    stand_in, pad = _stand_in(module), nn.functional.pad
    return lambda x, graph: stand_in(pad(x, (0, max(0, module.out_channels - x.shape[-1]))), graph)


def _uncached(module: Any) -> Call:
    if module.cached:
        raise ValueError("with cached=True it keeps S·x, which leaves nothing to speed up")
    return _stand_in(module)


BY_NAME: dict[str, Callable[[Any], Call]] = {
    "GCNConv": _gcn,
    "ChebConv": _chebnet,
    "SAGEConv": _sage,
    "LGConv": _lg,
    "APPNP": _appnp,
    "GINConv": _gin,
    "AGNNConv": _agnn,
    "FAConv": _fagcn,
    "GATv2Conv": _gatv2,
    "DirGNNConv": _dirgnn,
    "ClusterGCNConv": _clustergcn,
    "GatedGraphConv": _gated_graph,
    "SGConv": _uncached,
    "SSGConv": _uncached,
}
