"""R-GCN (Schlichtkrull et al., 2018)."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph
from unified.graph.spectra import UnsuitableGraph
from unified.layer import Layer, check_sizes
from unified.layers.definitions import identity, mean, spread, with_root
from unified.pyg.reference import PerSignalCall, Reference, require


class RGCN(Layer):
    """S = [the mean over the in-arcs of type r, for each r < relations; I].

    Each Θ_r is free, or a mixture of `bases` shared matrices, or has `blocks` on its diagonal.
    Arcs with no types are all of type 0, and weights are ignored.
    """

    replaces = ("torch_geometric.nn.RGCNConv", "torch_geometric.nn.FastRGCNConv")
    arc_input = "types"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        relations: int = 1,
        bases: int | None = None,
        blocks: int | None = None,
        bias: bool = True,
    ) -> None:
        sizes = {"relations": relations, "bases": bases, "blocks": blocks}
        check_sizes(**{name: size for name, size in sizes.items() if size is not None})
        super().__init__(in_channels, out_channels, bias=bias)
        p, q = in_channels, out_channels
        if blocks and (bases or p % blocks or q % blocks):
            raise ValueError(f"blocks={blocks} must divide {p} and {q} channels, with no bases")
        self.slices, self.bases, self.blocks = relations + 1, bases, blocks
        shape = (blocks, p // blocks, q // blocks) if blocks else (p, q)
        self.weight = nn.Parameter(torch.empty(bases or relations, *shape))
        self.mixture = nn.Parameter(torch.empty(relations, bases)) if bases else None
        self.root = nn.Parameter(torch.empty(p, q))
        self._glorot(*shape[-2:])
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for parameter in (self.root, self.mixture):
            if parameter is not None:
                nn.init.xavier_uniform_(parameter)

    @property
    def _maps(self) -> Tensor:
        """Return Θ_r for each relation, as [P, Q] or as its blocks."""
        if self.mixture is None:
            return self.weight
        return torch.tensordot(self.mixture, self.weight, 1)

    @property
    def theta(self) -> Tensor:
        maps = self._maps
        if self.blocks:
            maps = torch.einsum("rbpq,bc->rbpcq", maps, identity(maps[0]))
        return torch.cat([maps.reshape(-1, *self.root.shape), self.root[None]]).permute(2, 1, 0)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        one_hot = nn.functional.one_hot(_types(graph, self.slices - 1), self.slices - 1)
        return with_root(mean(spread(graph.edge_index, one_hot.double(), graph.num_vertices)))

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        means = graph.cached(_means, self.slices - 1, x.dtype, x.device)
        thetas = [self._maps.transpose(0, -1), self.root.T[..., None]]
        return forms.Sum(means, root=True, thetas=thetas)

    def reference(self) -> Reference:
        from torch_geometric.nn import RGCNConv

        sizes = self.in_channels, self.out_channels, self.slices - 1, self.bases, self.blocks
        weights: dict[str, Tensor | None] = {
            "weight": self.weight,
            "comp": self.mixture,
            "root": self.root,
            "bias": self.bias,
        }
        call = PerSignalCall(functools.partial(_keywords, self.slices - 1))
        return Reference(RGCNConv(*sizes, bias=self.bias is not None), weights, call)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="mean")
        if module.root is None or len(module.root) != module.in_channels_l:
            raise ValueError("RGCNConv is supported with root_weight=True and one in_channels")
        p, q = module.root.shape
        return cls(
            p,
            q,
            relations=module.num_relations,
            bases=module.num_bases,
            blocks=module.num_blocks,
            bias=module.bias is not None,
            **options,
        )


def _types(graph: Graph, relations: int) -> Tensor:
    types = torch.zeros_like(graph.edge_index[0]) if graph.types is None else graph.types
    if (types >= relations).any():
        largest = int(types.max())
        raise UnsuitableGraph(f"the layer has relations={relations}, and an arc has type {largest}")
    return types


def _keywords(relations: int, graph: Graph) -> dict[str, Tensor]:
    return {"edge_type": _types(graph, relations)}


def _means(graph: Graph, relations: int, dtype: torch.dtype, device: torch.device) -> forms.Typed:
    """Return the form with one slice for each relation: the mean over the in-arcs of that type."""
    n, graph = graph.num_vertices, graph.to(device)
    source, target = graph.edge_index
    types = _types(graph, relations)
    _, row, sizes = (types * n + target).unique(return_inverse=True, return_counts=True)
    return forms.Typed(types, target, source, 1 / sizes[row].to(dtype), (relations, n, n))
