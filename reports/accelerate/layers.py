"""The layers that `measure.py` times. As a script, it times each one that is named on its input."""

import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.utils import add_self_loops, degree

import unified

C, HEADS = 128, 8
# These are the layers that `accelerate` served at c436838, but for those that only wrap another.
LAYERS: dict[str, Callable[[], nn.Module]] = {
    "GCN": lambda: pyg.GCNConv(C, C),
    "Cheb": lambda: pyg.ChebConv(C, C, 3),
    "TAG": lambda: pyg.TAGConv(C, C),
    "SG": lambda: pyg.SGConv(C, C, 2),
    "SSG": lambda: pyg.SSGConv(C, C, 0.1, 3),
    "APPNP": lambda: pyg.APPNP(3, 0.1),
    "LG": pyg.LGConv,
    "SAGE": lambda: pyg.SAGEConv(C, C),
    "GraphConv": lambda: pyg.GraphConv(C, C),
    "ClusterGCN": lambda: pyg.ClusterGCNConv(C, C),
    "MixHop": lambda: pyg.MixHopConv(C, C // 4),
    "LE": lambda: pyg.LEConv(C, C),
    "MF": lambda: pyg.MFConv(C, C),
    "GCN2": lambda: pyg.GCN2Conv(C, 0.1, 0.5, 2),
    "GIN": lambda: pyg.GINConv(pyg.MLP([C, C, C], norm=None)),
    "ARMA": lambda: pyg.ARMAConv(C, C),
    "GatedGraph": lambda: pyg.GatedGraphConv(C, 1),
    "GAT": lambda: pyg.GATConv(C, C // HEADS, HEADS),
    "GATv2": lambda: pyg.GATv2Conv(C, C // HEADS, HEADS),
    "Transformer": lambda: pyg.TransformerConv(C, C // HEADS, HEADS),
    "AGNN": pyg.AGNNConv,
    "FA": lambda: pyg.FAConv(C),
    "FeaSt": lambda: pyg.FeaStConv(C, C, 2),
    "EG": lambda: pyg.EGConv(C, C),
    "ResGated": lambda: pyg.ResGatedGraphConv(C, C),
    "RGCN": lambda: pyg.RGCNConv(C, C, 4),
    "GMM": lambda: pyg.GMMConv(C, C, 2, 3),
    "NN": lambda: pyg.NNConv(C, C, nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, C * C))),
    "PDN": lambda: pyg.PDNConv(C, C, 2, 8),
    "GAT with edge features": lambda: pyg.GATConv(C, C // HEADS, HEADS, edge_dim=2),
    "GATv2 with edge features": lambda: pyg.GATv2Conv(C, C // HEADS, HEADS, edge_dim=2),
}


class Tutorial(pyg.MessagePassing):
    """A GCN layer as a user writes it by hand."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(aggr="add")
        self.lin = nn.Linear(in_channels, out_channels)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, _ = add_self_loops(edge_index, num_nodes=x.size(0))
        source, target = edge_index
        scale = degree(target, x.size(0), dtype=x.dtype).pow(-0.5)
        return self.propagate(edge_index, x=self.lin(x), norm=scale[source] * scale[target])

    def message(self, x_j: Tensor, norm: Tensor) -> Tensor:
        return norm.view(-1, 1) * x_j


def main() -> None:
    edge_index, vertices = torch.load(sys.argv[1])
    x, arcs = torch.randn(vertices, C, requires_grad=True), edge_index.shape[1]
    further = {"x_0": x.detach().cos(), "edge_type": torch.randint(4, (arcs,))}
    features = torch.rand(arcs, 2)

    @functools.lru_cache(1)
    def prepared(name: str) -> tuple[nn.Module, dict[str, Any], Tensor]:
        layer = unified.accelerate(LAYERS[name]())
        keywords = {"x": x, "edge_index": edge_index}
        if name in ("GCN2", "FA", "RGCN"):
            keyword = "edge_type" if name == "RGCN" else "x_0"
            keywords[keyword] = further[keyword]
        elif name in ("GMM", "NN", "PDN") or name.endswith("features"):
            keywords["edge_attr"] = features
        return layer, keywords, torch.randn_like(layer(**keywords))

    print(json.dumps(list(LAYERS)), flush=True)
    for line in sys.stdin:
        layer, keywords, gradient = prepared(line.strip())
        start = time.perf_counter()
        inputs = [x, *layer.parameters()]
        torch.autograd.grad(layer(**keywords), inputs, gradient, allow_unused=True)
        print(1e3 * (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main()
