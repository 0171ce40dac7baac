"""GIN (Xu et al., 2019)."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.block import Block, Route
from unified.forms.base import unflattened
from unified.graph import Graph, weighting
from unified.graph.batches import GraphBatch
from unified.graph.sparse import Sparse
from unified.kernels import modes
from unified.layer import Layer, check_sizes
from unified.layers.definitions import identity
from unified.pyg.reference import (
    Reference,
    call_per_signal,
    linear_maps,
    one_input,
    prefixed,
    require,
)


class GIN(Block):
    """S = A + (1 + ε)I, and y = `rest`(Θ·S·x + bias): Θ is the first map of a perceptron.

    `rest` is a ReLU and a linear map, from a width of `hidden_channels` or else of the output.
    `batch_norm` puts a batch norm before that ReLU, as Xu et al.'s code does. Weights are ignored.
    ε is learned with `train_eps`.
    """

    replaces = ("torch_geometric.nn.GINConv",)
    smooth = False
    in_the_middle = False
    form_takes_sparse = True
    eps: Tensor
    is_linear = False
    search_ranges = {"train_eps": [False, True]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hidden_channels: int | None = None,
        eps: float = 0.0,
        train_eps: bool = False,
        batch_norm: bool = False,
        bias: bool = True,
    ) -> None:
        check_sizes(out_channels=out_channels)
        hidden = out_channels if hidden_channels is None else hidden_channels
        super().__init__(in_channels, hidden, bias=bias)
        last = nn.Linear(self.out_channels, out_channels, bias)
        norm = [nn.BatchNorm1d(hidden)] if batch_norm else []
        self.rest: nn.Module = nn.Sequential(nn.Identity(), *norm, nn.ReLU(), last)
        self.out_channels = out_channels
        self.fixed = not train_eps
        self._initial_eps = eps
        self._first_map = "0"  # the name of the submodule of `rest` that Θ stands in for
        start = torch.tensor([float(eps)])
        if train_eps:
            self.eps = nn.Parameter(start)
        else:
            self.register_buffer("eps", start)

    @property
    def train_eps(self) -> bool:
        return "eps" in self._parameters

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.constant_(self.eps, self._initial_eps)

    def allocation(self, x: Any, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False)
        return (a + (1 + self.eps) * identity(a))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        # On a batch, S is prepared once, for all the graphs that batches are cut from.
        if isinstance(graph, GraphBatch) and modes.readable(self.eps):
            diagonal = 1 + float(self.eps)
            return forms.Weighted(graph.operator(_counts_plus_diagonal, diagonal, like=x))
        a = graph.operator(weighting.counts, like=x)
        return forms.Recurrence(a, 2, coefficients=[1 + self.eps[0], 1.0])  # type: ignore[list-item]

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        h = route.step(x, self.bias)
        return unflattened(self.rest(h.flatten(0, -2)), h)

    def reference(self) -> Reference:
        from torch_geometric.nn import GINConv

        network, weights = self._perceptron_in_pyg()
        module = GINConv(network, self._initial_eps, self.train_eps)
        return Reference(module, weights, call_per_signal, takes_adjacency=True)

    def _perceptron_in_pyg(self) -> tuple[nn.Module, dict[str, Tensor | None]]:
        """Return the whole perceptron, and the table of its weights and of ε."""
        q, p, _ = self.weight.shape
        network = copy.deepcopy(self.rest)
        network.set_submodule(self._first_map, nn.Linear(p, q, self.bias is not None))
        weights = prefixed("nn", self.rest) | {
            "eps": self.eps,
            f"nn.{self._first_map}.bias": self.bias,
            f"nn.{self._first_map}.weight": self.weight[:, :, 0],
        }
        return network, weights

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        from torch_geometric.nn import MLP

        require(module, aggr="add")
        maps = linear_maps(module.nn)
        first = {nn.Sequential: "0", MLP: "lins.0"}.get(type(module.nn))
        if not (first and maps and module.nn.get_submodule(first) is maps[0]):
            raise ValueError(
                f"{type(module).__name__} is supported on an MLP, or a Sequential that starts in "
                "a Linear"
            )
        p, hidden = one_input(maps[0])
        _, q = one_input(maps[-1])
        layer = cls(
            p,
            q,
            hidden_channels=hidden,
            eps=module.initial_eps,
            train_eps=isinstance(module.eps, nn.Parameter),
            bias=maps[0].bias is not None,
            **options,
        )
        layer.rest = copy.deepcopy(module.nn)
        layer._first_map = first
        layer.rest.set_submodule(first, _Skipped())
        return layer


def _counts_plus_diagonal(graph: Graph, diagonal: float) -> Sparse:
    """Return A + diagonal · I, with the weights ignored."""
    arcs = graph.arcs(loops=True)
    assert arcs.loops is not None
    loop_counts = arcs.loops.vertices.bincount(minlength=graph.num_vertices).double()
    return arcs.matrix(arcs.ordered(loop_counts.new_ones(graph.num_arcs), loop_counts + diagonal))


class _Skipped(nn.Identity):
    """An identity in place of the first linear map, which PyG's MLP asks to reset itself."""

    def reset_parameters(self) -> None:
        pass
